"""When to poll, what an answer means, and what survives being stored."""

import datetime as dt
import enum
from decimal import Decimal
from zoneinfo import ZoneInfo

import pendulum
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_resilience import errors
from airflow_resilience._core.sensing import codec
from airflow_resilience._core.sensing.http import HttpQuestion
from airflow_resilience._core.sensing.pace import Pace
from airflow_resilience._core.sensing.sighting import FailWhenError, error_from_document, error_to_document
from airflow_resilience.partitions import Interval

PACE = Pace(started_at=1000, deadline=4600, shortest_wait=60, longest_wait=300)


@pytest.mark.parametrize(
    ("now", "error", "chance", "expected"),
    [
        (1000, None, 0, 1060),
        (1000, None, 1, 1078),
        (1400, None, 0, 1500),
        (3000, None, 0, 3300),
        (4500, None, 1, 4600),
        (4600, None, 0, None),
        (1000, errors.RateLimitedError("", retry_after=900), 0, 1900),
        (1000, errors.RateLimitedError("", retry_after=900), 1, 1918),
        (1000, errors.RateLimitedError("", retry_after=1), 0, 1060),
        (1000, errors.RateLimitedError("", retry_after=10**9), 0, 4600),
        (1000, errors.CircuitOpenError("", retry_after=900), 0, 1060),
    ],
)
def test_the_next_poll(now, error, chance, expected):
    assert PACE.next_poll(now, error, lambda: chance) == expected


@pytest.mark.parametrize(("now", "expected"), [(1010, 1060), (2000, 2030), (4590, 4600), (9000, 4600)])
def test_a_restarted_trigger_spreads_its_first_poll_and_keeps_its_deadline(now, expected):
    assert PACE.resumed(now, planned=1060, chance=lambda: 0.5) == expected


def judge(status, body, until=None, fail_when=None, result=None):
    return HttpQuestion("api", "GET", "job", None, None, None, [404], until, fail_when, result).judge(
        status, body
    )


@pytest.mark.parametrize(
    ("status", "body", "until", "met"),
    [
        (200, b"<html>", None, True),
        (202, b"{}", None, False),
        (202, b"working on it", "done", False),
        (202, b'{"done": true}', "done", True),
        (204, b"", "done", False),
        (404, b'{"done": true}', "done", False),
        (200, b'{"rows": []}', "length(rows)", False),
        (200, b'{"rows": [0]}', "length(rows)", True),
        (200, b'{"share": 0.1}', "share == `0.1`", True),
        (200, b"{}", "done", False),
    ],
)
def test_what_a_response_means(status, body, until, met):
    assert judge(status, body, until).met is met


def test_fail_when_is_tried_before_until_and_zero_does_not_trip_it():
    assert judge(200, b'{"done": true, "errors": 0}', "done", "errors").met
    with pytest.raises(FailWhenError, match='"errors":2'):
        judge(200, b'{"done": true, "errors": 2}', "done", "errors")


def test_a_result_that_is_missing_fails_rather_than_push_nothing():
    assert judge(200, b'{"rows": 0}', result="rows").result == 0
    with pytest.raises(errors.ParseError, match="result='url' matches nothing"):
        judge(200, b'{"uri": "x"}', result="url")


def test_what_was_seen_is_short_and_redacted():
    note = judge(200, b'{"access_token": "hunter2", "pad": "%s"}' % (b"x" * 9999), "done").note

    assert note.startswith('{"access_token":***,"pad":"xxx')
    assert len(note) == 200


@pytest.mark.parametrize(
    "error",
    [
        errors.UpstreamError("no", source="api", url="http://a/b", http_status=401),
        errors.RateLimitedError("later", retry_after=2.5),
        errors.ParseError("what", snippet="<html>"),
        errors.StorageError("gone", sqlstate="42P01", operation="sensor"),
        errors.ConfigError("wrong", config_key="conn_id"),
        FailWhenError("failed"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_error_comes_back_from_the_triggerer_whole(error):
    back = error_from_document(error_to_document(error))

    assert (type(back), vars(back)) == (type(error), vars(error))


SCALARS = st.one_of(
    *(
        st.none(),
        st.booleans(),
        st.integers(),
        st.floats(),
        st.text(),
        st.binary(),
        st.uuids(),
        st.decimals(),
    ),
    *(st.dates(), st.timedeltas(), st.builds(Interval, st.dates(), st.text())),
    st.builds(Interval.day, st.dates(), st.sampled_from(["UTC", ZoneInfo("Asia/Tokyo"), dt.timezone.utc])),
    # Without a time zone, fold means nothing.
    (st.times() | st.datetimes()).map(lambda moment: moment.replace(fold=0)),
)
KEYS = st.sampled_from(["map", "date", "tuple", "__classname__", 1])


@given(
    st.recursive(
        SCALARS, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner), max_leaves=6
    )
)
def test_values_keep_their_types(value):
    assert repr(codec.loads(codec.dumps(value))) == repr(value)


def test_the_values_of_airflows_templates_are_kept():
    values = [
        pendulum.datetime(2026, 3, 1, tz="America/Sao_Paulo"),
        pendulum.duration(days=-9, microseconds=5),
    ]

    assert codec.loads(codec.dumps(values)) == [
        dt.datetime(2026, 3, 1, 3, tzinfo=dt.timezone.utc),
        dt.timedelta(days=-9, microseconds=5),
    ]


@pytest.mark.parametrize("value", [object(), {1}, enum.IntEnum("Level", "low").low, [{"a": Decimal}]])
def test_a_value_that_would_change_is_refused(value):
    with pytest.raises(TypeError, match="cannot be stored"):
        codec.dumps(value)
