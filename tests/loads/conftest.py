import uuid

import pytest

from airflow_resilience.hooks.postgres import ResilientPostgresHook
from airflow_resilience.policy import Policy

QUICK = Policy(base_delay=0.01, max_delay=0.05)


@pytest.fixture
def hook(db):
    return ResilientPostgresHook(postgres_conn_id=db.conn_id, policy=QUICK)


@pytest.fixture
def role(db, add_connection):
    """A role with no grants: its ``name`` and a ``hook`` that logs in as it."""

    class Role:
        name = f"role_{uuid.uuid4().hex}"
        add_connection("limited", f"postgresql://{name}:sesame-1@127.0.0.1:{db.server.port}/{db.name}")
        hook = ResilientPostgresHook(postgres_conn_id="limited", policy=QUICK)

    db.execute(f"CREATE ROLE {Role.name} LOGIN PASSWORD 'sesame-1'")
    return Role
