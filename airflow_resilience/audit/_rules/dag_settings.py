"""catchup and alerts."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_resilience._airflow.compat import conf
from airflow_resilience.audit._dags import DagView, Hit
from airflow_resilience.audit._tasks import TaskView
from airflow_resilience.audit._timetables import clock_of


def catchup(dag: DagView) -> Iterator[Hit]:
    is_default = dag.dag.catchup == conf.getboolean("scheduler", "catchup_by_default")
    if clock_of(dag.dag.timetable) is None or dag.is_an_asset:
        return
    if is_default and not dag.states("catchup"):
        where = (
            "only in default_args, where it has no effect" if "catchup" in dag.dag.default_args else "nowhere"
        )
        yield Hit(
            f"catchup is stated {where}, so a deployment's setting decides whether missed runs are made up."
        )


def alerts(dag: DagView) -> Iterator[Hit]:
    is_told = (
        dag.dag.on_failure_callback or getattr(dag.dag, "deadline", None) or any(map(_alerts, dag.tasks))
    )
    if not is_told and not dag.is_only_a_sketch:
        yield Hit("It has no failure callback, notifier or email, so nobody is told when it fails.")


def _alerts(task: TaskView) -> bool:
    runs_on_failure = task.task.trigger_rule in ("one_failed", "all_failed")
    return bool(
        task.value("on_failure_callback")
        or (task.value("email") and task.value("email_on_failure"))
        or (runs_on_failure and not task.task.inherits_from_empty_operator)
    )
