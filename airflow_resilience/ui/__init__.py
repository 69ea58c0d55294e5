"""A page in Airflow's UI that shows circuits, and opens and closes them. Airflow loads it as a plugin."""

__all__: list[str] = []
