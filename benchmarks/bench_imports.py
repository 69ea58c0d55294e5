"""What our imports add to a DAG file's parse, beside what the stock providers' cost."""

import compileall
import importlib
import multiprocessing
import statistics
import time
from pathlib import Path

from benchmarks.measure import table

ROUNDS = 7
STOCK = ["airflow.providers.http.operators.http", "airflow.providers.common.sql.operators.sql"]
OPERATORS = ["operators.http", "operators.postgres"]
EVERYTHING = [
    *OPERATORS,
    "sources",
    "sensors.http",
    "sensors.postgres",
    "notifications",
    "pagination",
    "checks",
    "auth",
]


def seconds_to_import(names):
    start = time.perf_counter()
    for name in names:
        importlib.import_module(name)
    return time.perf_counter() - start


def parse(ours):
    return seconds_to_import(STOCK), seconds_to_import(f"airflow_resilience.{name}" for name in ours)


def main():
    # As pip does, and did for the stock providers. A checkout may have no bytecode.
    compileall.compile_dir(Path(__file__).parents[1] / "airflow_resilience", quiet=1)
    # As in the DAG processor: Airflow is loaded, and each file is parsed in a fork.
    seconds_to_import(["airflow.sdk.definitions.dag", "airflow.dag_processing.processor"])
    cases = {"the three operators": OPERATORS, "with sources, sensors and the notifier": EVERYTHING}
    samples = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name, ours in cases.items():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                samples[name].append(pool.apply(parse, (ours,)))
    rows = []
    for name, pairs in samples.items():
        stock, ours = (statistics.median(column) for column in zip(*pairs, strict=True))
        rows.append([name, f"{stock * 1000:.0f} ms", f"{ours * 1000:.0f} ms", f"{ours / stock:.2f}x"])
    table(["importing", "stock HTTP and SQL operators", "ours add", "ratio"], rows)


if __name__ == "__main__":
    main()
