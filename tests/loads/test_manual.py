"""The examples of docs/loads.md."""

from decimal import Decimal

from airflow_resilience.result import LoadResult
from tests.support.docs import run_examples


def test_loads_page(db):
    page = run_examples("loads.md")

    assert [page[name] for name in ("first", "again", "swapped", "sifted")] == [
        LoadResult(read=2, inserted=2),
        LoadResult(read=2, updated=1, unchanged=1),
        LoadResult(read=1, inserted=1),
        LoadResult(read=2, inserted=1, rejected=1),
    ]
    assert db.rows("SELECT id, city, amount, seen_at IS NOT NULL FROM orders ORDER BY id") == [
        (1, None, Decimal("9.90"), False),
        (2, None, 6, True),
        (3, "Belém", 7, False),
    ]
    assert db.rows("SELECT store, amount FROM sales") == [("Recife", 10)]
    assert db.rows("SELECT row_number, column_name FROM rejects") == [(2, "amount")]
