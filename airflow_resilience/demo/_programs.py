"""Finds server programs on this machine, or installs them from conda-forge."""

from __future__ import annotations

import asyncio
import fcntl
import os
import re
import shutil
import stat
from pathlib import Path

from airflow_resilience.errors import ConfigError


def program(name: str, package: str) -> Path:
    """The system's ``name``, else the one in the conda-forge ``package``."""
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin")
    return Path(found) if found else conda_prefix(package) / "bin" / name


def postgres_bin(major: int | None = None) -> Path:
    """The directory of PostgreSQL's programs: of this major version, or of any that is supported."""
    installed = {
        int(version[1]): path.parent
        for pattern in ("usr/lib/postgresql/*/bin/initdb", "usr/pgsql-*/bin/initdb")
        for path in Path("/").glob(pattern)
        if (version := re.search(r"(\d+)/bin", str(path))) and int(version[1]) >= 13
    }
    if major is not None:
        return installed.get(major) or conda_prefix(f"postgresql {major}.*") / "bin"
    if installed:
        return installed[max(installed)]
    return program("initdb", "postgresql 18.*").resolve().parent


def conda_prefix(spec: str) -> Path:
    """An environment that holds ``spec``, installed on first use."""
    prefix = _cache() / re.sub(r"\W+", "-", spec).strip("-")
    done = prefix / ".installed"
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            asyncio.run(_install(spec, prefix))
            done.touch()
    return prefix


async def _install(spec: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=False)


def _cache() -> Path:
    # Not under the home directory: root's is closed to the user that PostgreSQL then runs as.
    path = Path("/var/tmp", f"airflow-resilience-{os.geteuid()}")
    path.mkdir(mode=0o755, exist_ok=True)
    status = path.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise ConfigError(f"{path} is not a directory that only you can write to. Remove it and try again.")
    return path
