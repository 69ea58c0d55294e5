"""DAGs for tests/outages."""

from airflow.sdk import DAG, task

from airflow_resilience.operators.http import ResilientHttpOperator
from airflow_resilience.policy import Policy

QUICK = Policy(base_delay=0.1, recovery_timeout=6, connect_timeout=2, read_timeout=15)


def payments(dag_id, count, policy=None):
    with DAG(dag_id) as dag:
        for n in range(count):
            ResilientHttpOperator(
                task_id=f"pay_{n}",
                http_conn_id=dag_id,
                endpoint="payments",
                data={"n": n},
                idempotency_key=True,
                policy=policy,
                deferrable=True,
                retries=0,
            )
    return dag


outage = payments("outage", 16)
short_outage = payments("short_outage", 6, QUICK)
lost_state = payments("lost_state", 8, QUICK)
killed_probe = payments("killed_probe", 3, QUICK)
healthy_neighbours = payments("healthy_neighbours", 4, QUICK)

with DAG("broken_endpoint"):
    for n in range(2):
        ResilientHttpOperator(
            task_id=f"broken_{n}",
            http_conn_id="healthy_neighbours",
            method="GET",
            endpoint="broken",
            policy=QUICK,
            deferrable=True,
            outage_timeout=75,
            retries=0,
        )

with DAG("unrelated"):

    @task
    def add():
        return 1 + 1

    add()
