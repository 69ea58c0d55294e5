import time
from datetime import timedelta

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, get_current_context, task
from hypothesis import given
from hypothesis import strategies as st

from airflow_resilience.cli._advice import advise


@pytest.mark.parametrize(
    ("successes", "failures", "current", "suggested", "verdict"),
    [
        ([100] * 20, [], 600, 240, "ok"),
        ([100] * 20, [], None, 240, "missing"),
        ([100] * 20, [], 124, 240, "too_tight"),
        ([100] * 19, [], 600, None, "too_little_history"),
        ([], [], None, None, "missing"),
        ([100] * 199 + [1000], [], 600, 1500, "ok"),
        ([100] * 20, [600.5], 600, 240, "ok"),
        ([100] * 20, [5, 5, 5], 600, 240, "ok"),
        ([100] * 20, [600.5, 601], 600, 1200, "too_tight"),
        ([], [600.5, 601], 600, None, "too_tight"),
        ([0.1] * 20, [], None, 60, "missing"),
        ([3 * 3600 + 1] * 20, [], None, 7 * 3600, "missing"),
    ],
)
def test_the_advice(successes, failures, current, suggested, verdict):
    advice = advise(successes, failures, current, min_runs=20)
    assert (advice.suggested, advice.verdict) == (suggested, verdict)


def test_percentiles_are_durations_that_occurred():
    advice = advise(range(200, 0, -1), [], None, min_runs=20)
    assert (advice.p50, advice.p99, advice.max) == (100, 198, 200)


@given(st.lists(st.floats(0.001, 1e6), min_size=1))
def test_a_suggestion_that_is_followed_is_ok_and_would_have_killed_nothing(durations):
    suggested = advise(durations, [], None, min_runs=1).suggested
    assert suggested > max(durations)
    assert advise(durations, [], suggested, min_runs=1).verdict == "ok"


def orders():
    with DAG("orders", dagrun_timeout=timedelta(hours=1)) as dag:

        @task
        def unbounded():
            time.sleep(0.2)

        @task(execution_timeout=timedelta(seconds=0.2), retries=1, retry_delay=timedelta(0))
        def cut_off():
            if get_current_context()["ti"].try_number == 1:
                time.sleep(60)

        @task(execution_timeout=timedelta(minutes=10))
        def mapped(n): ...

        @task.sensor(timeout=60)
        def waits():
            return True

        EmptyOperator(task_id="start") >> [unbounded(), cut_off(), mapped.expand(n=[1, 2]), waits()]
    return dag


def test_advice_from_real_runs(cli, run_dag):
    dag = orders()
    run_dag(dag)
    run = run_dag(dag)
    answer = cli("timeouts", "--min-runs", "2", "--format", "json")
    (found,) = answer.json
    tasks = {each["task_id"]: each for each in found["tasks"]}
    assert answer.code == 1
    assert {name: each["verdict"] for name, each in tasks.items()} == {
        "cut_off": "too_tight",
        "mapped": "ok",
        "unbounded": "missing",
        "waits": "sensor",
    }
    assert tasks["cut_off"]["timed_out"] >= 2
    assert (tasks["mapped"]["successes"], tasks["mapped"]["current"]) == (4, 600)
    recorded = sorted(
        row[0] for row in run.query("SELECT duration FROM task_instance WHERE task_id = 'unbounded'")
    )
    assert [tasks["unbounded"][key] for key in ("p50", "max")] == pytest.approx(recorded, abs=0.001)
    assert recorded[0] >= 0.2
    assert (found["dagrun_timeout"]["current"], found["dagrun_timeout"]["suggested"]) == (3600, 600)

    table = cli("timeouts", "orders")
    assert table.line("mapped").endswith("10m too little history")
    assert table.line("Where").endswith("it takes 20 successes in the last 90 days.")
    assert "Did you mean 'orders'?" in cli("timeouts", "ordres").err


@pytest.mark.parametrize("words", [["--days", "0"], ["--min-runs", "-1"], ["absent"]])
def test_a_bad_question_is_exit_code_2(cli, metadata, words):
    answer = cli("timeouts", *words)
    assert (answer.code, answer.out) == (2, "")
    assert words[0] in answer.err
