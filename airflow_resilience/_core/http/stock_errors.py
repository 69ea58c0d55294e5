"""Our errors as the stock hooks' exceptions too, so that existing handlers keep working."""

from __future__ import annotations

import copyreg
import functools
from typing import Any, cast

from airflow_resilience.errors import ResilienceError


def also(
    error: ResilienceError, bases: tuple[type[Exception], ...], attributes: dict[str, Any]
) -> ResilienceError:
    """The same error, deriving from ``bases`` too. Raise it outside the ``except`` block."""
    classes: tuple[type, ...] = (type(error), *bases)
    twin = error._recast(_mixed(*classes))
    vars(twin)["_attributes"] = _Unpickled({"request": None, "response": None, **attributes})
    return twin


def forget_attributes(error: ResilienceError) -> None:
    vars(error).pop("_attributes", None)


class _Unpickled(dict[str, Any]):
    """A response knows its request's credentials, which must not travel with the error."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def __repr__(self) -> str:
        return "..."


class _Mixed(type):
    """Lets pickle rebuild a class that it cannot import."""


@functools.cache
def _mixed(kind: type[ResilienceError], *bases: type[Exception]) -> type[ResilienceError]:
    def __init__(self: Exception, message: str, **fields: Any) -> None:
        plain = kind(message, **fields)  # The drivers' constructors each want other arguments.
        self.__dict__.update(vars(plain))
        self.args = plain.args

    def __getattr__(self: Exception, name: str) -> Any:
        try:
            return vars(self)["_attributes"][name]
        except KeyError:
            raise AttributeError(name) from None

    members = {
        "__module__": kind.__module__,
        "__init__": __init__,
        "__getattr__": __getattr__,
        "__repr__": Exception.__repr__,
    }
    return cast("type[ResilienceError]", _Mixed(kind.__name__, (kind, *bases), members))


copyreg.pickle(_Mixed, lambda mixed: (_mixed, mixed.__bases__))  # type: ignore[arg-type,return-value]
