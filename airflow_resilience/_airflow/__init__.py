"""What the mechanisms need from Airflow: settings, Connections and metrics."""

from airflow_resilience._airflow import metrics
from airflow_resilience._core import events

events.listeners.append(metrics.count)
