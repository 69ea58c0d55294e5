"""task-timeout, run-timeout and retry-budget."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_resilience._durations import show
from airflow_resilience.audit._budget import all_tries, seconds
from airflow_resilience.audit._dags import DagView, Hit
from airflow_resilience.audit._rules.sensors import holds_slot, is_sensor
from airflow_resilience.audit._tasks import TaskView

_ONLY_LOOK_AT_THE_DATE = ("BranchDateTimeOperator", "BranchDayOfWeekOperator", "LatestOnlyOperator")


def task_timeout(dag: DagView) -> Iterator[Hit]:
    for task in dag.tasks:
        if task.task.execution_timeout is not None or is_sensor(task) or not _runs_on_a_worker(task):
            continue
        if task.is_a("HITLOperator"):
            yield Hit("It waits for a person's answer for ever.", task, fix="Set response_timeout.")
        elif task.operator_class.__name__ not in _ONLY_LOOK_AT_THE_DATE:
            yield Hit("It has no execution_timeout, so a hung call holds its slot for ever.", task)


def run_timeout(dag: DagView) -> Iterator[Hit]:
    if dag.dag.dagrun_timeout is None and not dag.is_an_asset and not dag.is_only_a_sketch:
        yield Hit("It has no dagrun_timeout, so a stuck run never ends and may keep later ones waiting.")


def retry_budget(dag: DagView) -> Iterator[Hit]:
    limit = seconds(dag.dag.dagrun_timeout)
    if limit is None:
        return
    for task in filter(_runs_on_a_worker, dag.tasks):
        needed, what = _longest(task)
        if needed > limit:
            yield Hit(
                f"{what} can take {show(needed)}, but dagrun_timeout is {show(limit)}. "
                "The run would end first, and skip the task without its failure callback.",
                task,
            )


def _longest(task: TaskView) -> tuple[float, str]:
    timeout = seconds(task.task.execution_timeout)
    tries = (task.task.retries or 0) + 1
    what = "Its one try" if tries == 1 else f"Its {tries} tries, with the delays between them,"
    by_tries = all_tries(task.task, timeout or 0.0), what
    if not is_sensor(task):
        return by_tries
    # A sensor that times out is not retried, and one with no timeout of its own is another rule's finding.
    by_waiting = (seconds(task.value("timeout")) or 0.0) if task.states("timeout") else 0.0, "Its wait"
    return min(by_tries, by_waiting) if timeout and holds_slot(task) else by_waiting


def _runs_on_a_worker(task: TaskView) -> bool:
    """The scheduler completes an empty task by itself, and a question to a person has its own timeout."""
    return not task.task.inherits_from_empty_operator and not task.states("response_timeout")
