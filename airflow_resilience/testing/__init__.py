"""Help for testing pipelines. Only ``airflow_resilience.testing.fixtures`` needs pytest."""

from airflow_resilience.testing._idempotent import assert_idempotent
from airflow_resilience.testing._script import Hang, Raw, Refuse, Reply, Request, Reset
from airflow_resilience.testing._server import FaultyServer

__all__ = ["FaultyServer", "Hang", "Raw", "Refuse", "Reply", "Request", "Reset", "assert_idempotent"]
