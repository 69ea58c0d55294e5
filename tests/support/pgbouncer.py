"""PgBouncer in transaction mode, in front of a ``PostgresServer``."""

import fcntl
import os
import shutil
import subprocess
import time

import psycopg

from airflow_resilience.demo._postgres import free_port, server_directory, unprivileged
from airflow_resilience.demo._programs import _cache

SETTINGS = """
[databases]
* = host=127.0.0.1 port={server.port} auth_user={server.user}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 40
max_client_conn = 500
server_login_retry = 1
; So that whatever counts on session state fails every time, not only under load.
server_reset_query_always = 1
server_round_robin = 1
"""


class PgBouncer:
    """Every database and role of the server is reached through it. ``stop`` and ``start`` keep the port."""

    def __init__(self, server):
        self.server = server
        self.port = free_port()
        self._process = None

    def __enter__(self):
        self.directory = server_directory("resilience-pgbouncer-")
        (self.directory / "pgbouncer.ini").write_text(SETTINGS.format(server=self.server, port=self.port))
        (self.directory / "users").write_text(f'"{self.server.user}" "{self.server.password}"\n')
        for path in self.directory.iterdir():
            path.chmod(0o644)
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory)

    def uri(self, database="postgres"):
        return self.server.uri(database).replace(f":{self.server.port}/", f":{self.port}/")

    def start(self):
        program, environment = _find()
        with open(self.directory / "log", "ab") as log:
            self._process = subprocess.Popen(
                [program, "pgbouncer.ini"],
                cwd=self.directory,
                env=environment,
                stdout=log,
                stderr=log,
                **unprivileged(),
            )
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return psycopg.connect(self.uri(), connect_timeout=5).close()
            except psycopg.OperationalError:
                time.sleep(0.05)
        raise RuntimeError(f"PgBouncer did not start:\n{(self.directory / 'log').read_text()[-2000:]}")

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None


def _find():
    """The system's PgBouncer, else the distribution's package unpacked in our cache: conda-forge has none."""
    if found := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin:/usr/local/sbin"):
        return found, {}
    if not shutil.which("apt-get"):
        raise RuntimeError("These tests need PgBouncer. Install it with your system's package manager.")
    prefix = _cache() / "pgbouncer"
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".installed").exists():
            _unpack(prefix)
            (prefix / ".installed").touch()
    libraries = os.pathsep.join(map(str, prefix.glob("**/lib/*-linux-gnu")))
    return prefix / "usr/sbin/pgbouncer", {"LD_LIBRARY_PATH": libraries}


def _unpack(prefix):
    """With apt's state in a directory of ours, which needs no root and changes nothing on the system."""
    state = prefix / "apt"
    for name in ("lists/partial", "archives/partial"):
        (state / name).mkdir(parents=True, exist_ok=True)
    options = (f"Dir::State::Lists={state}/lists", f"Dir::Cache={state}", "Debug::NoLocking=1")
    apt = ["apt-get", "-qq", *(f"-o{option}" for option in options)]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", "pgbouncer"], check=True)
    for package in (state / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, prefix], check=True)
    shutil.rmtree(state)
