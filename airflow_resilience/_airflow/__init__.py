"""What the mechanisms need from Airflow: settings, Connections and metrics."""

from airflow_resilience import _redaction
from airflow_resilience._airflow import compat, metrics
from airflow_resilience._core import events

events.listeners.append(metrics.count)
# Airflow knows the Connections that a user's own code looks up, whose secrets may be in its errors.
_redaction.maskers.append(lambda text: str(compat.redact(text)))
