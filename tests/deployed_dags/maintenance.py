"""A DAG for tests/cli."""

from airflow.sdk import DAG

from airflow_resilience.operators.http import ResilientHttpOperator

with DAG("maintenance"):
    ResilientHttpOperator(
        task_id="fetch",
        http_conn_id="maintained",
        method="GET",
        endpoint="orders",
        deferrable=True,
        retries=0,
    )
