import gzip
import pickle
import socket
import ssl
import zlib

import pytest
from airflow.providers.common.compat.sdk import AirflowException

from airflow_resilience._airflow.failing import final
from airflow_resilience.errors import (
    CircuitOpenError,
    ConfigError,
    OutcomeUnknownError,
    ParseError,
    RateLimitedError,
    UpstreamError,
)
from airflow_resilience.testing import Hang, Raw, Refuse, Reply, Reset

ZIPPED = gzip.compress(b"0123456789" * 1000)
DEFLATED = zlib.compress(b"0123456789" * 1000)
GZIP = {"Content-Encoding": "gzip"}
MAY_HAVE_ARRIVED = {
    "reset": Reset(),
    "closed": Raw(),
    "not http": Raw(b"SSH-2.0\r\n\r\n"),
    "cut headers": Raw(b"HTTP/1.1 200 OK\r\nContent-Type: text/csv\r\nContent-Le"),
    "cut body": Reply(body="0123456789", cut=4),
    "cut chunks": Reply(body="0123456789", cut=4, chunked=True),
    "cut gzip": Raw(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + ZIPPED[:-12]),
    "cut deflate": Raw(b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\n" + DEFLATED[:-12]),
    **{str(status): Reply(status) for status in (500, 502, 503, 504, 599)},
}
faults = pytest.mark.parametrize("fault", MAY_HAVE_ARRIVED.values(), ids=MAY_HAVE_ARRIVED)


@faults
def test_a_transient_fault_is_retried_with_backoff_and_counted(call, api, clock, fault):
    api.on("x", fault, fault, {"id": 1}, fault)
    assert call().json == {"id": 1}
    assert (clock.sleeps, len(api.requests), clock.circuit().failures) == ([1, 2], 3, 0)
    with pytest.raises(UpstreamError) as raised:
        call()
    assert (raised.value.retryable, len(api.requests), clock.circuit().failures) == (True, 6, 3)


@faults
def test_a_post_that_may_have_arrived_is_not_repeated(call, api, clock, fault):
    api.on("x", fault, 200)
    with pytest.raises(OutcomeUnknownError, match="may have taken effect") as raised:
        call("POST", json={"amount": 5})
    assert (raised.value.retryable, len(api.requests), clock.circuit().failures) == (False, 1, 1)


@pytest.mark.parametrize("method", ["PATCH", "POST", "PUT", "DELETE", "HEAD", "OPTIONS"])
def test_only_methods_that_are_idempotent_are_repeated_unasked(call, api, method):
    api.on("x", 503, 204)
    if method in ("PATCH", "POST"):
        with pytest.raises(OutcomeUnknownError):
            call(method)
    else:
        assert call(method).status == 204


@pytest.mark.parametrize(
    "permission", [{"idempotent": True}, {"idempotency_key": "run 1"}, {"headers": {"idempotency-key": "k"}}]
)
def test_a_post_is_repeated_where_that_is_safe(call, api, permission):
    api.on("x", Reset(), 503, 201)
    assert call("POST", json={"amount": 5}, **permission).status == 201
    assert [request.json for request in api.requests] == [{"amount": 5}] * 3


@pytest.mark.parametrize(("status", "failures"), [(408, 3), (429, 0)])
def test_a_post_that_was_turned_away_is_repeated(call, api, clock, status, failures):
    api.on("x", status)
    with pytest.raises(UpstreamError) as raised:
        call("POST")
    assert (raised.value.retryable, len(api.requests), clock.circuit().failures) == (True, 3, failures)


def test_a_post_that_never_connected_is_repeated(call, api, clock):
    api.down(Refuse())
    with pytest.raises(UpstreamError, match="ConnectionRefusedError") as raised:
        call("POST")
    assert (raised.value.retryable, clock.sleeps, clock.circuit().failures) == (True, [1, 2], 3)


def test_a_post_whose_handshake_hangs_is_repeated(call, add_connection, clock):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        add_connection("api", conn_type="http", host=f"https://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(UpstreamError, match="connect_timeout") as raised:
            call("POST", policy={"connect_timeout": 0.05})
    assert (raised.value.retryable, clock.sleeps) == (True, [1, 2])


@pytest.mark.parametrize("status", [400, 401, 403, 404, 409, 410, 422])
def test_a_refusal_is_final_and_ends_a_run_of_failures(call, api, clock, status):
    api.on("x", 503, Reply(status, "no such order"))
    with pytest.raises(UpstreamError, match=f"^{status}:.*no such order") as raised:
        call(endpoint="x?page=2")
    error = raised.value
    assert (error.retryable, error.http_status, error.source, error.status_code) == (
        False,
        status,
        "api",
        502,
    )
    assert (error.url, len(api.requests), clock.circuit().failures) == (f"{api.url}/x?page=2", 2, 0)


def test_a_refusal_with_a_cut_body_is_still_final(call, api):
    api.on("x", Reply(400, "0123456789", cut=3))
    with pytest.raises(UpstreamError, match=r"^400:"):
        call()
    assert len(api.requests) == 1


def test_retry_statuses_are_treated_as_a_5xx(call, api):
    api.on("x", 202, 409, 200, 409)
    policy = {"retry_statuses": [202, 409]}
    assert call(policy=policy).status == 200
    with pytest.raises(OutcomeUnknownError):
        call("POST", policy=policy)


@pytest.mark.parametrize(
    ("status", "headers", "wait"),
    [
        (429, {"Retry-After": "7"}, 7),
        (429, {"Retry-After": "0.25"}, 0.25),
        (429, {"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT", "Date": "Sun, 06 Nov 1994 08:49:07 GMT"}, 30),
        (429, {"X-RateLimit-Reset": "12"}, 12),
        (429, {"X-RateLimit-Reset": "1800000045", "Date": "Fri, 15 Jan 2027 08:00:00 GMT"}, 45),
        (429, {"Retry-After": "soon"}, 1),
        (403, {"Retry-After": "9"}, 9),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "11"}, 11),
    ],
)
def test_a_throttled_call_waits_as_told_and_is_not_counted(call, api, clock, status, headers, wait):
    api.on("x", Reply(status, headers=headers), 200)
    assert call(policy={"failure_threshold": 1}).status == 200
    assert (clock.sleeps, clock.circuit().history) == ([wait], ())


def test_a_403_with_quota_left_is_a_refusal(call, api):
    api.on("x", Reply(403, headers={"X-RateLimit-Remaining": 41, "X-RateLimit-Reset": 11}))
    with pytest.raises(UpstreamError) as raised:
        call()
    assert not raised.value.retryable


def test_a_503_is_waited_out_as_told(call, api, clock):
    api.on("x", Reply(503, headers={"Retry-After": 20}), 200)
    call()
    assert clock.sleeps == [20]


def test_a_wait_beyond_max_sleep_fails_at_once_and_holds_other_callers(call, api, clock):
    api.on("x", Reply(429, headers={"Retry-After": 600}), 200)
    for _ in range(2):
        with pytest.raises(RateLimitedError) as raised:
            call()
        assert (raised.value.retry_after, raised.value.status_code) == (600, 429)
    assert (clock.sleeps, len(api.requests)) == ([], 1)


def test_the_circuit_opens_and_one_probe_closes_it(call, api, clock):
    api.on("x", *[503] * 5, 200)
    for kind in (UpstreamError, CircuitOpenError, CircuitOpenError):
        with pytest.raises(kind):
            call()
    assert len(api.requests) == 5
    clock.now += 60
    assert (call().status, clock.circuit().phase) == (200, "closed")


SLOW = {
    "hang": (Hang(), "read_timeout"),
    "dripping headers": (Reply(headers={"X-Pad": "." * 9000}, drip_headers=0.01), "attempt_timeout"),
    "dripping body": (Reply(body="." * 9000, drip=0.01), "attempt_timeout"),
}


@pytest.mark.parametrize(("fault", "limit"), SLOW.values(), ids=SLOW)
@pytest.mark.parametrize(("method", "retryable"), [("GET", True), ("POST", False)])
def test_a_slow_server_is_left_and_the_limit_named(call, api, clock, fault, limit, method, retryable):
    api.on("x", fault)
    with pytest.raises(UpstreamError, match=limit) as raised:
        call(method, policy={limit: 0.15 if retryable else 1, "max_attempts": 1})
    assert (raised.value.retryable, clock.circuit().failures) == (retryable, 1)


@pytest.mark.parametrize(("fault", "limit"), SLOW.values(), ids=SLOW)
def test_each_attempt_gets_its_own_time(call, api, clock, fault, limit):
    api.on("x", fault, {"id": 1})
    assert call(policy={limit: 0.3, "max_attempts": 5}).json == {"id": 1}
    assert clock.sleeps[0] == 1


def test_attempt_timeout_holds_over_tls(call, tls_api, ca_file):
    tls_api.on("x", Reply(body="." * 9000, drip=0.01))
    with pytest.raises(UpstreamError, match="attempt_timeout"):
        call(policy={"attempt_timeout": 0.2, "max_attempts": 1}, options={"verify": ca_file})


def test_a_bad_certificate_is_final_and_not_counted(call, tls_api, ca_file, clock):
    tls_api.on("x", 200)
    with pytest.raises(UpstreamError, match="CERTIFICATE_VERIFY_FAILED") as raised:
        call("POST")
    assert type(raised.value).__name__ == "UpstreamError"
    assert (raised.value.retryable, clock.sleeps, clock.circuit().failures) == (False, [], 0)
    assert call(options={"verify": ca_file}).status == 200


def test_a_client_certificate_is_sent(call, server_context, tls_api, authority, ca_file, tmp_path):
    server_context.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(server_context)
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    tls_api.on("x", 200)
    assert call(options={"verify": ca_file, "cert": str(tmp_path / "client.pem")}).status == 200
    with pytest.raises(UpstreamError):
        call(options={"verify": ca_file})


def test_a_missing_ca_file_is_a_config_error(call, tls_api, tmp_path):
    with pytest.raises(ConfigError):
        call("POST", options={"verify": str(tmp_path / "absent.pem")})


@pytest.mark.parametrize(
    ("encoding", "body"),
    [("gzip", ZIPPED), ("gzip", ZIPPED + b"\0padding"), ("deflate", DEFLATED), ("deflate", DEFLATED[2:-4])],
    ids=["gzip", "padded gzip", "deflate", "bare deflate"],
)
def test_a_compressed_body_is_decoded(call, api, encoding, body):
    api.on("x", Reply(body=body, headers={"Content-Encoding": encoding}))
    assert call().body == b"0123456789" * 1000
    assert call("HEAD").body == b""


def test_a_body_that_is_not_what_it_claims_is_final(call, api):
    api.on("x", Reply(body="plain text", headers=GZIP))
    with pytest.raises(ParseError, match="Content-Encoding"):
        call()
    assert len(api.requests) == 1


def test_early_hints_are_not_the_answer(call, api):
    api.on(
        "x",
        Raw(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"),
    )
    assert call().body == b"ok"


@pytest.mark.parametrize(
    ("method", "reply", "requests"),
    [
        ("GET", Reply(404, "why"), 1),
        ("GET", Reply(503, "why"), 3),
        ("POST", Reply(503, "why"), 1),
        ("GET", Reply(429, "why", headers={"Retry-After": 600}), 1),
    ],
)
def test_without_check_response_the_last_answer_is_returned(call, api, method, reply, requests):
    api.on("x", reply)
    answer = call(method, options={"check_response": False})
    assert (answer.status, answer.body, len(api.requests)) == (reply.status, b"why", requests)


def test_without_check_response_no_answer_is_still_an_error(call, api):
    api.on("x", 503, Reset())
    with pytest.raises(UpstreamError):
        call(options={"check_response": False})


@pytest.mark.parametrize("fault", [404, 503, Reset(), Reply(429, headers={"Retry-After": 600})])
def test_errors_pickle_without_their_request(call, api, fault):
    api.on("x", fault)
    with pytest.raises(UpstreamError) as raised:
        call(headers={"X-Mine": "kept-out"})
    for error in (raised.value, final(raised.value)):
        pickled = pickle.dumps(error)
        twin = pickle.loads(pickled)
        assert (type(twin), twin.to_dict(), twin.retryable) == (type(error), error.to_dict(), error.retryable)
        assert b"kept-out" not in pickled


def test_a_status_that_opens_the_circuit_is_still_an_airflow_exception(call, api):
    api.on("x", 503)
    with pytest.raises(AirflowException) as raised:
        call(policy={"failure_threshold": 1})
    assert isinstance(raised.value, CircuitOpenError)


@pytest.mark.parametrize(
    ("connection", "request_"),
    [
        ({"host": "ftp://127.0.0.1"}, {}),
        ({"host": "http://127.0.0.1:port"}, {}),
        ({"extra": {"retries": 3}}, {}),
        ({}, {"headers": {"X-A": "one\r\nX-B: two"}}),
        ({}, {"options": {"timeout": -1}}),
        ({"login": "ann", "password": "пароль"}, {}),
        ({}, {"json": {"when": object()}}),
        ({}, {"json": {"amount": float("nan")}}),
    ],
)
def test_a_request_that_cannot_be_sent_is_a_config_error(call, api, add_connection, connection, request_):
    add_connection("api", **{"conn_type": "http", "host": api.url, **connection})
    with pytest.raises(ConfigError):
        call("POST", **request_)
    assert api.requests == []


def test_a_policy_of_another_type_is_refused(call):
    with pytest.raises(ConfigError, match="policy must be a Policy"):
        call.kind(policy={"max_attempts": 1})


def test_a_missing_connection_is_named(call):
    with pytest.raises(ConfigError, match="'nowhere' is not defined"):
        call(conn_id="nowhere")
