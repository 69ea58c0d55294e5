"""The plugin. Every Airflow process imports it, each task included, so the web app is built on first use."""

from __future__ import annotations

from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

_PREFIX = "/resilience"


class _LazyApp:
    @cached_property
    def _app(self) -> Any:
        from airflow_resilience.ui._app import create_app

        return create_app()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self._app(scope, receive, send)


def _page_path() -> str:
    base = urlsplit(conf.get("api", "base_url", fallback=None) or "").path.rstrip("/")
    return f"{base}{_PREFIX}/"


class ResiliencePlugin(AirflowPlugin):
    name = "resilience"
    fastapi_apps = [{"name": "Resilience", "app": _LazyApp(), "url_prefix": _PREFIX}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            "name": "Circuits",
            "href": _page_path(),
            "url_route": "circuits",
            "destination": "nav",
            "category": "browse",
        }
    ]
