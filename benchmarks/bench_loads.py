"""Upserts and swaps of dicts against their peers; then time and memory at ten times the rows."""

import os
import sys
from functools import partial

import psycopg

from airflow_resilience.demo._postgres import PostgresServer
from airflow_resilience.hooks.postgres import ResilientPostgresHook
from benchmarks import load_peers as peers
from benchmarks.load_peers import COLUMNS, DAY, order
from benchmarks.measure import interleaved, table
from benchmarks.peak import peak_mib, peak_of

ROWS = 100_000
ROUNDS = 3
OURS, COPY, RECIPE, STOCK = "upsert", "bare psycopg COPY", "hand-written recipe", "stock upsert_rows"
DLT, INGEST = "dlt merge", "pg-bulk-ingest"
FIRST, RERUN, CHANGED, ADDED = "first load", "identical rerun", "10 % changed", "all new, table not empty"
LEAST_SPEEDUP = {(FIRST, COPY): 0.8, (FIRST, RECIPE): 1.5, (FIRST, STOCK): 4.4, (RERUN, RECIPE): 2.5}
MOST_RERUN_WAL, MOST_SLOWDOWN, MOST_ADDED_MIB = 0.01, 13, 50

TABLES = f"""
DROP SCHEMA IF EXISTS peer, peer_staging CASCADE;
DROP TABLE IF EXISTS orders, daily;
CREATE TABLE orders ({COLUMNS}, PRIMARY KEY (id));
CREATE TABLE daily ({COLUMNS}, PRIMARY KEY (id, day)) PARTITION BY LIST (day);
CREATE TABLE one_day PARTITION OF daily FOR VALUES IN ('{DAY}')"""
TOTALS = """
SELECT count(*), count(customer), sum(quantity), sum(amount), max(placed_at), sum((details->>'items')::int)
FROM {} WHERE id >= 0"""


def upsert(rows):
    return ResilientPostgresHook("warehouse").upsert("orders", rows, key=["id"])


def swap(strategy, rows):
    return ResilientPostgresHook("warehouse").swap_partition("daily", rows, {"day": DAY}, strategy=strategy)


UPSERTS = {
    OURS: upsert,
    RECIPE: peers.recipe,
    STOCK: peers.stock_hook,
    DLT: peers.dlt_merge,
    INGEST: peers.bulk_ingest,
}
SWAPS = {
    "DELETE and bare COPY": peers.delete_and_copy,
    "swap, replace": partial(swap, "replace"),
    "swap, exchange": partial(swap, "exchange"),
}


def totals(rows):
    return (
        len(rows),
        sum(row["customer"] is not None for row in rows),
        sum(row["quantity"] for row in rows),
        sum(row["amount"] for row in rows),
        max(row["placed_at"] for row in rows),
        sum(row["details"]["items"] for row in rows),
    )


def race(database, loaders, before, rows, target="orders"):
    """Seconds and bytes of WAL by loader, for loading ``rows`` into a table that holds ``before``."""
    expected, wal = totals(rows), {}

    def prepare(name):
        database.execute(TABLES)
        if before:
            (upsert if name in UPSERTS and name != DLT else loaders[name])(before)
        # In this order, or the load would be charged for clearing away the old statistics.
        for statement in ("ANALYZE", "VACUUM", "CHECKPOINT"):
            database.execute(statement)
        [wal[name]] = database.execute("SELECT pg_current_wal_insert_lsn()").fetchone()

    def verify(name):
        [wal[name]] = database.execute("SELECT pg_current_wal_insert_lsn() - %s", [wal[name]]).fetchone()
        assert (
            database.execute(TOTALS.format("peer.orders" if name == DLT else target)).fetchone() == expected
        )

    contenders = {name: partial(load, rows) for name, load in loaders.items()}
    return interleaved(contenders, ROUNDS, prepare, verify), wal


def upserts(database, rows):
    """Yield each target that is missed."""
    changed = [{**row, "quantity": 99} if row["id"] % 10 == 0 else row for row in rows]
    quick = {OURS: upsert, COPY: peers.bare_copy, "bare binary COPY": peers.binary_copy, RECIPE: peers.recipe}
    races = {
        FIRST: race(database, quick | UPSERTS, [], rows),
        ADDED: race(database, quick, [order(-1)], rows),
        RERUN: race(database, UPSERTS, rows, rows),
        CHANGED: race(database, UPSERTS, rows, changed),
    }
    lines = [
        (case, name, f"{took:.2f}", f"{wal[name] / 2**20:.2f}", f"{took / seconds[OURS]:.2f}x")
        for case, (seconds, wal) in races.items()
        for name, took in seconds.items()
    ]
    table((f"{ROWS:,} dicts", "by", "seconds", "WAL MiB", "our speed against it"), lines)
    for (case, name), least in LEAST_SPEEDUP.items():
        if races[case][0][name] / races[case][0][OURS] < least:
            yield f"{case} at {least}x the {name}"
    if races[RERUN][1][OURS] / races[FIRST][1][OURS] >= MOST_RERUN_WAL:
        yield "a rerun's WAL"


def swaps(database, rows):
    seconds, wal = race(database, SWAPS, rows, rows, "daily")
    base = seconds["DELETE and bare COPY"]
    lines = [
        (n, f"{took:.2f}", f"{wal[n] / 2**20:.2f}", f"{base / took:.2f}x") for n, took in seconds.items()
    ]
    table((f"replacing {ROWS:,} rows", "seconds", "WAL MiB", "speed"), lines)


def scaling(database):
    """From a generator, through staging. Yield each target that is missed."""

    def prepare(_):
        database.execute(TABLES)
        upsert([order(-1)])

    sizes = {size: partial(lambda size: upsert(map(order, range(size))), size) for size in (ROWS, 10 * ROWS)}
    seconds, peaks = interleaved(sizes, ROUNDS, prepare), {}
    for size in (1, *sizes):
        prepare(size)
        peaks[size] = peak_of(__spec__.name, size)
    lines = [(f"{size:,}", f"{seconds[size]:.2f}", f"{peaks[size] - peaks[1]:.0f}") for size in sizes]
    table(("generated rows", "seconds", "peak MiB above a load of one row"), lines)
    if seconds[10 * ROWS] > MOST_SLOWDOWN * seconds[ROWS]:
        yield "time at ten times the rows"
    if peaks[10 * ROWS] - peaks[1] > MOST_ADDED_MIB:
        yield "memory"


def main():
    rows = list(map(order, range(ROWS)))
    with (
        PostgresServer(settings={"timezone": "UTC", "autovacuum": "off"}) as postgres,
        psycopg.connect(postgres.uri(), autocommit=True) as database,
    ):
        os.environ.update(peers.DLT_SETTINGS, AIRFLOW_CONN_WAREHOUSE=postgres.uri())
        missed = list(upserts(database, rows))
        swaps(database, rows)
        missed += scaling(database)
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    if sys.argv[1:]:
        assert upsert(map(order, range(int(sys.argv[1])))).inserted == int(sys.argv[1])
        print(peak_mib())
    else:
        main()
