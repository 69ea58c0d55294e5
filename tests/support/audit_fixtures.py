"""DAG files for the audit, written as short snippets."""

import re
import textwrap

import pytest

PREAMBLE = """\
import logging, os, time
from datetime import date, datetime, timedelta
import pendulum, requests
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as Sql
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.standard.operators.bash import BashOperator as Bash
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.sdk import DAG, Asset, BaseOperator, TaskGroup, asset, dag, get_current_context, task
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable
from airflow_resilience.audit import waive
MINUTE, HOUR, START = timedelta(minutes=1), timedelta(hours=1), datetime(2025, 1, 1)
"""


class Dags:
    """A folder of DAG files. A line that must get a finding ends in ``# <- rule``."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, source, name="dag.py", preamble=PREAMBLE):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(preamble + textwrap.dedent(source))
        return path

    def marked(self):
        return sorted(
            (path.name, number, rule)
            for path in self.folder.rglob("*.*")
            if path.suffix in (".py", ".sql")
            for number, line in enumerate(path.read_text().splitlines(), 1)
            for rule in re.findall(r"<- ([a-z-]+)", line)
        )

    def check(self, source, *rules):
        """Assert that these rules find the marked lines and no others."""
        from airflow_resilience.audit import audit

        self.write(source)
        findings = audit(self.folder, select=rules or None)
        found = sorted((finding.file.rpartition("/")[2], finding.line, finding.rule) for finding in findings)
        assert found == self.marked(), "\n".join(map(str, findings))
        return findings


@pytest.fixture
def dags(tmp_path):
    (tmp_path / "dags").mkdir()
    return Dags(tmp_path / "dags")
