import re
from datetime import datetime, timezone

from airflow_resilience.audit import audit
from tests.support.docs import ROOT, examples, run_examples


def test_each_item_links_to_what_enforces_it():
    rows = re.findall(r"^\| (?!item \|).*", (ROOT / "docs/checklist.md").read_text(), re.MULTILINE)
    assert rows
    for row in rows:
        links = re.findall(r"\]\(([\w.-]+)(?:#([\w-]+))?\)", row)
        assert links, row
        for page, anchor in links:
            headings = re.findall(r"^#+ (.*)", (ROOT / "docs" / page).read_text(), re.MULTILINE)
            assert anchor in ("", *(heading.lower().replace(" ", "-") for heading in headings)), row


def test_its_dag_has_no_finding(dags):
    assert audit(dags.write(*examples("checklist.md"), preamble="")) == []


def test_its_dag_loads_a_day(run_dag, db, faulty_server, add_connection):
    add_connection("shop", faulty_server.url)
    faulty_server.on("/orders", lambda request: [{"id": 7, "placed_at": "2026-01-01T09:00:00Z"}])
    db.execute("CREATE TABLE orders (id int, placed_at timestamptz)")
    run = run_dag(run_examples("checklist.md")["dag"], logical_date=datetime(2026, 1, 2, tzinfo=timezone.utc))
    assert run.states == {"load": "success"}, run.errors
    assert db.rows("SELECT id FROM orders") == [(7,)]
