"""The demo's services, for the tests of the example DAGs."""

import pytest

#: Every password of the demo's API begins with this.
CANARY = "canary7f3a9c"


@pytest.fixture(scope="session")
def datasette_port():
    from airflow_resilience.demo._datasette import datasette

    with datasette() as port:
        yield port


@pytest.fixture
def demo_api(datasette_port, faulty_server, add_connection):
    from airflow_resilience.demo._api import DemoApi

    api = DemoApi(faulty_server, datasette_port, CANARY)
    for conn_id, uri in api.connections.items():
        add_connection(conn_id, uri)
    return api
