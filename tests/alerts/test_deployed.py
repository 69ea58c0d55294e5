"""Alerts from a worker, from the DAG processor and from the triggerer of a real Airflow."""

import pytest

from airflow_resilience.testing import Reply


@pytest.fixture
def heard(deployment, webhook, mailbox):
    """``heard(count)`` waits for that many alerts on both channels, and returns the webhook's."""
    deployment.add_connection("alerted_webhook", webhook.url)
    deployment.add_connection("alerted_smtp", **mailbox.connection)

    def alerts(count):
        deployment.wait_until(lambda: min(len(webhook.requests), len(mailbox)) >= count, f"{count} alerts")
        # A busy machine can make the notifier repeat a POST, under the same key.
        return list(
            {request.headers["Idempotency-Key"]: request.json for request in webhook.requests}.values()
        )

    return alerts


def test_an_outage_that_fails_three_tasks_is_one_alert(deployment, heard, mailbox, faulty_server):
    deployment.add_connection("alerted_down", faulty_server.url)
    faulty_server.down(503)

    run = deployment.wait(deployment.trigger("alerted_outage"))
    deployment.wait_until(
        lambda: len(run.events("alert.sent") + run.events("alert.suppressed")) == 3 * 2, "the callbacks"
    )

    assert set(run.states.values()) == {"failed"}
    [alert] = [alert for alert in heard(1) if alert["task_id"]]
    assert (alert["error"]["code"], alert["conn_id"]) == ("dependency_down", "alerted_down")
    assert alert["url"].startswith(f"{deployment.url}/dags/alerted_outage/runs/")
    assert sum(letter["Subject"].startswith("A dependency is down") for letter in mailbox) == 1


@pytest.mark.e2e
def test_each_kind_of_failure_is_told_apart(deployment, heard, webhook, mailbox, faulty_server, db):
    db.execute("CREATE TABLE orders (id int PRIMARY KEY)")
    deployment.add_connection("alerted_db", db.uri)
    deployment.add_connection("alerted_api", faulty_server.url)
    deployment.add_connection("alerted_limited", faulty_server.url)
    faulty_server.on("/limited", Reply(429, headers={"Retry-After": 3000}))
    faulty_server.on("/unauthorized", 401)
    expected = {
        ("alerted_tasks", "slow", "task_timeout"),
        ("alerted_tasks", "killed", "no_capacity"),
        ("alerted_tasks", "never", "sensor_timeout"),
        ("alerted_tasks", "limited", "rate_limited"),
        ("alerted_tasks", "unauthorized", "bad_configuration"),
        ("alerted_tasks", "bad_row", "bad_data"),
        ("alerted_last_try_killed", None, "unknown"),
        ("alerted_run", None, "run_late"),
        ("alerted_run", None, "run_timeout"),
    }

    runs = [deployment.trigger(dag_id) for dag_id in sorted({dag_id for dag_id, _, _ in expected})]
    assert {deployment.wait(run).state for run in runs} == {"failed"}

    alerts = [alert for alert in heard(len(expected)) if alert["dag_id"] != "alerted_outage"]
    assert {(alert["dag_id"], alert["task_id"], alert["error"]["code"]) for alert in alerts} == expected
    assert {letter["Subject"] for letter in mailbox} >= {alert["text"].split("\n")[0] for alert in alerts}
    assert not any("Traceback" in alert["text"] for alert in alerts)
    print(*(alert["text"] for alert in alerts), sep="\n\n")
