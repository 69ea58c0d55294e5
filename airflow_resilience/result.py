"""A value or an error, for work in which one bad item should not end the rest."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Generic, NoReturn, TypeAlias, TypeVar

from airflow_resilience.errors import ValidationError

__all__ = ["Err", "LoadResult", "Ok", "Result"]

_T = TypeVar("_T", covariant=True)
_E = TypeVar("_E", covariant=True)


@dataclass(frozen=True)
class Ok(Generic[_T]):
    """A success."""

    value: _T

    def unwrap(self) -> _T:
        """Return the value."""
        return self.value


@dataclass(frozen=True)
class Err(Generic[_E]):
    """A failure: an exception, or a reason as text."""

    error: _E

    def unwrap(self) -> NoReturn:
        """Raise the error. A reason is raised as a ``ValidationError``."""
        raise self.error if isinstance(self.error, BaseException) else ValidationError(str(self.error))


Result: TypeAlias = Ok[_T] | Err[_E]


@dataclass(frozen=True, kw_only=True)
class LoadResult:
    """What a load did. ``read`` is the sum of all the other counts but ``deleted``."""

    read: int = 0
    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    duplicates: int = 0
    rejected: int = 0
    deleted: int = 0

    def to_dict(self) -> dict[str, int]:
        """The counts by name."""
        return asdict(self)
