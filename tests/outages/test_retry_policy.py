import importlib

import airflow.sdk
import pytest
from airflow.sdk import DAG, task

from airflow_resilience.errors import UpstreamError
from airflow_resilience.hooks.http import ResilientHttpHook
from airflow_resilience.policy import Policy
from airflow_resilience.testing import Reply
from tests.support.docs import run_examples

HAS_RETRY_POLICIES = hasattr(airflow.sdk, "RetryPolicy")
needs_retry_policies = pytest.mark.skipif(
    not HAS_RETRY_POLICIES, reason="retry_policy= came with Airflow 3.3"
)


def retry_policy():
    return importlib.import_module("airflow_resilience.retry_policy").ResilienceRetryPolicy()


def call(**policy):
    return ResilientHttpHook("GET", "api", policy=Policy(max_attempts=1, **policy)).run("x").json()


def run_with_the_policy(run_dag, work):
    with DAG("any_task") as dag:
        task(work, task_id="work", retries=2, retry_delay=0, retry_policy=retry_policy())()
    return run_dag(dag)


def test_an_older_airflow_is_told_what_is_missing():
    if HAS_RETRY_POLICIES:
        assert isinstance(retry_policy(), airflow.sdk.RetryPolicy)
    else:
        with pytest.raises(ImportError, match=r"needs Airflow 3\.3"):
            retry_policy()


@needs_retry_policies
def test_a_permanent_error_fails_at_once_even_when_wrapped(api, run_dag):
    def work():
        try:
            call()
        except UpstreamError as error:
            raise RuntimeError("mine") from error

    api.on("/x", 401)
    run = run_with_the_policy(run_dag, work)
    assert (run.states, run.tries) == ({"work": "failed"}, {"work": 1})


@needs_retry_policies
def test_any_other_error_keeps_its_retries(run_dag):
    assert run_with_the_policy(run_dag, lambda: 1 / 0).tries == {"work": 3}


@needs_retry_policies
@pytest.mark.parametrize("answer", [Reply(429, headers={"Retry-After": "2"}), 503])
def test_the_next_try_waits_as_long_as_the_server_or_the_circuit_says(api, run_dag, answer):
    api.on("/x", answer, {"ok": 1})
    run = run_with_the_policy(run_dag, lambda: call(failure_threshold=1, recovery_timeout=2, max_sleep=0))
    assert (run.xcom("work"), run.tries) == ({"ok": 1}, {"work": 2})
    assert api.requests[1].at - api.requests[0].at >= 2


@needs_retry_policies
def test_the_manuals_examples_run(faulty_server, add_connection, run_dag):
    add_connection("shop", faulty_server.url)
    faulty_server.on("/charges", {"id": 1})
    faulty_server.on("/orders", [1, 2, 3])
    with DAG("manual") as dag:
        run_examples("outages.md")["count_orders"]()
    run = run_dag(dag)
    assert (run.xcom("charge"), run.xcom("count_orders")) == ('{"id": 1}', 3)
