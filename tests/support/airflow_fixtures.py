"""Real Airflow: ``run_dag`` in the test's process, and one ``deployment`` with a scheduler for all tests."""

import fcntl
import os
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A session fixture is built once per xdist worker, so keep the deployment's tests on one."""
    for item in items:
        if "deployment" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("deployment"))


@pytest.fixture(scope="session")
def migrated_metadata(tmp_path_factory):
    """An SQLite metadata database, migrated by the first xdist worker that needs one."""
    base = tmp_path_factory.getbasetemp()
    home = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "migrated"
    home.mkdir(exist_ok=True)
    with open(home / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "done").exists():
            command = [sys.executable, "-m", "airflow", "db", "migrate"]
            subprocess.run(command, env={**os.environ, "AIRFLOW_HOME": str(home)}, check=True)
            (home / "done").touch()
    return home / "airflow.db"


@pytest.fixture
def run_dag(migrated_metadata):
    """``run_dag(dag, **options of dag.test)`` returns a ``LocalRun``. Each test has empty metadata."""
    from tests.support import local_runs

    local_runs.reset(migrated_metadata)
    return local_runs.run_dag


@pytest.fixture
def run_task(run_dag):
    """``run_task(operator, **options of dag.test)`` runs it alone in a DAG."""

    def run(operator, **options):
        from airflow.sdk import DAG

        dag = DAG(f"only_{operator.task_id}")
        dag.add_task(operator)
        return run_dag(dag, **options)

    return run


@pytest.fixture(scope="session")
def statsd():
    """Receives the deployment's metrics, as ``lines``."""
    lines = []
    with socketserver.UDPServer(("127.0.0.1", 0), lambda sent, *_: lines.append(sent[0].decode())) as server:
        server.lines = lines
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def deployment(postgres, statsd):
    """Four slots, with the DAGs of ``tests/deployed_dags`` and the examples. Only triggered runs start."""
    from airflow_resilience.demo._deployment import Deployment

    dags = [*ROOT.glob("tests/deployed_dags/*.py"), *ROOT.glob("dags/*.py")]
    environment = {
        "PYTHONPATH": str(ROOT),
        "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "False",
        "AIRFLOW__METRICS__STATSD_ON": "True",
        "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
        "AIRFLOW__METRICS__STATSD_PORT": str(statsd.server_address[1]),
        "AIRFLOW__METRICS__STATSD_INFLUXDB_ENABLED": "True",
        "AIRFLOW__METRICS__METRICS_ALLOW_LIST": "resilience",
    }
    with Deployment(postgres, dags, slots=4, environment=environment) as running:
        yield running
