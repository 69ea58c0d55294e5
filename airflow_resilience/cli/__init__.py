"""The ``airflow-resilience`` command."""
