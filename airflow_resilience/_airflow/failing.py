"""Failing a task whatever its ``retries`` say, without losing what kind of error it was."""

from __future__ import annotations

import functools

from airflow_resilience._airflow.compat import AirflowFailException
from airflow_resilience.errors import ResilienceError


def final(error: ResilienceError) -> ResilienceError:
    """The same error, as an ``AirflowFailException`` too. Raise it outside the ``except`` block."""
    if isinstance(error, AirflowFailException):
        return error
    kind: type = type(error)
    return error._recast(_final_class(kind))


def _rebuild(kind: type, message: str) -> ResilienceError:
    return _final_class(kind)(message)


@functools.cache
def _final_class(kind: type[ResilienceError]) -> type[ResilienceError]:
    members = {
        "__module__": kind.__module__,
        "__reduce__": lambda self: (_rebuild, (kind, self.message), vars(self)),
    }
    return type(kind.__name__, (kind, AirflowFailException), members)
