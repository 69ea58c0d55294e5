import asyncio
import subprocess
import sys

import pytest
import requests

from airflow_resilience.testing import FaultyServer, Hang, Raw, Refuse, Reply, Reset


def test_a_script_runs_in_order_and_repeats_its_last_step(api):
    api.on("orders", 503, Reply(429, "slow", headers={"Retry-After": 2}), {"id": 1})
    with requests.Session() as session:
        answers = [session.get(f"{api.url}/orders?page={n}") for n in range(4)]
    assert [answer.status_code for answer in answers] == [503, 429, 200, 200]
    assert (answers[1].text, answers[1].headers["retry-after"], answers[3].json()) == ("slow", "2", {"id": 1})
    assert [(seen.query["page"], seen.connection) for seen in api.requests] == [(str(n), 1) for n in range(4)]


def test_functions_answer_globs_and_other_paths_are_missing(api):
    async def echo(request):
        return [request.path, request.json, request.headers["x-a"]]

    api.on("/stores/*", echo)
    answer = requests.post(f"{api.url}/stores/7", data=iter([b"[1,", b"2]"]), headers={"X-A": "b"})
    assert answer.json() == ["/stores/7", [1, 2], "b"]
    assert requests.get(f"{api.url}/nothing").status_code == 404
    assert len(api.received("stores/*")) == 1


@pytest.mark.parametrize(
    ("fault", "seen_as"),
    [
        (Reset(), requests.ConnectionError),
        (Raw(b"nonsense\r\n"), requests.ConnectionError),
        (Hang(), requests.ReadTimeout),
        (Reply(body="whole", cut=2), requests.exceptions.ChunkedEncodingError),
        (Reply(body="whole", cut=2, chunked=True), requests.exceptions.ChunkedEncodingError),
    ],
)
def test_faults_reach_the_client(api, fault, seen_as):
    api.on("/", fault)
    with pytest.raises(seen_as):
        requests.get(api.url, timeout=0.1 if fault == Hang() else 30)


def test_slow_and_chunked_replies_arrive_whole(api):
    api.on("/", Reply(body="whole", drip=0.001, drip_headers=0.001, delay=0.001, chunked=True))
    assert requests.get(api.url).text == "whole"


def test_an_outage_leaves_scripts_where_they_were(api):
    api.on("/", 201, 202)
    api.down()
    assert requests.get(api.url).status_code == 503
    api.down(Refuse())
    with pytest.raises(requests.ConnectionError, match="refused"):
        requests.get(api.url)
    api.up()
    assert requests.get(api.url).status_code == 201
    assert len(api.requests) == 2


def test_a_broken_step_fails_the_test():
    with pytest.raises(ZeroDivisionError), FaultyServer() as server:
        server.on("/", lambda request: 1 / 0)
        assert requests.get(server.url).status_code == 500


def test_hundreds_of_requests_can_wait_at_once(api):
    clients, everyone = 400, asyncio.Event()

    async def wait_for_all(request):
        if len(api.requests) == clients:
            everyone.set()
        await everyone.wait()
        return 204

    async def ask():
        reader, writer = await asyncio.open_connection("127.0.0.1", api.port)
        writer.write(b"GET / HTTP/1.1\r\n\r\n")
        status = await reader.readline()
        writer.close()
        return status

    async def ask_all():
        return await asyncio.gather(*(ask() for _ in range(clients)))

    api.on("/", wait_for_all)
    assert asyncio.run(ask_all()) == [b"HTTP/1.1 204 No Content\r\n"] * clients


def test_the_package_imports_without_pytest():
    program = "import sys; sys.modules['pytest'] = None; import airflow_resilience.testing"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
