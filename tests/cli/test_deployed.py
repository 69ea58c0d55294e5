"""The installed commands beside a real scheduler and triggerer, with Connections in the metadata database."""

import airflow

#: Airflow 3.1 offers no provider commands.
THROUGH_AIRFLOW = (
    ("airflow-resilience",) if airflow.__version__.startswith("3.1.") else ("airflow", "resilience")
)


def test_tasks_park_during_maintenance_and_go_on_after_it(deployment, installed, faulty_server):
    def run_command(*words):
        return installed(*words, env=deployment.environment)

    faulty_server.on("/orders", {"orders": 3})
    deployment.add_connection("maintained", faulty_server.url, login="me", password="Tr0ub4dor")
    assert run_command("airflow-resilience", "open", "maintained", "--reason", "new disks").code == 0
    run = deployment.trigger("maintenance")
    deployment.wait_until(
        lambda: run.states["fetch"] in ("deferred", "failed", "success"), "the task to park"
    )

    checked = run_command("airflow-resilience", "doctor")
    assert (checked.code, checked.line("ok triggerer")[:33]) == (0, "ok triggerer A triggerer is alive")
    assert checked.line("ok connections").endswith("are encrypted.")
    assert (run.states, faulty_server.requests) == ({"fetch": "deferred"}, [])

    closed = run_command(*THROUGH_AIRFLOW, "close", "maintained", "--format", "json")
    assert (closed.code, closed.json["state"]) == (0, "closed")
    assert deployment.wait(run).xcom("fetch") == '{"orders": 3}'
    assert run.tries == {"fetch": 1}
    assert "new disks" in run.log("fetch")

    advice = run_command(*THROUGH_AIRFLOW, "timeouts", "maintenance", "--min-runs", "1", "--format", "json")
    (task,) = advice.json[0]["tasks"]
    assert (advice.code, task["successes"], task["verdict"]) == (1, 1, "missing")
