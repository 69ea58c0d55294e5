"""The triggerer, and where Connections are kept."""

from __future__ import annotations

import os
from collections.abc import Iterator

from airflow.configuration import conf  # Not the SDK's, which gives a placeholder for a missing Fernet key.
from airflow.jobs.job import Job
from airflow.models.connection import Connection
from sqlalchemy import and_, or_, select

from airflow_resilience._airflow import settings
from airflow_resilience.cli._doctor.result import Result
from airflow_resilience.cli._metadata import metadata
from airflow_resilience.cli._report import counted

_NAMED = 5
_FIX_KEY = "Set [core] fernet_key, the same for every Airflow component."
# 'airflow rotate-fernet-key' would not help: it skips what is not encrypted yet.
_FIX_CLEAR = "With [core] fernet_key set, delete each of them and add it again."


def triggerer() -> Iterator[Result]:
    triggerers, schedulers = _live_hosts("TriggererJob"), _live_hosts("SchedulerJob")
    if not triggerers:
        message = "No triggerer is alive, so parked tasks and deferred sensors never wake."
        yield Result("problem", message, "Start one: 'airflow triggerer'.")
        return
    yield Result("ok", f"A triggerer is alive on {', '.join(sorted(triggerers))}.")
    if settings.option("state_conn_id") is None and len(hosts := triggerers | schedulers) > 1:
        yield Result(
            "warning",
            f"Schedulers and triggerers run on {', '.join(sorted(hosts))}, each with its own "
            "state file. Parked tasks then wake by timers, not when their circuit closes.",
            "Set [resilience] state_conn_id, unless these are containers that share the file.",
        )


def connections() -> Iterator[Result]:
    backend = conf.get("secrets", "backend", fallback=None)
    if backend:
        yield Result("ok", f"Connections are looked up in {backend} first.")
    if variables := [name for name in os.environ if name.startswith("AIRFLOW_CONN_")]:
        yield Result(
            "ok",
            f"{counted(len(variables), 'Connection')} in the environment, not encrypted by Airflow.",
        )
    yield from _stored_connections()


def _stored_connections() -> Iterator[Result]:
    columns = Connection.__table__.c  # type: ignore[attr-defined,unused-ignore]
    in_clear = or_(
        and_(columns.password != "", columns.is_encrypted.isnot(True)),
        and_(columns.extra.notin_(["", "{}"]), columns.is_extra_encrypted.isnot(True)),
    )
    with metadata() as session:
        total = len(session.scalars(select(columns.conn_id)).all())
        exposed = session.scalars(select(columns.conn_id).where(in_clear).order_by(columns.conn_id)).all()
    if exposed:
        names = ", ".join(exposed[:_NAMED]) + (", ..." if len(exposed) > _NAMED else "")
        number = counted(len(exposed), "Connection")
        message = f"The metadata database holds the password or extras of {number} in clear: {names}."
        yield Result("problem", message, _FIX_CLEAR)
    elif not conf.get("core", "fernet_key", fallback=None):
        yield Result(
            "warning", "There is no Fernet key, so a Connection that is saved is not encrypted.", _FIX_KEY
        )
    else:
        yield Result(
            "ok",
            f"{counted(total, 'Connection')} in the metadata database; passwords and extras are encrypted.",
        )


def _live_hosts(job_type: str) -> set[str]:
    with metadata() as session:
        running = session.scalars(select(Job).where(Job.job_type == job_type, Job.state == "running"))
        return {job.hostname or "an unnamed host" for job in running if job.is_alive()}
