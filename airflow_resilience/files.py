"""Writes a file so that readers see all of it or none."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from airflow_resilience import _validation as check
from airflow_resilience.errors import ConfigError, StorageError, ValidationError

__all__ = ["atomic_path"]

_SUFFIX = ".partial"


@contextmanager
def atomic_path(
    path: str | os.PathLike[str],
    *,
    validate: Callable[[Path], object] | None = None,
    marker: str | os.PathLike[str] | None = None,
) -> Iterator[Path]:
    """Yield a temporary path to write, and put it at ``path`` if the block ends without an error.

    The temporary file has the same name as the final one, in a hidden directory beside it. What a
    killed writer of the same path left behind is removed first.

    :param path: on a local or mounted file system; missing directories are made
    :param validate: called with the written file; it refuses it by raising or by returning ``False``
    :param marker: an empty file to write last, relative to the directory of ``path``
    """
    named = _local("path", path)
    target = Path(os.path.realpath(named))  # A link stays a link.
    done = None if marker is None else Path(os.path.realpath(named.parent / _local("marker", marker)))
    if done == target:
        check.refuse("marker", marker, "another file than the one that is written")
    with ExitStack() as stack:
        with _writing(target):
            if target.exists() and not target.is_file():
                check.refuse("path", str(path), "a regular file")
            _make_directory(target.parent)
            _clear_leftovers(target)
            draft = stack.enter_context(_workshop(target)) / target.name
        yield draft
        if not draft.is_file():
            raise ConfigError(f"Nothing was written to the temporary path for {target}.", config_key="path")
        if validate is not None and (verdict := validate(draft)) is not None and _is_false(verdict):
            raise ValidationError(f"{target} was left as it was: the new file failed its validation.")
        with _writing(target):
            _publish(draft, target)
    if done is not None:
        with _writing(done):
            _make_directory(done.parent)
            done.touch()
            _sync(done)
            _sync(done.parent)


def _is_false(verdict: object) -> bool:
    """Also NumPy's false, and a count of zero. A table has no truth value, and is no verdict."""
    return not hasattr(verdict, "__len__") and not verdict


def _local(name: str, path: object) -> Path:
    if isinstance(path, str | os.PathLike) and str(path) and "://" not in str(path) and "\0" not in str(path):
        return Path(path).expanduser()
    check.refuse(name, str(path), "a path on a local or mounted file system")


def _publish(draft: Path, target: Path) -> None:
    with draft.open("rb") as file:
        with suppress(FileNotFoundError):
            os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
        os.fsync(file.fileno())
    draft.replace(target)
    _sync(target.parent)


def _make_directory(directory: Path) -> None:
    if not directory.is_dir():
        _make_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        _sync(directory.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _workshop(target: Path) -> Iterator[Path]:
    """A directory whose lock tells other writers that its owner is alive."""
    while True:
        directory = Path(tempfile.mkdtemp(_SUFFIX, _prefix(target), target.parent))
        with _claimed(directory, target) as ours:
            if ours:  # Otherwise another writer took it for a leftover in the moment before the lock.
                yield directory
                return


def _clear_leftovers(target: Path) -> None:
    prefix = _prefix(target)
    for entry in target.parent.iterdir():
        if entry.name.startswith(prefix) and entry.name.endswith(_SUFFIX) and not entry.is_symlink():
            with suppress(PermissionError), _claimed(entry, target):  # Another user's is not ours to clear.
                pass


@contextmanager
def _claimed(directory: Path, target: Path) -> Iterator[bool]:
    """Whether the directory's lock could be had. If so, the directory is removed afterwards."""
    lock = directory / f".lock{'2' if target.name == '.lock' else ''}"
    with ExitStack() as stack:
        try:
            file = stack.enter_context(lock.open("a"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            ours = os.path.samestat(lock.stat(), os.fstat(file.fileno()))
        except (BlockingIOError, FileNotFoundError):
            ours = False
        if ours:
            stack.callback(_remove, directory, file.close)
        yield ours


def _remove(directory: Path, unlock: Callable[[], None]) -> None:
    """The rename takes it from under a writer that has made it but not yet locked it."""
    doomed = directory.with_name(directory.name.removesuffix(_SUFFIX)[:200] + f"~{_SUFFIX}")
    with suppress(OSError):  # What stays is a leftover for the next writer.
        directory = directory.rename(doomed)
    unlock()  # NFS keeps a file that is open, and so its directory.
    shutil.rmtree(directory, ignore_errors=True)


def _prefix(target: Path) -> str:
    return f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}-"


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"{path} could not be written: {error.strerror}.", operation="write") from error
