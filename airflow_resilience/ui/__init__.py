"""The circuits page in Airflow's UI."""
