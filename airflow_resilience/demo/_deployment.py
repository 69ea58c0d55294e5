"""A real Airflow, each component a process of its own, on loopback."""

from __future__ import annotations

import json
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import psycopg
import requests
from psycopg import sql

from airflow_resilience.demo._airflow_settings import airflow_environment
from airflow_resilience.demo._postgres import PostgresServer, free_port
from airflow_resilience.demo._process import DemoError, Process, wait_until
from airflow_resilience.demo._runs import Run

_T = TypeVar("_T")

# A log server would listen on every interface.
COMPONENTS = {
    "api-server": ("api-server",),
    "dag-processor": ("dag-processor",),
    "scheduler": ("scheduler", "--skip-serve-logs"),
    "triggerer": ("triggerer", "--skip-serve-logs"),
}


class Deployment:
    """Use it as a context manager.

    :param postgres: the running server that gets the metadata database
    :param dags: files to copy into the DAG folder; their DAGs start paused
    :param slots: how many tasks run at once
    :param environment: further variables for every component
    :param components: which of the four to start; ``add`` starts others
    """

    def __init__(
        self,
        postgres: PostgresServer,
        dags: Iterable[Path] = (),
        *,
        slots: int = 4,
        environment: Mapping[str, str] | None = None,
        components: Iterable[str] = tuple(COMPONENTS),
    ) -> None:
        self.passwords = {user: secrets.token_hex(8) for user in ("admin", "viewer")}
        self.components: dict[str, Process] = {}
        self._postgres = postgres
        self._dags = list(dags)
        self._slots = slots
        self._overrides = dict(environment or {})
        self._initial = list(components)
        self._sessions: dict[str, requests.Session] = {}

    def __enter__(self) -> Deployment:
        with ExitStack() as self._cleanup:
            self._prepare()
            self.add("migrate", "db", "migrate").finish()
            del self.components["migrate"]
            for name in self._initial:
                self.add(name, *COMPONENTS[name])
            if "api-server" in self._initial:
                self.wait_until(self._answers, "Airflow's API server")
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def add(
        self, name: str, *arguments: str, environment: Mapping[str, str] | None = None, own_home: bool = False
    ) -> Process:
        """Start ``airflow <arguments>``. With ``own_home`` it shares no file with the others."""
        home = self.home / "hosts" / name if own_home else self.home
        if own_home:
            shutil.copytree(self.home / "dags", home / "dags")
        place = {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__DAGS_FOLDER": str(home / "dags")}
        variables = {**self.environment, **place, **(environment or {})}
        process = Process(name, [sys.executable, "-m", "airflow", *arguments], variables, home)
        self.components[name] = process
        self._cleanup.callback(process.kill)
        process.start()
        return process

    def session(self, user: str = "admin") -> requests.Session:
        """Logged in as ``admin`` or ``viewer``."""
        if user not in self._sessions:
            session = self._cleanup.enter_context(_direct_session())
            login = {"username": user, "password": self.passwords[user]}
            answer = _body(session.post(f"{self.url}/auth/token", json=login, timeout=120))
            session.headers["Authorization"] = f"Bearer {answer['access_token']}"
            self._sessions[user] = session
        return self._sessions[user]

    def api(self, method: str, path: str, body: Any = None) -> Any:
        """Call Airflow's REST API as the admin."""
        return _body(self.session().request(method, f"{self.url}/api/v2/{path}", json=body, timeout=120))

    def query(self, statement: str, parameters: tuple[Any, ...] | None = None) -> list[tuple[Any, ...]]:
        """Rows of the metadata database."""
        return self._metadata.execute(statement, parameters).fetchall()

    def add_connection(self, conn_id: str, uri: str | None = None, **fields: Any) -> str:
        """Create or replace a Connection, from a URI without a query or from fields."""
        if uri is not None:
            fields = {**_connection_fields(uri), **fields}
        if isinstance(fields.get("extra"), dict):
            fields["extra"] = json.dumps(fields["extra"])
        self._metadata.execute("DELETE FROM connection WHERE conn_id = %s", (conn_id,))
        self.api("POST", "connections", {"connection_id": conn_id, "conn_type": "http", **fields})
        return conn_id

    def unpause(self, dag_id: str) -> None:
        self.wait_until(lambda: self._parsed(dag_id), f"the DAG {dag_id} to be parsed")
        self.api("PATCH", f"dags/{dag_id}", {"is_paused": False})

    def trigger(self, dag_id: str, conf: Any = None, logical_date: str | None = None) -> Run:
        self.unpause(dag_id)
        body = {"conf": conf or {}, "logical_date": logical_date}
        return self._run(dag_id, self.api("POST", f"dags/{dag_id}/dagRuns", body)["dag_run_id"])

    def runs(self, dag_id: str) -> list[Run]:
        rows = self.query("SELECT run_id FROM dag_run WHERE dag_id = %s ORDER BY run_after, id", (dag_id,))
        return [self._run(dag_id, run_id) for (run_id,) in rows]

    def wait(self, run: Run, timeout: float = 240) -> Run:
        """Wait for a run to end, in success or failure."""
        try:
            self.wait_until(lambda: run.state in ("success", "failed"), f"{run.dag_id} to end", timeout)
        except DemoError as error:
            raise DemoError(f"{error} Its tasks: {run.states}") from None
        return run

    def wait_until(self, condition: Callable[[], _T | None], what: str, timeout: float = 240) -> _T:
        """Return the first true value of ``condition``. A component that dies ends the wait."""

        def checked() -> _T | None:
            for process in self.components.values():
                process.check()
            return condition()

        return wait_until(checked, what, timeout)

    def _prepare(self) -> None:
        self.home = Path(tempfile.mkdtemp(prefix="resilience-airflow-"))
        self._cleanup.callback(shutil.rmtree, self.home)
        (self.home / "passwords.json").write_text(json.dumps(self.passwords))
        (self.home / "dags").mkdir()
        for path in self._dags:
            shutil.copy(path, self.home / "dags")
        self.database_uri = create_database(self._postgres, f"airflow_{secrets.token_hex(4)}")
        self._metadata = self._cleanup.enter_context(psycopg.connect(self.database_uri, autocommit=True))
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.environment = airflow_environment(self.home, port, self.database_uri, self._slots)
        self.environment.update(self._overrides)

    def _answers(self) -> bool:
        try:
            with _direct_session() as session:
                return session.get(f"{self.url}/api/v2/version", timeout=60).ok
        except requests.ConnectionError:
            return False

    def _parsed(self, dag_id: str) -> bool:
        if self.query("SELECT 1 FROM serialized_dag WHERE dag_id = %s", (dag_id,)):
            return True
        for filename, trace in self.query("SELECT filename, stacktrace FROM import_error"):
            if dag_id in filename or dag_id in (self.home / "dags" / filename).read_text():
                raise DemoError(f"Airflow cannot import {filename}:\n{trace}")
        return False

    def _run(self, dag_id: str, run_id: str) -> Run:
        return Run(dag_id, run_id, self.query, lambda: [self.home / "logs", *self.home.glob("hosts/*/logs")])


def create_database(postgres: PostgresServer, name: str) -> str:
    """Return the new database's URI."""
    with psycopg.connect(postgres.uri(), autocommit=True) as admin:
        admin.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
    return postgres.uri(name)


def _connection_fields(uri: str) -> dict[str, Any]:
    parts = urlsplit(uri)
    is_http = parts.scheme.startswith("http")
    return {
        "conn_type": "http" if is_http else parts.scheme.replace("postgresql", "postgres"),
        "host": parts.hostname,
        "port": parts.port,
        "login": unquote(parts.username or "") or None,
        "password": unquote(parts.password or "") or None,
        "schema": parts.scheme if is_http else parts.path.lstrip("/"),
    }


def _direct_session() -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # A proxy of the user's cannot reach our loopback.
    return session


def _body(response: requests.Response) -> Any:
    if not response.ok:
        raise DemoError(f"Airflow answered {response.status_code} to {response.url}: {response.text[:1000]}")
    return response.json() if response.content else None
