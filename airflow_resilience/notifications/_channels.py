"""The ways to deliver a diagnosis. Each raises unless it was delivered."""

from __future__ import annotations

import asyncio
import copy
import functools
import inspect
import pkgutil
import re
import uuid
from collections.abc import Mapping
from typing import Any, Protocol

from airflow_resilience import _redaction
from airflow_resilience import _validation as check
from airflow_resilience._airflow.compat import BaseNotifier, Connection
from airflow_resilience._airflow.connections import get_async_connection, get_connection
from airflow_resilience.auth import Auth
from airflow_resilience.errors import UpstreamError
from airflow_resilience.notifications._diagnosis import Diagnosis
from airflow_resilience.policy import Policy

# Airflow ends a task's process 20 s after the task, callbacks and all.
_HURRIED = {"attempt_timeout": 4, "base_delay": 0.5, "max_sleep": 4}
_TOKEN_IN_PATH = re.compile(r"(?<=[/=])[\w~%+-]{16,}")


class Channel(Protocol):
    #: For the log.
    label: str

    def address(self) -> str:
        """The same text wherever two notifiers reach the same people."""

    def send(self, diagnosis: Diagnosis, context: Mapping[str, Any]) -> None: ...

    async def async_send(self, diagnosis: Diagnosis, context: Mapping[str, Any]) -> None: ...


class Webhook:
    def __init__(self, conn_id: str, endpoint: str | None, auth: Auth | None, policy: Policy | None) -> None:
        self.label = f"webhook {conn_id}"
        self._conn_id = conn_id
        self._endpoint = endpoint
        self._auth = auth
        self._policy = Policy._of({**_HURRIED, **(policy._given() if policy else {})})

    def address(self) -> str:
        return f"{self._conn_id} {self._endpoint}"

    def send(self, diagnosis: Diagnosis, context: Mapping[str, Any]) -> None:
        from airflow_resilience.hooks.http import ResilientHttpHook

        self._hide_address(get_connection(self._conn_id))
        hook = ResilientHttpHook(**self._hook_arguments())
        try:
            response = hook.run(self._endpoint, json=diagnosis.to_dict())
        finally:
            hook.close()
        self._check_arrived(response.status_code, response.request.method)

    async def async_send(self, diagnosis: Diagnosis, context: Mapping[str, Any]) -> None:
        from airflow_resilience.hooks.http import ResilientHttpAsyncHook

        self._hide_address(await get_async_connection(self._conn_id))
        hook = ResilientHttpAsyncHook(**self._hook_arguments())
        response = await hook.run(None, self._endpoint, json=diagnosis.to_dict())
        self._check_arrived(response.status, response.method)

    def _check_arrived(self, status: int, last_method: str) -> None:
        """A redirect to a login page, or from http to https, turns the POST into a GET that succeeds."""
        if last_method != "POST" or not 200 <= status < 300:
            message = (
                f"The webhook {self._conn_id!r} did not take the alert: the POST ended as a {last_method} "
                f"with HTTP {status}. If it redirects, put its final address in the Connection."
            )
            raise UpstreamError(message, source=self._conn_id, http_status=status)

    def _hook_arguments(self) -> dict[str, Any]:
        # The key lets the POST be retried, and lets a receiver drop the copy.
        keyed = {"method": "POST", "idempotency_key": uuid.uuid4().hex}
        return {"http_conn_id": self._conn_id, "auth": self._auth, "policy": self._policy, **keyed}

    def _hide_address(self, connection: Connection) -> None:
        """A chat's webhook has its secret in the path, which errors quote."""
        for token in _TOKEN_IN_PATH.findall(f"{connection.host}/{connection.schema}/{self._endpoint}"):
            _redaction.register(token)


class Via:
    """Another notifier, a function of the context, or ``(import path, arguments)`` of a notifier."""

    def __init__(self, target: Any) -> None:
        is_pair = isinstance(target, list | tuple) and len(target) == 2
        if is_pair and isinstance(target[0], str) and isinstance(target[1], Mapping):
            self.label = target[0]
        elif callable(target) and not isinstance(target, type):
            self.label = getattr(target, "__qualname__", type(target).__name__)
        else:
            check.refuse("via", type(target), "a list of notifiers, functions or (import path, arguments)")
        self._target = target

    def address(self) -> str:
        return _fingerprint(self._target)

    def send(self, diagnosis: Diagnosis, context: Mapping[str, Any]) -> None:
        result = self._fresh()(_shown(diagnosis, context))
        if inspect.iscoroutine(result):
            asyncio.run(result)

    async def async_send(self, diagnosis: Diagnosis, context: Mapping[str, Any]) -> None:
        from asgiref.sync import sync_to_async

        target = self._fresh()
        if isinstance(target, BaseNotifier) and type(target).async_notify is not BaseNotifier.async_notify:
            target.context = _shown(diagnosis, context)
            await target
        elif inspect.iscoroutinefunction(target):
            await target(_shown(diagnosis, context))
        else:  # The one thread from which every Airflow's triggerer may look up a Connection.
            await sync_to_async(self.send)(diagnosis, context)

    def _fresh(self) -> Any:
        """A notifier renders its templates in place, and would repeat its first alert for ever."""
        if isinstance(self._target, list | tuple):
            path, arguments = self._target
            return pkgutil.resolve_name(path)(**arguments)
        return copy.copy(self._target) if isinstance(self._target, BaseNotifier) else self._target


def _shown(diagnosis: Diagnosis, context: Mapping[str, Any]) -> Any:
    """Stock templates print ``exception``, which Airflow does not mask."""
    return {**context, "diagnosis": diagnosis, "exception": _redaction.RedactedCause(diagnosis.detail)}


def _fingerprint(target: object, depth: int = 4) -> str:
    """What a callback was configured with, the same in every process."""
    if target is None or isinstance(target, str | int | float):
        return repr(target)
    parts = _parts(target) if depth else []
    return f"{type(target).__name__}({','.join(_fingerprint(part, depth - 1) for part in parts)})"


def _parts(target: object) -> list[Any]:
    if isinstance(target, Mapping):
        return [part for item in target.items() for part in item]
    if isinstance(target, list | tuple):
        return list(target)
    if isinstance(target, set | frozenset):
        return sorted(target, key=str)
    if isinstance(target, functools.partial):
        return [target.func, target.args, target.keywords]
    if inspect.ismethod(target):
        return [target.__func__, target.__self__]
    if inspect.isfunction(target):
        captured = [
            value for value in inspect.getclosurevars(target).nonlocals.values() if isinstance(value, str)
        ]
        return [target.__module__, target.__qualname__, target.__code__.co_firstlineno, *captured]
    settings = getattr(target, "__dict__", {})
    return [part for item in settings.items() if not item[0].startswith("_") for part in item]
