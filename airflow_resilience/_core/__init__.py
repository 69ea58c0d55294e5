"""The mechanisms. Nothing here imports Airflow."""
