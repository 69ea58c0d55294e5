from functools import partial

import pytest

from airflow_resilience.checks import NotNull, RowCheck, RowCount, SqlCheck, Unique
from airflow_resilience.errors import ConfigError, ValidationError

DAY = {"day": "2026-01-01"}
BEFORE = [(1, 1, "old"), (1, 2, "old"), (2, 1, "next")]
ROWS = [{"id": n, "note": note, **DAY} for n, note in enumerate(["a", None, None, "a"], 1)]
AFTER = [(1, 1, "a"), (1, 2, None), (1, 3, None), (1, 4, "a"), (2, 1, "next")]


@pytest.fixture(params=["upsert", "replace", "exchange"])
def load(request, hook, facts):
    if request.param == "upsert":
        return partial(hook.upsert, "facts", key=["id", "day"])
    return partial(hook.swap_partition, "facts", partition=DAY, strategy=request.param)


def test_checks_that_pass(load, facts):
    checks = [
        RowCount(min=4, max=4),
        NotNull("id", "day"),
        Unique("id"),
        Unique(["note", "id"]),
        RowCheck("note LIKE 'a%' -- NULL passes"),
        SqlCheck("SELECT count(*) = 4, max(id) > (SELECT max(id) FROM facts) FROM staging;"),
        SqlCheck("WITH ids AS (SELECT id FROM staging) SELECT id > 0 FROM ids"),
    ]
    load(ROWS, checks=checks)
    assert facts() == AFTER


def test_a_check_that_fails_leaves_the_target_untouched(load, facts, tables):
    for check, reason in [
        (RowCount(min=5), "there are 4 rows"),
        (RowCount(max=3), "there are 4 rows"),
        (NotNull("id", "note"), "row 2, column 'note' - it is NULL. There are more such rows"),
        (Unique("note"), "row 4, column 'note' - an earlier row has the same value. Nothing"),
        (RowCheck("id <> 3"), "row 3 - id <> 3 is false"),
        (SqlCheck("SELECT id < 4 FROM staging"), "it returned false"),
        (SqlCheck("SELECT true, NULL::bool"), "it returned NULL"),
        (SqlCheck("SELECT true WHERE false"), "it returned no row"),
    ]:
        with pytest.raises(ValidationError) as raised:
            load(ROWS, checks=[check])
        assert f"{check!r} failed for public.facts: {reason}" in str(raised.value)
        assert raised.value.source == "warehouse"
        assert (facts(), tables()) == (BEFORE, ["facts_1", "facts_2"])


def test_a_check_that_cannot_run_is_no_pass(load, facts):
    for check, kind, reason in [
        (NotNull("notes"), ConfigError, "Did you mean 'note'"),
        (RowCheck("note <> ''"), ConfigError, '"note" does not exist'),  # No row has it.
        (RowCheck("id >"), ConfigError, "syntax error"),
        (RowCheck("1 / (id - 1) = 0"), ValidationError, "division by zero"),
        (SqlCheck("SELECT count(*) FROM staging"), ConfigError, "must return true or false"),
    ]:
        with pytest.raises(kind, match=reason):
            load([{"id": 1, **DAY}], checks=[check])
        assert facts() == BEFORE


@pytest.mark.parametrize("others", [[], [NotNull("id")]])
def test_max_drop_bounds_how_far_the_partition_shrinks(db, hook, facts, strategy, others):
    db.execute("INSERT INTO facts SELECT generate_series(3, 10), '2026-01-01'")
    swap = partial(hook.swap_partition, "facts", strategy=strategy, checks=[RowCount(max_drop=0.3), *others])
    with pytest.raises(ValidationError, match="6 rows would replace 10"):
        swap([{"id": n} for n in range(6)], DAY)
    assert len(facts()) == 11
    swap([{"id": n} for n in range(7)], DAY)
    swap([{"id": 0}], {"day": "2026-01-03"})
    assert facts() == [*((1, n, None) for n in range(7)), (2, 1, "next"), (3, 0, None)]


def test_checks_see_the_rows_that_win_except_for_unique_on_the_key(hook, facts):
    upsert = partial(hook.upsert, "facts", [ROWS[0] | {"note": None}, ROWS[0]], key=["id", "day"])
    with pytest.raises(ValidationError, match="row 2"):
        upsert(checks=[Unique("day", "id")])
    upsert(checks=[RowCount(max=1), NotNull("note"), Unique("day")])
    assert facts() == [AFTER[0], *BEFORE[1:]]


def test_no_rows_fail_a_minimum(hook, facts):
    with pytest.raises(ValidationError, match="there are 0 rows"):
        hook.upsert(
            "facts", [], key=["id", "day"], checks=[NotNull("id"), RowCheck("id > 0"), RowCount(min=1)]
        )


@pytest.mark.parametrize(
    "build",
    [
        RowCount,
        lambda: RowCount(min=-1),
        lambda: RowCount(min=2, max=1),
        lambda: RowCount(max="9"),
        lambda: RowCount(max_drop=50),
        NotNull,
        lambda: Unique("a", 1),
        lambda: RowCheck(" "),
        lambda: SqlCheck(None),
    ],
)
def test_a_check_that_makes_no_sense_is_refused_when_it_is_built(build):
    with pytest.raises(ConfigError):
        build()
