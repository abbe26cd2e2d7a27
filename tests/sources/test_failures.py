"""A source that fails, changes or gives nothing leaves the table and the cursor as they were."""

import pytest
from sources.feeds import ROW_SOURCES, row
from sources.setups import load, loaded

MON, TUE = "2024-03-04", "2024-03-05"


@pytest.fixture
def warehouse_keys():
    return {"type": "duckdb"}


def ledger(project):
    return project.sql("select * from milkrun.batches")


@pytest.mark.parametrize(
    ("source", "query"),
    [
        ("same warehouse", "select * from items where error('broken') is null"),
        ("duckdb", "select items.* from items, range(300000) r(n) where n < 299999 or error('broken') is null"),
        ("postgres", "select items.* from items, generate_series(1, 300000) n where 1 / (299999 - n) >= 0"),
    ],
)
def test_a_query_that_fails_midway(feed, query):
    feed.load(mode="append", cursor="changed")
    feed.run(MON, [row(1)])
    before = ledger(feed.project)
    feed.load(mode="append", cursor="changed", query=query)
    assert "Traceback" not in feed.run(TUE, [row(2, changed="2024-03-02 00:00:00")], code=1)["error"]
    assert feed.rows() == [row(1)] and ledger(feed.project) == before


@pytest.mark.parametrize("source", ["python"])
def test_a_function_that_fails_midway(feed):
    feed.load(mode="append", cursor="changed")
    feed.run(MON, [row(1)])
    before = ledger(feed.project)
    many = [row(number, changed="2024-03-02 00:00:00") for number in range(2, 150_000)]
    assert "feeds.py" in feed.run(TUE, [*many, row("x")], code=1)["error"]
    assert feed.rows() == [row(1)] and ledger(feed.project) == before


@pytest.mark.parametrize("source", ["same warehouse", "mysql"])
def test_a_column_that_comes_or_goes(feed):
    keys = {"mode": "merge", "key": "id", "cursor": "changed"}
    feed.load(**keys)
    feed.run(MON, [row(1, changed="2024-01-01 00:00:00"), row(2)])
    before = ledger(feed.project)

    feed.load(**keys, query="select id, name as title, amount, day, changed from items")
    assert 'no longer gives "name", and now gives "title"' in feed.run(TUE, code=1)["error"]
    feed.load(**keys, query="select items.*, id + 10 as more from items")
    assert 'now gives "more", which mart.items does not have' in feed.run(TUE, code=1)["error"]
    assert ledger(feed.project) == before

    feed.load(**keys, query="select items.*, id + 10 as more from items", new_columns="ignore")
    assert feed.run(TUE)["warnings"] == ['left out: "more"']
    feed.load(**keys, query="select items.*, id + 10 as more from items")
    feed.run(TUE, None, "--reload")
    assert feed.project.sql("select more from mart.items order by 1") == [(11,), (12,)]


@pytest.mark.parametrize("source", ROW_SOURCES)
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"mode": "append", "cursor": "changed"},
        {"mode": "merge", "key": "id"},
        {"mode": "history", "key": "id", "cursor": "changed"},
    ],
    ids=["append", "cursor", "merge", "history"],
)
def test_no_rows_change_nothing(feed, keys):
    feed.load(**keys)
    assert "rows" in feed.run("2024-03-03", [])["headline"]
    feed.run(MON, [row(1)])
    record = feed.run(TUE, [])
    assert record["headline"].startswith("0 rows") and feed.rows() == [row(1)]
    assert ("gave no rows" in str(record["warnings"])) == ("cursor" not in keys)
    assert record["details"].get("cursor", "2024-03-01")[:10] == "2024-03-01"


@pytest.mark.parametrize("source", ["same warehouse", "duckdb"])
@pytest.mark.parametrize("mode", ["merge", "history"])
def test_a_key_that_is_null_or_repeated(feed, mode):
    feed.load(mode=mode, key="id")
    assert 'key "id" is NULL' in feed.run(MON, [row(None)], code=1)["error"]
    twins = [row(1, "new", changed="2024-03-02 00:00:00"), row(1, "old")]
    assert "gives 2 rows with id = '1'" in feed.run(MON, twins, code=1)["error"]
    feed.project.cli("sql", "select * from mart.items", code=1)

    feed.load(mode=mode, key="id", order_by="changed")
    feed.run(MON)
    feed.run(TUE, twins[1:])
    assert feed.rows() == twins[:1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"query": "select 1 as a, 2 as A"}, '2 columns named "a"'),
        ({"query": "select 1 as id", "mode": "merge", "key": "di"}, '"key" names "di", which the query does not give'),
        ({"query": "select true as a", "mode": "append", "cursor": "a"}, "name a column of times or numbers"),
        ({"query": "select 'x9' as a", "mode": "append", "cursor": "a"}, "9 comes after 10"),
        ({"query": "select 1 as a", "mode": "append", "cursor": "a", "lookback": "5m"}, 'write "lookback" like 1000'),
        ({"query": "select 'x' as a", "mode": "period", "period_column": "a"}, "needs a date or a timestamp"),
        ({"query": "select 1 as _valid_to", "mode": "history", "key": "_valid_to"}, "fills the column"),
        (
            {"query": "select 1 as a", "rules": [{"not_null": "b"}]},
            "could not be evaluated, so the new rows were not published",
        ),
    ],
)
def test_a_mistake_is_named_and_creates_no_table(project, keys, message):
    load(project, **keys)
    assert message in loaded(project, code=1)["error"]
    project.cli("sql", "select * from t", code=1)


@pytest.mark.parametrize(
    ("keys", "task", "message"),
    [
        ({"query": "select 1", "purge": True}, {}, '"purge" is only for files'),
        ({"python": "a:b", "source": "default"}, {}, '"from" names the warehouse'),
        ({"stage": "reports", "pattern": "a.csv", "cursor": "a"}, {}, '"cursor" is for a query or a function'),
        ({"query": "select 1", "cursor": "a"}, {}, '"mode: append" if they never do'),
        ({"query": "select 1", "mode": "history"}, {}, 'a history needs a "key"'),
        ({"query": "select 1", "mode": "period"}, {}, 'needs "period_column"'),
        ({"query": "select 1", "mode": "replace", "cursor": "a"}, {}, '"cursor" has no effect'),
        ({"query": "select 1", "mode": "merge", "key": "a", "cursor": "a", "delete_missing": True}, {}, "keep one"),
        ({"query": "select 1", "rules": [{"unique": "a", "into": "x"}]}, {}, 'take no "into"'),
        ({"query": "select 1", "mode": "period", "period_column": "a"}, {"for_each": [{"a": 1}]}, "each row would"),
    ],
)
def test_validation(project, keys, task, message):
    load(project, task=task, **keys)
    assert message in project.cli("validate", code=None).text


def test_two_loads_must_not_take_away_each_others_rows(project):
    other = {"m": {"load": {"query": "select 2 as a", "table": "t"}}}
    load(project, other, query="select 1 as a", mode="merge", key="a", delete_missing=True)
    assert 'would take away the rows that "m" loads' in project.cli("validate", code=None).text
