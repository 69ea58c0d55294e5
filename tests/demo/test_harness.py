"""The harness shows what Airflow really did, and leaves nothing behind."""

import os
import sys
from datetime import timedelta

import psutil
import pytest

from airflow_resilience._core import events
from airflow_resilience.demo._process import DemoError, Process, _is_alive, wait_until


def test_a_local_run_shows_states_tries_values_and_logs(run_dag):
    from airflow.sdk import DAG, task

    with DAG("harness") as dag:

        @task
        def double(number, day):
            events.emit("doubled", number=number)
            return number * 2

        @task(retries=1, retry_delay=timedelta(0))
        def fail(day):
            raise KeyError(day)

        double.partial(day="x").expand(number=[1, 2])
        fail("{{ dag.dag_id }}")

    run = run_dag(dag)

    assert run.state == "failed"
    assert run.states == {("double", 0): "success", ("double", 1): "success", "fail": "failed"}
    assert run.tries["fail"] == 2
    assert run.xcom(("double", 1)) == 4
    assert run.rendered("fail")["op_args"] == ["harness"]
    assert isinstance(run.errors["fail"], KeyError)
    assert "KeyError: 'harness'" in run.log("fail")
    assert sorted(event["number"] for event in run.events("doubled", "double")) == [1, 2]


def test_a_lone_operator_runs(run_task):
    from airflow.providers.standard.operators.python import PythonOperator

    assert run_task(PythonOperator(task_id="one", python_callable=lambda: {"a": 1})).xcom("one") == {"a": 1}


def test_a_deployed_run_shows_states_tries_values_and_logs(deployment):
    deployment.add_connection("harness", "http://127.0.0.1:1234")

    run = deployment.wait(deployment.trigger("harness", {"name": "Ada"}))

    assert (run.state, run.states, run.tries) == ("success", {"greet": "success"}, {"greet": 1})
    assert run.xcom("greet") == 1234
    assert run.rendered("greet")["op_args"] == ["Ada"]
    assert "hello Ada" in run.log("greet")


def test_the_viewer_may_not_do_what_the_admin_may(deployment):
    url = f"{deployment.url}/api/v2/connections"

    assert [deployment.session(user).get(url).status_code for user in ("admin", "viewer")] == [200, 403]


def test_the_deployment_listens_on_loopback_only(deployment):
    members = [member for process in deployment.components.values() for member in process.family()]
    owners = {member.pid for member in members}
    sockets = [each for each in psutil.net_connections() if each.pid in owners and each.status == "LISTEN"]

    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}


def test_a_kill_reaches_an_orphan_in_another_session(tmp_path):
    script = "import os, time\nif not os.fork(): os.setsid(); print(os.getpid(), flush=True); time.sleep(600)"
    process = Process("parent", [sys.executable, "-c", script], os.environ, tmp_path)
    process.start()
    orphan = psutil.Process(int(wait_until(process.output, "the orphan")))

    process.kill()

    assert wait_until(
        lambda: not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE, "its end", 30
    )


def test_a_process_that_dies_is_reported_with_its_output(tmp_path):
    process = Process("server", [sys.executable, "-c", "exit('no such port')"], os.environ, tmp_path)
    process.start()

    with pytest.raises(DemoError, match=r"server stopped unexpectedly(.|\n)*no such port"):
        wait_until(process.check, "its end")


HIDING = """
import ctypes, os, time
ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE, as Airflow's workers do.
if os.fork() == 0 and os.fork() == 0:
    os.setsid()
os.write(1, b"%d\\n" % os.getpid())
time.sleep(600)
"""


def test_descendants_without_the_mark_are_killed_too(tmp_path):
    process = Process("hiding", ["env", "-i", sys.executable, "-c", HIDING], os.environ, tmp_path)
    process.start()
    wait_until(lambda: len(process.output().split()) == 3, "three generations")
    family = [psutil.Process(int(pid)) for pid in process.output().split()]
    process.kill()
    assert [each for each in family if _is_alive(each)] == []
