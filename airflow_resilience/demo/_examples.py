"""The example DAGs, wherever this copy of the package keeps them."""

from __future__ import annotations

from pathlib import Path

from airflow_resilience.errors import StorageError


def example_files() -> list[Path]:
    in_wheel, in_checkout = Path(__file__).with_name("dags"), Path(__file__).parents[2] / "dags"
    return sorted((in_wheel if in_wheel.is_dir() else in_checkout).glob("*.py"))


def copy_new(source: Path, directory: Path) -> bool:
    """Copy a file unless its name is taken, and say whether it was copied."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        return _create(directory / source.name, source.read_bytes())
    except OSError as error:
        message = f"Cannot copy the examples to {directory}: {error.strerror}."
        raise StorageError(message, operation="copy") from error


def _create(path: Path, content: bytes) -> bool:
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return False
    except OSError:
        path.unlink(missing_ok=True)  # Or the next copy would keep half a file.
        raise
    return True
