"""The stock HTTP hooks with timeouts, safe retries, a shared circuit breaker and a shared rate limit."""

from airflow_resilience.hooks._http_async import ResilientHttpAsyncHook
from airflow_resilience.hooks._http_sync import ResilientHttpHook

__all__ = ["ResilientHttpAsyncHook", "ResilientHttpHook"]
