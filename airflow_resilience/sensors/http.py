"""Waiting for an HTTP API."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow_resilience import _validation as check
from airflow_resilience._airflow.compat import Context, determine_kwargs
from airflow_resilience._core.sensing.http import HttpQuestion
from airflow_resilience._core.sensing.pace import for_one_poll
from airflow_resilience._core.sensing.sighting import Sighting
from airflow_resilience.auth import Auth, _checked, _serialize
from airflow_resilience.errors import ConfigError
from airflow_resilience.sensors import _secrets
from airflow_resilience.sensors._base import ResilientSensor, check_expressions, is_unresolved, why_not_stored

if TYPE_CHECKING:
    from airflow_resilience._core.http.client import Client
    from airflow_resilience.triggers._polling import PollingTrigger

__all__ = ["ResilientHttpSensor"]

_READING_METHODS = ("GET", "HEAD", "POST")


class ResilientHttpSensor(ResilientSensor):
    """Polls an endpoint. ``docs/sensors.md`` has the options that all sensors share.

    :param until: JMESPath over the JSON body. Without it, any 2xx but 202 ends the wait
    :param fail_when: JMESPath that fails the task at once. It is tried first
    :param result: JMESPath for the value to push to XCom
    :param method: GET, HEAD, or a POST that only reads
    :param pending_statuses: the statuses that mean "not yet"
    :param response_check: a function of the response, in place of ``until``. It cannot be deferred
    """

    template_fields: Sequence[str] = (
        *("http_conn_id", "endpoint", "request_params", "headers", "json"),
        *("until", "fail_when", "result"),
    )

    def __init__(
        self,
        *,
        endpoint: str,
        http_conn_id: str = "http_default",
        until: str | None = None,
        fail_when: str | None = None,
        result: str | None = None,
        method: str = "GET",
        request_params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        pending_statuses: Iterable[int] = (404,),
        response_check: Callable[..., Any] | None = None,
        auth: Auth | None = None,
        **kwargs: Any,
    ) -> None:
        if str(method).upper() not in _READING_METHODS:
            check.refuse("method", method, "GET, HEAD or POST, since a sensor only reads")
        if not (isinstance(endpoint, str) or is_unresolved(endpoint)):
            check.refuse("endpoint", endpoint, "a path")
        check_expressions(until=until, fail_when=fail_when, result=result)
        if response_check is not None and not (callable(response_check) and until is None and result is None):
            message = "response_check must be a function, and takes the place of until and result."
            raise ConfigError(message, config_key="response_check")
        if method.upper() == "HEAD" and (until or fail_when or result):
            raise ConfigError("The answer to a HEAD has no body for an expression.", config_key="method")
        self.endpoint = endpoint
        self.http_conn_id = http_conn_id
        self.until = until
        self.fail_when = fail_when
        self.result = result
        self.method = method.upper()
        self.request_params = request_params
        self.headers = headers
        self.json = json
        self.pending_statuses = _statuses(pending_statuses)
        self.response_check = response_check
        self.auth = _checked(auth)
        super().__init__(**kwargs)

    def _question(self, context: Context) -> HttpQuestion:
        return HttpQuestion(
            conn_id=self.http_conn_id,
            method=self.method,
            endpoint=self.endpoint,
            params=self.request_params,
            headers=self.headers,
            json=self.json,
            pending_statuses=self.pending_statuses,
            until=self.until,
            fail_when=self.fail_when,
            result=self.result,
        )

    def _look(self, context: Context, limit: float) -> Sighting:
        question = self._question(context)
        response = self._client.send(question.request(), guard=for_one_poll(self._client.guard, limit))
        sighting = question.judge(response.status_code, response.content)
        if self.response_check is None or response.status_code in self.pending_statuses:
            return sighting
        checked = self.response_check(response, **determine_kwargs(self.response_check, [response], context))
        return Sighting(
            bool(checked), "response_check returned false", result=getattr(checked, "xcom_value", None)
        )

    @cached_property
    def _client(self) -> Client:
        from airflow_resilience.hooks.http import ResilientHttpHook

        return ResilientHttpHook(http_conn_id=self.http_conn_id, policy=self.policy, auth=self.auth)._client()

    def _close(self) -> None:
        if client := vars(self).pop("_client", None):
            client.close()

    def _trigger_type(self) -> type[PollingTrigger]:
        from airflow_resilience.triggers.http import HttpSensorTrigger

        return HttpSensorTrigger

    def _plan_extras(self) -> dict[str, Any]:
        return {"auth": _serialize(self.auth)}

    def _why_never_deferred(self) -> str | None:
        if self.response_check is not None:
            return "response_check is a function, which a triggerer does not have (until= can be deferred)"
        try:
            stored = [self._plan_extras(), self.request_params, self.headers, self.json]
        except ConfigError:
            return f"a {type(self.auth).__name__} cannot be stored in a trigger"
        return super()._why_never_deferred() or why_not_stored(stored)

    def _why_not_deferred(self, question: HttpQuestion) -> str | None:
        names = [f"?{name}=value" for name in question.params] if isinstance(question.params, Mapping) else []
        auth = list((self._plan_extras()["auth"] or {}).values())
        sent = [question.endpoint, question.params, names, question.headers, question.json, auth]
        if _secrets.looks_like_one(sent) or _secrets.holds_known(auth):
            return "its request seems to hold a secret, which a trigger would store (auth= can be deferred)"
        return super()._why_not_deferred(question)


def _statuses(given: object) -> list[int]:
    statuses: list[Any] = list(given) if isinstance(given, Iterable) else [None]
    if not all(isinstance(status, int) and 200 <= status <= 599 for status in statuses):
        check.refuse("pending_statuses", given, "a list of HTTP statuses")
    if slowing := {429, 503} & set(statuses):
        message = (
            f"Leave {min(slowing)} out of pending_statuses: it means 'not yet' anyway, and slows the polls."
        )
        raise ConfigError(message, config_key="pending_statuses")
    return sorted({int(status) for status in statuses})
