from datetime import datetime, timedelta, timezone

import pytest
from airflow.jobs.job import Job
from airflow.models.connection import Connection
from airflow.utils.session import create_session
from cryptography.fernet import Fernet

pytestmark = pytest.mark.usefixtures("metadata")


@pytest.fixture
def doctor(cli):
    """The status and the text of each result of one check."""

    def run(check):
        answer = cli("doctor", "--format", "json")
        assert answer.code == any(result["status"] == "problem" for result in answer.json)
        assert all(result["fix"] for result in answer.json if result["status"] != "ok")
        return [
            (each["status"], f"{each['message']} {each['fix']}")
            for each in answer.json
            if each["check"] == check
        ]

    return run


@pytest.fixture
def fernet_key(monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__FERNET_KEY", Fernet.generate_key().decode())


def store(*rows):
    with create_session() as session:
        session.add_all(rows)


def job(job_type, hostname, silent_for=0):
    row = Job(job_type=job_type, state="running")
    row.hostname = hostname
    row.latest_heartbeat = datetime.now(timezone.utc) - timedelta(seconds=silent_for)
    return row


def test_a_sound_deployment_passes_and_is_left_as_it_was(cli, state_path, fernet_key):
    store(job("TriggererJob", "one"), job("SchedulerJob", "one"))
    answer = cli("doctor")
    assert (answer.code, answer.out.splitlines()[-1]) == (0, "0 problems, 0 warnings.")
    assert list(state_path.parent.iterdir()) == []


def test_a_triggerer_that_has_stopped_beating_is_not_alive(cli):
    store(job("TriggererJob", "one", silent_for=3600), job("SchedulerJob", "one"))
    answer = cli("doctor")
    assert answer.code == 1
    assert "No triggerer is alive" in answer.line("problem triggerer")
    assert answer.line("Fix:") == "Fix: Start one: 'airflow triggerer'."


def test_a_triggerer_on_another_host_needs_shared_state(doctor):
    store(job("TriggererJob", "one"), job("SchedulerJob", "two"))
    _, (status, text) = doctor("triggerer")
    assert status == "warning"
    assert "one, two" in text


@pytest.mark.parametrize(
    ("variable", "value", "status", "words"),
    [
        ("AIRFLOW__RESILIENCE__MAX_ATEMPTS", "5", "problem", "Did you mean 'max_attempts'?"),
        ("AIRFLOW__RESILIANCE__MAX_ATTEMPTS", "5", "problem", "AIRFLOW__RESILIENCE__MAX_ATTEMPTS?"),
        ("AIRFLOW_RESILIENCE_MAX_ATTEMPTS", "5", "problem", "AIRFLOW__RESILIENCE__MAX_ATTEMPTS?"),
        ("AIRFLOW__RESILIENCE__MAX_ATTEMPTS", "many", "problem", "max_attempts"),
        ("AIRFLOW__RESILIENCE__CONNECTIONS", "{shop}", "problem", "not valid JSON"),
        ("AIRFLOW__RESILIENCE__CONNECTIONS", '{"shop": {"rate_limt": "1/s"}}', "problem", "'rate_limit'?"),
        ("AIRFLOW__RESILIENCE__CONNECTIONS", '{"shpo": {"rate_limit": "1/s"}}', "warning", "'shpo'"),
        ("AIRFLOW__RESILIENCE__MAX_ATTEMPTS", "5", "ok", "valid"),
    ],
)
def test_settings(doctor, monkeypatch, variable, value, status, words):
    monkeypatch.setenv(variable, value)
    ((found, text),) = doctor("settings")
    assert found == status
    assert words in text


def test_a_new_home_with_a_typo_in_airflow_cfg(installed, tmp_path, monkeypatch):
    (tmp_path / "airflow.cfg").write_text("[resilience]\nread_timout = 5\n")
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    answer = installed("airflow-resilience", "doctor")
    assert (answer.code, answer.err) == (1, "")
    assert "[resilience] read_timout is no setting" in answer.line("problem settings")
    assert answer.line("Fix:") == "Fix: Did you mean 'read_timeout'?"
    assert "metadata database cannot be read" in answer.line("problem triggerer")


def test_a_state_file_must_be_usable(doctor, circuits, state_path, tmp_path, configure):
    circuits.trip("shop")
    assert doctor("state-store")[0][0] == "ok"
    (tmp_path / "corrupt").write_text("no database" * 100)
    for path, words in (("corrupt", "is unavailable"), ("corrupt/below", "cannot be created")):
        configure(state_path=tmp_path / path)
        ((status, text),) = doctor("state-store")
        assert status == "problem"
        assert words in text


def test_a_state_database_must_take_writes(doctor, db, configure):
    configure(state_conn_id=db.conn_id)
    assert doctor("state-store") == [
        ("ok", "The PostgreSQL Connection 'warehouse' can be read and written. None")
    ]
    db.execute(f"ALTER DATABASE {db.name} SET default_transaction_read_only = on")
    db.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE datname = %s AND pid <> pg_backend_pid()",
        (db.name,),
    )
    assert doctor("state-store")[0][0] == "problem"


@pytest.mark.parametrize(
    ("executor", "state_conn_id", "status"),
    [
        ("LocalExecutor", "", "ok"),
        ("CeleryExecutor", "", "problem"),
        ("LocalExecutor,CeleryExecutor", "", "problem"),
        ("CeleryExecutor", "never_defined", "problem"),
        ("CeleryExecutor", "on_loopback", "warning"),
        ("LocalExecutor", "on_loopback", "ok"),
    ],
)
def test_state_must_reach_as_far_as_the_executor(
    doctor, add_connection, configure, monkeypatch, db, executor, state_conn_id, status
):
    add_connection("on_loopback", db.uri)
    configure(state_conn_id=state_conn_id)
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", executor)
    assert [found for found, _ in doctor("state-sharing")] == [status]


def test_connections_stored_before_there_was_a_key_are_named_and_not_shown(cli, add_connection, fernet_key):
    secrets = {
        "with_password": ("Tr0ub4dor", None),
        "with_extras": (None, '{"key": "Tr0ub4dor"}'),
        "bare": ("", "{}"),
    }
    for conn_id, (password, extra) in secrets.items():
        row = Connection(conn_id, "http")
        row._password, row._extra = password, extra
        store(row)
    add_connection("elsewhere", conn_type="http")
    answer = cli("doctor")
    assert "1 Connection in the environment" in answer.line("ok connections")
    assert answer.line("problem connections").endswith(
        "of 2 Connections in clear: with_extras, with_password."
    )
    assert "Tr0ub4dor" not in answer.out


def test_the_doctor_and_airflow_agree_on_whether_there_is_a_fernet_key(doctor):
    ((status, _),) = doctor("connections")
    assert status == ("ok" if Connection("new", "http", password="Tr0ub4dor").is_encrypted else "warning")


def test_an_empty_fernet_key_is_a_warning(doctor, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__FERNET_KEY", "")
    ((status, text),) = doctor("connections")
    assert status == "warning"
    assert "fernet_key" in text
