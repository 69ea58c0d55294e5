"""What the stock hooks promise, asked of them and of ours alike; then where ours differ on purpose."""

import asyncio
import base64
import inspect
import json
import socket
from decimal import Decimal

import aiohttp
import pytest
import requests
import tenacity
from airflow.providers.http.exceptions import HttpErrorException, HttpMethodException
from airflow.providers.http.hooks.http import HttpAsyncHook, HttpHook
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from airflow_resilience._airflow.compat import AirflowException, AirflowNotFoundException, Connection
from airflow_resilience.hooks.http import ResilientHttpAsyncHook, ResilientHttpHook
from airflow_resilience.testing import Hang, Refuse, Reply
from tests.http.conftest import Caller

pytestmark = pytest.mark.filterwarnings("ignore:.*(BasicAuth|'auth' parameter).* deprecated")

ANN = "Basic " + base64.b64encode(b"ann:open sesame").decode()
ON = Reply(302, headers={"Location": "/y"})


def hooks(*kinds):
    return pytest.fixture(params=kinds, ids=lambda kind: kind.__name__)


@hooks(HttpHook, ResilientHttpHook, HttpAsyncHook, ResilientHttpAsyncHook)
def call(request, clock):
    return Caller(request.param)


@hooks(HttpHook, ResilientHttpHook)
def sync(request, clock):
    return request.param


@hooks(HttpAsyncHook, ResilientHttpAsyncHook)
def async_(request, clock):
    return request.param


@pytest.fixture
def api(api):
    api.on("*", 200)
    return api


@pytest.fixture
def connect(api, add_connection):
    return lambda **fields: add_connection("api", **{"conn_type": "http", "host": api.url, **fields})


@pytest.fixture
def proxy_variable(other_server, monkeypatch):
    """The environment names a proxy, which answers 202."""
    monkeypatch.setenv("http_proxy", other_server.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    other_server.down(202)


def stock_may_lack(kind, name):
    if not hasattr(kind, name):
        pytest.skip(f"This version of the HTTP provider has no {name}.")


class TestAllFour:
    @pytest.mark.parametrize(
        ("base", "endpoint", "target"),
        [
            ("", None, "/"),
            ("", "/a", "/a"),
            ("/v1", "a", "/v1/a"),
            ("/v1/", "a?b=1", "/v1/a?b=1"),
            ("", "ação b", "/a%C3%A7%C3%A3o%20b"),
        ],
    )
    def test_the_endpoint_joins_the_host(self, call, api, connect, base, endpoint, target):
        connect(host=api.url + base)
        call(endpoint=endpoint)
        assert api.requests[0].target == target

    @pytest.mark.parametrize("schema", [None, "http"])
    def test_a_connection_in_fields(self, call, api, connect, schema):
        connect(host="127.0.0.1", port=api.port, schema=schema)
        assert call().url == f"{api.url}/x"

    def test_a_connection_without_a_host_leaves_it_to_the_endpoint(self, call, api, connect):
        connect(host=None, login="ann", password="open sesame")
        call(endpoint=f"127.0.0.1:{api.port}/x")
        assert api.requests[0].headers["Authorization"] == ANN

    @pytest.mark.parametrize(
        ("method", "target", "body"),
        [
            ("get", "/x?a=1&a=2&b=c+d", b""),
            ("HEAD", "/x", b""),
            *((method, "/x", b"a=1&a=2&b=c+d") for method in ("POST", "PUT", "PATCH")),
        ],
    )
    def test_data_is_the_query_of_a_get_and_otherwise_a_form(self, call, api, method, target, body):
        call(method, data=[("a", "1"), ("a", "2"), ("b", "c d")])
        assert [(seen.method, seen.target, seen.body) for seen in api.requests] == [
            (method.upper(), target, body)
        ]

    def test_json_and_text_bodies(self, call, api):
        call("POST", json={"a": "é"})
        call("POST", json=[], headers={"content-type": "application/vnd.api+json"})
        call("POST", data='{"a": "é"}', headers={"Content-Type": "application/json"})
        assert [(seen.headers["Content-Type"], seen.json) for seen in api.requests] == [
            ("application/json", {"a": "é"}),
            ("application/vnd.api+json", []),
            ("application/json", {"a": "é"}),
        ]

    def test_extras_are_headers_unless_they_are_options_and_the_caller_wins(self, call, api, connect):
        connect(extra={"X-A": "extra", "X-B": "extra", "timeout": 30, "allow_redirects": True})
        call(headers={"X-B": "caller"})
        sent = api.requests[0].headers
        assert [sent.get(name) for name in ("X-A", "X-B", "timeout")] == ["extra", "caller", None]

    @pytest.mark.parametrize("status", [400, 404, 500])
    def test_a_bad_status_is_an_airflow_exception_that_starts_with_it(self, call, api, status):
        api.on("x", status)
        with pytest.raises(HttpErrorException if call.is_async else AirflowException, match=f"^{status}:"):
            call(**{"retry_limit": 1} if call.is_async else {})

    def test_no_answer_is_the_drivers_error(self, call, api):
        api.down(Refuse())
        with pytest.raises(aiohttp.ClientConnectorError if call.is_async else requests.ConnectionError):
            call()

    def test_a_timeout_from_the_connection(self, call, api, connect):
        connect(extra={"timeout": 0.05})
        api.on("x", Hang())
        with pytest.raises(asyncio.TimeoutError if call.is_async else requests.Timeout):
            call("POST")

    def test_redirects_are_followed_unless_forbidden(self, call, api, connect):
        api.on("x", ON)
        connect(extra={"allow_redirects": False})
        assert call().status == 302
        followed = call(options={"allow_redirects": True})
        assert (followed.url, followed.redirects) == (f"{api.url}/y", 1)

    def test_endless_redirects(self, call, api):
        api.on("*", ON)
        with pytest.raises((aiohttp.TooManyRedirects, HttpErrorException, requests.TooManyRedirects)):
            call(options={"max_redirects": 3})

    def test_a_304_is_an_answer(self, call, api):
        api.on("x", 304)
        assert call().status == 304

    def test_a_proxy(self, call, api, other_server):
        other_server.down(Reply(body="from the proxy"))
        proxy = other_server.url if call.is_async else {"http": other_server.url}
        assert call(options={"proxy": proxy}).body == b"from the proxy"
        assert (other_server.requests[0].target, api.requests) == (f"{api.url}/x", [])

    @pytest.mark.filterwarnings("ignore:Unverified HTTPS", "ignore:verify_ssl is deprecated")
    def test_verification_can_be_turned_off(self, call, tls_api, add_connection):
        add_connection("api", conn_type="http", host=tls_api.url, extra={"verify": False})
        tls_api.on("x", 200)
        assert call().status == 200

    def test_a_missing_connection(self, call):
        with pytest.raises(AirflowNotFoundException):
            call(conn_id="nowhere")

    def test_the_method_may_change_between_calls(self, call, api):
        hook = call.hook()
        call.run(hook)
        hook.method = "PUT"
        call.run(hook)
        assert [seen.method for seen in api.requests] == ["GET", "PUT"]


@pytest.mark.parametrize(
    ("stock", "ours"), [(HttpHook, ResilientHttpHook), (HttpAsyncHook, ResilientHttpAsyncHook)]
)
def test_ours_take_the_stock_arguments_in_their_order_with_their_defaults(stock, ours):
    for name, function in inspect.getmembers(stock, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            theirs = list(inspect.signature(function).parameters)
            assert list(inspect.signature(getattr(ours, name)).parameters)[: len(theirs)] == theirs
    plain = {name: value for name, value in vars(stock()).items() if isinstance(value, str | int | float)}
    assert plain["method"] == "POST" and plain.items() <= vars(ours()).items()


class TestSync:
    def test_the_response_is_that_of_requests(self, sync, api):
        api.on("x", Reply(201, json={"a": "é"}, headers={"Set-Cookie": "s=1", "Link": '</n>; rel="next"'}))
        response = sync("POST", "api").run("x", data="body")
        assert (response.json(), response.reason, response.cookies["s"]) == ({"a": "é"}, "Created", "1")
        assert (response.links["next"]["url"], response.request.body) == ("/n", "body")
        assert b"".join(response.iter_content(2)) == response.content

    def test_further_arguments_go_to_the_request(self, sync, api):
        seen = []
        sync("POST", "api").run(
            "x",
            params={"a": "1"},
            files={"f": ("f.txt", b"content")},
            cookies={"c": "2"},
            auth=("ann", "open sesame"),
            hooks={"response": lambda response, **_: seen.append(response.status_code)},
        )
        [sent] = api.requests
        assert (sent.query, sent.headers["Cookie"], sent.headers["Authorization"]) == ({"a": "1"}, "c=2", ANN)
        assert (b"content" in sent.body, seen) == (True, [200])

    def test_a_call_leaves_nothing_for_the_next_but_a_redirect_does(self, sync, api):
        api.on("x", Reply(302, headers={"Location": "/y", "Set-Cookie": "s=1"}))
        hook = sync("GET", "api")
        hook.run("x", headers={"X-A": "1"})
        hook.run("z")
        sent = [(seen.headers.get("Cookie"), seen.headers.get("X-A")) for seen in api.requests]
        assert sent == [(None, "1"), ("s=1", "1"), (None, None)]

    def test_a_hook_follows_its_conn_id(self, sync, api, other_server, add_connection):
        other_server.on("x", 202)
        hook = sync("GET", "api")
        hook.run("x")
        hook.http_conn_id = add_connection("other", other_server.url)
        assert hook.run("x").status_code == 202

    def test_an_auth_type_that_needs_a_challenge(self, sync, api, connect):
        connect(login="ann", password="open sesame")
        api.on("x", Reply(401, headers={"WWW-Authenticate": 'Digest realm="r", nonce="n"'}), 200)
        assert sync("GET", "api", requests.auth.HTTPDigestAuth).run("x").status_code == 200
        assert api.requests[1].headers["Authorization"].startswith('Digest username="ann"')

    def test_netrc_and_the_proxy_variables_count_unless_distrusted(
        self, sync, api, other_server, proxy_variable, monkeypatch, tmp_path
    ):
        (tmp_path / "netrc").write_text("machine 127.0.0.1 login ann password sesame")
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        hook = sync("GET", "api")
        assert hook.run("x").status_code == 202
        assert hook.run("x", extra_options={"trust_env": False}).status_code == 200
        sent = [seen.headers.get("Authorization") for seen in other_server.requests + api.requests]
        assert sent == ["Basic " + base64.b64encode(b"ann:sesame").decode(), None]

    def test_check_response_may_be_off_in_the_connection_and_called_later(self, sync, api, connect):
        connect(extra={"check_response": False})
        api.on("x", Reply(404, "why"))
        hook = sync("GET", "api")
        response = hook.run("x")
        assert response.text == "why"
        with pytest.raises(AirflowException, match=r"^404:Not Found"):
            hook.check_response(response)

    def test_stream_may_be_on_in_the_connection(self, sync, api, connect):
        connect(extra={"stream": True})
        api.on("x", Reply(body="content"))
        assert sync("GET", "api").run("x").raw.read() == b"content"

    def test_get_conn_and_run_and_check(self, sync, tls_api, ca_file, add_connection):
        extra = {"X-A": "1", "verify": "overridden.pem"}
        add_connection("api", host=tls_api.url, login="ann", password="open sesame", extra=extra)
        tls_api.on("x", 200, 404)
        hook = sync("GET", "api")
        session = hook.get_conn({"X-B": "2"})
        session.verify = ca_file
        prepared = session.prepare_request(requests.Request("GET", hook.url_from_endpoint("x")))
        assert hook.run_and_check(session, prepared, {}).status_code == 200
        with pytest.raises(AirflowException, match=r"^404:"):
            hook.run_and_check(session, prepared, {})
        sent = tls_api.requests[0].headers
        assert (sent["X-A"], sent["X-B"], sent["Authorization"]) == ("1", "2", ANN)

    def test_advanced_retry_makes_its_own_attempts_and_no_more(self, sync, api):
        api.on("x", 503)
        with pytest.raises(tenacity.RetryError):
            sync("GET", "api").run_with_advanced_retry({"stop": tenacity.stop_after_attempt(4)}, "x")
        assert len(api.requests) == 4

    def test_so_does_an_adapter(self, sync, api):
        api.on("x", 503)
        adapter = HTTPAdapter(max_retries=Retry(total=1, status_forcelist=[503]))
        with pytest.raises(requests.exceptions.RetryError):
            sync("GET", "api", adapter=adapter).run("x")
        assert len(api.requests) == 2

    @pytest.mark.parametrize("enabled", [True, False])
    def test_tcp_keep_alive(self, sync, api, enabled):
        api.on("x", Reply(body="unread"))
        hook = sync("GET", "api", tcp_keep_alive=enabled)
        with hook.run("x", extra_options={"stream": True}) as response:
            option = response.raw.connection.sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert bool(option) is enabled

    def test_test_connection(self, sync, api):
        api.on("/", 200, 401)
        assert sync("GET", "api").test_connection() == (True, "Connection successfully tested")
        passed, why = sync("GET", "api").test_connection()
        assert (passed, why[:16]) == (False, "401:Unauthorized")

    def test_a_subclass_is_asked_what_it_overrides(self, sync, api, connect):
        class Shop(sync):
            default_host = api.url
            default_headers = {"X-Default": "1"}  # noqa: RUF012

            def get_conn(self, headers=None, extra_options=None):
                session = super().get_conn(headers, extra_options)
                session.headers["X-Call"] = str(len(api.requests))
                return session

            def url_from_endpoint(self, endpoint):
                return super().url_from_endpoint(f"v2/{endpoint}")

            def check_response(self, response):
                if response.status_code != 404:
                    super().check_response(response)

        connect(host=None)
        api.on("v2/x", 404, 400)
        hook = Shop("GET", "api")
        assert hook.run("x").status_code == 404
        with pytest.raises(AirflowException, match=r"^400:"):
            hook.run("x")
        sent = [(seen.headers["X-Default"], seen.headers["X-Call"]) for seen in api.requests]
        assert sent == [("1", "0"), ("1", "1")]


class TestAsync:
    def test_retry_limit_and_retry_delay(self, async_, api, clock):
        api.on("x", 503)
        with pytest.raises(HttpErrorException, match=r"^503:"):
            Caller(async_)(retry_limit=4, retry_delay=0.01)
        assert len(api.requests) == 4
        assert clock.sleeps == ([0.01] * 3 if async_ is ResilientHttpAsyncHook else [])
        with pytest.raises(ValueError, match="Retry limit"):
            async_(retry_limit=0)

    def test_an_unknown_method(self, async_, api):
        with pytest.raises(HttpMethodException):
            Caller(async_)("BREW")

    def test_the_callers_session_lends_its_headers_cookies_and_encoder(self, async_, api):
        async def twice():
            async with aiohttp.ClientSession(
                headers={"X-A": "1"},
                cookie_jar=aiohttp.CookieJar(unsafe=True),
                json_serialize=lambda value: json.dumps(value, default=str),
            ) as session:
                hook = async_("POST", "api")
                await hook.run(session, "x", json={})
                response = await hook.run(session, "x", json={"amount": Decimal("1.50")})
                return await response.json(), await response.text()

        api.on("x", Reply(json=[1], headers={"Set-Cookie": "s=1"}))
        assert asyncio.run(twice()) == ([1], "[1]")
        last = api.requests[1]
        assert (last.headers["X-A"], last.headers["Cookie"], last.json) == ("1", "s=1", {"amount": "1.50"})

    def test_a_session_of_the_hook(self, async_, api, connect):
        async def use():
            async with async_("POST", "api").session("PUT") as session:
                assert (session.base_url, session.headers) == (api.url, {"X-A": "1"})
                assert (session.http_conn_id, session.retry_limit) == ("api", 3)
                await session.run("x", json=[1])
                await session.run("x")

        stock_may_lack(async_, "session")
        connect(extra={"X-A": "1"})
        api.on("x", 200, 404)
        with pytest.raises(aiohttp.ClientResponseError) as raised:
            asyncio.run(use())
        assert (raised.value.status, api.requests[0].method, api.requests[0].json) == (404, "PUT", [1])

    def test_a_base_url_without_a_connection(self, async_, api):
        hook = async_("GET", "")
        hook.base_url = api.url
        assert Caller(async_).run(hook).status == 200


@pytest.mark.parametrize("kind", [ResilientHttpHook, ResilientHttpAsyncHook])
class TestOursOnEveryVersion:
    """Recent stock hooks do these too."""

    def test_a_subclass_may_find_its_connection_elsewhere(self, kind, api):
        class Own(kind):
            @classmethod
            def get_connection(cls, conn_id):
                return Connection(conn_id=conn_id, conn_type="http", host=api.url)

            @classmethod
            async def aget_connection(cls, conn_id):
                return cls.get_connection(conn_id)

        caller = Caller(kind)
        assert caller.run(Own("GET", "nowhere")).status == 200

    def test_a_post_goes_to_the_next_server_of_an_srv_name(self, kind, api, other_server, connect, clock):
        servers = [("127.0.0.1", other_server.port), ("127.0.0.1", api.port)]

        class Resolved(kind):
            def _resolve_srv_targets(self, host):
                return servers

            async def _resolve_srv_targets_async(self, host):
                return servers

        stock_may_lack(HttpHook, "_resolve_srv_targets")
        connect(
            host="127.0.0.1",
            port=other_server.port,
            login="ann",
            password="open sesame",
            extra={"srv_lookup": True},
        )
        other_server.down(Refuse())
        Caller(kind).run(Resolved("POST", "api"), json=[1])
        assert [(seen.json, seen.headers["Authorization"]) for seen in api.requests] == [([1], ANN)]
        assert clock.sleeps == []


class TestDifferences:
    """Each is a row of the table in docs/hooks.md. The retry table has tests of its own."""

    @staticmethod
    def is_ours(kind):
        return kind in (ResilientHttpHook, ResilientHttpAsyncHook)

    def test_the_connection_is_read_once_until_close(self, sync, api, other_server, connect):
        other_server.on("x", 202)
        hook = sync("GET", "api")
        hook.run("x")
        connect(host=other_server.url)
        if self.is_ours(sync):
            assert hook.run("x").status_code == 200
            hook.close()
        assert hook.run("x").status_code == 202

    def test_an_option_does_not_outlive_its_call(self, api):
        api.on("x", 404)
        hook = ResilientHttpHook("GET", "api")
        hook.run("x", extra_options={"check_response": False})
        with pytest.raises(AirflowException, match=r"^404:"):
            hook.run("x")

    def test_an_absolute_endpoint_stands_alone(self, call, api):
        call(endpoint=f"{api.url}/x")
        assert api.requests[0].path == ("/x" if self.is_ours(call.kind) else f"/{api.url}/x")

    @pytest.mark.parametrize(("method", "status"), [("POST", 301), ("PUT", 302)])
    def test_a_redirect_does_not_drop_a_write(self, sync, api, method, status):
        api.on("x", Reply(status, headers={"Location": "/y"}))
        if self.is_ours(sync):
            with pytest.raises(Exception, match=f"^{status}:"):
                sync(method, "api").run("x", json=[1])
        else:
            assert sync(method, "api").run("x", json=[1]).ok
        followed = [(seen.method, seen.body) for seen in api.received("y")]
        assert followed == ([] if self.is_ours(sync) else [("GET", b"")])

    def test_a_secret_header_stops_at_the_origin(self, call, api, other_server):
        api.on("x", Reply(302, headers={"Location": f"{other_server.url}/y"}))
        other_server.on("y", 200)
        call(headers={"X-Api-Key": "mine"})
        assert ("X-Api-Key" in other_server.requests[0].headers) is not self.is_ours(call.kind)

    def test_netrc_does_not_replace_a_header(self, sync, api, monkeypatch, tmp_path):
        (tmp_path / "netrc").write_text("machine 127.0.0.1 login ann password sesame")
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        sync("GET", "api").run("x", headers={"Authorization": "Bearer mine"})
        assert (api.requests[0].headers["Authorization"] == "Bearer mine") is self.is_ours(sync)

    def test_the_async_hook_does_not_repeat_a_post(self, async_, api):
        api.on("x", 503)
        with pytest.raises(HttpErrorException):
            Caller(async_)("POST", retry_delay=0)
        assert len(api.requests) == (1 if self.is_ours(async_) else 3)

    def test_the_async_hook_heeds_the_proxy_variables_unless_given_a_session(
        self, async_, api, proxy_variable
    ):
        async def over_a_session():
            async with aiohttp.ClientSession() as session:
                return (await async_("GET", "api").run(session, "x")).status

        assert asyncio.run(over_a_session()) == 200
        assert Caller(async_)().status == (202 if self.is_ours(async_) else 200)
