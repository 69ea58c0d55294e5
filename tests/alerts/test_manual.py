"""The examples and the tables of docs/alerts.md."""

import asyncio
import json
import re

from airflow_resilience.notifications._diagnosis import KINDS
from tests.alerts.test_alerts import failure
from tests.support.docs import ROOT, run_examples

PAGE = (ROOT / "docs" / "alerts.md").read_text()


def test_the_examples(run_dag, webhook, mailbox, faulty_server, add_connection):
    add_connection("shop", faulty_server.url)
    faulty_server.down(401)
    page = run_examples("alerts.md")
    late = {"dag_run": {"dag_id": "report", "dag_run_id": "run"}, "deadline": {"deadline_time": "06:00"}}

    async def as_the_triggerer_does():
        await page["ResilienceNotifier"](**json.loads(json.dumps(page["channels"])), context=late)

    run = run_dag(page["dag"])
    page["by_mail"](failure(MemoryError()))
    asyncio.run(as_the_triggerer_does())

    posted, deadline = (request.json for request in webhook.requests)
    shown = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
    assert posted["error"]["message"].startswith(shown["error"]["message"].removesuffix("..."))
    varying = {"error": posted["error"], "run_id": run.run_id, "url": posted["url"], "text": posted["text"]}
    assert posted == shown | varying
    assert deadline["error"]["code"] == "run_late"
    assert [letter["Subject"] for letter in mailbox] == [
        "There was no capacity: orders.load",
        "The run is late: report",
    ]


def test_every_kind_is_listed():
    table = PAGE.partition("## Kinds")[2].partition("\n## ")[0]

    assert re.findall(r"^\| `(\w+)`", table, re.MULTILINE)[1:] == list(KINDS)
