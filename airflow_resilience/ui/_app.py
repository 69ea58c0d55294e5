"""The page's routes. Airflow leaves a plugin's routes open, so the app as a whole demands a login."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from datetime import datetime, timezone
from importlib import resources
from typing import Annotated, Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_connection
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from starlette.exceptions import HTTPException as AnyHTTPException

from airflow_resilience import _durations
from airflow_resilience._airflow import circuits
from airflow_resilience.errors import ConfigError, ResilienceError
from airflow_resilience.ui._protection import HEADERS, refuse_forgery

_FILES = {"index.html": "text/html", "page.css": "text/css", "page.js": "text/javascript"}
_REFUSALS = {
    "Not authenticated": "Log in to Airflow to see circuits.",
    "Token Expired": "Your login has expired. Reload Airflow.",
    "Forbidden": "You need permission to read Connections to see circuits, and to edit them to change one.",
}
_CODES = {401: "unauthenticated", 403: "forbidden", 404: "not_found"}

_viewing = APIRouter()
_changing = APIRouter(dependencies=[Depends(refuse_forgery), Depends(requires_access_connection("PUT"))])


def create_app() -> FastAPI:
    app = FastAPI(openapi_url=None, dependencies=[Depends(requires_access_connection("GET"))])
    app.include_router(_changing)
    app.include_router(_viewing)
    app.exception_handler(ResilienceError)(_failed)
    app.exception_handler(AnyHTTPException)(_refused)
    app.middleware("http")(_add_headers)
    return app


@_viewing.get("/api/circuits")
def _list(user: GetUserDep) -> dict[str, Any]:
    can_edit = get_auth_manager().is_authorized_connection(method="PUT", user=user)
    return {**circuits.overview(), "can_edit": can_edit, "now": datetime.now(timezone.utc).isoformat()}


@_viewing.get("/")
@_viewing.get("/{name}")
def _file(name: str = "index.html") -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return Response((resources.files(__package__) / "static" / name).read_bytes(), media_type=_FILES[name])


async def _fields(request: Request) -> dict[str, Any]:
    """Read here, after the checks: FastAPI would read a declared body before them."""
    try:
        fields = json.loads(await request.body())
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise HTTPException(400, "The body must be a JSON object.")
    return fields


_Fields = Annotated[dict[str, Any], Depends(_fields)]


# Airflow's permission check finds the Connection in a path parameter of this name.
@_changing.post("/api/circuits/{connection_id:path}/open")
def _open(connection_id: str, fields: _Fields, user: GetUserDep) -> dict[str, Any]:
    seconds = _durations.parse("for", str(fields.get("for", "1h")))
    reason = str(fields.get("reason") or "maintenance")
    return circuits.hold(_circuit(connection_id, fields), seconds, reason, user.get_name())


@_changing.post("/api/circuits/{connection_id:path}/close")
def _close(connection_id: str, fields: _Fields, user: GetUserDep) -> dict[str, Any]:
    return circuits.release(_circuit(connection_id, fields), user.get_name())


def _circuit(name: str, fields: dict[str, Any]) -> str:
    """A row's button means that very circuit. A typed name may be a Connection's, or a mistake."""
    return name if fields.get("exact") is True else circuits.resolve(name)


def _failed(_: Request, error: ResilienceError) -> Response:
    status = (
        404 if isinstance(error, circuits.UnknownCircuit) else 400 if isinstance(error, ConfigError) else 503
    )
    return JSONResponse(error.to_dict(), status)


def _refused(request: Request, error: AnyHTTPException) -> Response:
    message = _REFUSALS.get(str(error.detail), str(error.detail))
    if "text/html" in request.headers.get("accept", ""):
        return PlainTextResponse(message, error.status_code)
    code = _CODES.get(error.status_code, "bad_request")
    return JSONResponse({"error": {"code": code, "message": message}}, error.status_code)


async def _add_headers(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await respond(request)
    response.headers.update(HEADERS)
    return response
