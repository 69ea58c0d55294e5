"""One contract, for every store."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg.conninfo import conninfo_to_dict

from airflow_resilience._core.guard.postgres_store import PostgresStore
from airflow_resilience._core.guard.sqlite_store import SqliteStore
from airflow_resilience._core.guard.state import SharedState

FORKED_COUNTERS = """
import os, pathlib, sys
from airflow_resilience._core.guard.postgres_store import PostgresStore
from airflow_resilience._core.guard.sqlite_store import SqliteStore
from airflow_resilience._core.guard.state import SharedState

where = sys.argv[1]
store = PostgresStore("", {"conninfo": where}) if "://" in where else SqliteStore(pathlib.Path(where))
state = SharedState(store)
add = lambda: state.update("n", lambda document, _: ({"n": (document or {"n": 0})["n"] + 1}, None))
add()
for _ in range(8):
    if os.fork() == 0:
        for _ in range(25):
            add()
        sys.exit()
assert [os.wait()[1] for _ in range(8)] == [0] * 8
add()
"""


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer"])
def where(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "new" / "state.db"
    db = request.getfixturevalue("db")
    return db.uri if request.param == "postgres" else request.getfixturevalue("pgbouncer").uri(db.name)


def open_store(where):
    return PostgresStore("", conninfo_to_dict(where)) if isinstance(where, str) else SqliteStore(where)


def test_a_write_needs_the_revision_that_was_read(where):
    mine, yours = open_store(where), open_store(where)
    assert mine.load("k")[:2] == (None, None)
    assert mine.save("k", {"by": "me"}, None)
    assert not yours.save("k", {"by": "you"}, None)
    seen = yours.load("k")
    assert yours.save("k", {"by": "you"}, seen.revision)
    assert not mine.save("k", {"by": "me again"}, seen.revision)
    mine.delete("k", seen.revision)
    assert mine.load("k").document == {"by": "you"}
    mine.delete("k", mine.load("k").revision)
    assert yours.load("k").document is None


def test_keys_and_documents_are_only_text(where):
    store = open_store(where)
    keys = ["a%/'); DROP TABLE x; --", "a%/\\ {} %s ação"]
    for key in [*keys, "ab/other"]:
        store.save(key, {key: "\0"}, None)
    assert store.keys("a%/") == keys
    assert [store.load(key).document for key in keys] == [{key: "\0"} for key in keys]


def test_the_clock_is_seconds_since_the_epoch(where):
    before = time.time()
    assert before <= open_store(where).load("k").now <= time.time()


def test_first_users_racing_to_create_the_table_agree_on_one_identity(where):
    together = threading.Barrier(12)

    def identity(_):
        together.wait()
        return SharedState(open_store(where)).identity()

    with ThreadPoolExecutor(12) as pool:
        assert len(set(pool.map(identity, range(12)))) == 1


def test_forked_processes_lose_no_update(where):
    subprocess.run([sys.executable, "-c", FORKED_COUNTERS, str(where)], check=True)
    assert open_store(where).load("n").document == {"n": 202}
