"""What the harness's own test runs."""

from airflow.sdk import DAG, BaseHook, task

with DAG("harness"):

    @task
    def greet(name):
        print(f"hello {name}")
        return BaseHook.get_connection("harness").port

    greet("{{ dag_run.conf['name'] }}")
