"""Airflow's simple roles have none that may read Connections but not edit them. Here a viewer may."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class ViewersReadConnections(SimpleAuthManager):
    def is_authorized_connection(self, *, method, **details):
        return method == "GET" or super().is_authorized_connection(method=method, **details)
