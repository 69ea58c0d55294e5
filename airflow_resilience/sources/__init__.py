"""Where a load's rows come from."""

from airflow_resilience.sources._http import HttpSource

__all__ = ["HttpSource"]
