"""Every source, in every mode, into every warehouse."""

import pytest
from sources.feeds import FILE_SOURCES, ROW_SOURCES, row

every_source = pytest.mark.parametrize("source", FILE_SOURCES + ROW_SOURCES)
with_a_cursor = pytest.mark.parametrize("source", ROW_SOURCES)

MON, TUE, WED, THU = "2024-03-04", "2024-03-05", "2024-03-06", "2024-03-07"


@every_source
def test_append_adds_the_rows_of_a_run_once(feed):
    feed.load()
    feed.run(MON, [row(1), row(1), row(2, None, None, None, None)])
    feed.run(TUE, [row(3)])
    feed.run(MON, [row(1), row(1), row(2, None, None, None, None)])
    assert feed.rows() == [row(1), row(1), row(2, None, None, None, None), row(3)]


@every_source
def test_replace_keeps_the_table_when_nothing_comes(feed):
    feed.load(mode="replace")
    feed.run(MON, [row(1), row(2)])
    feed.run(TUE, [row(2, "b"), row(3)])
    assert "allow_empty" in feed.run(WED, [], code=1)["error"]
    assert feed.rows() == [row(2, "b"), row(3)]


@every_source
def test_merge_updates_by_key(feed):
    feed.load(mode="merge", key="id")
    feed.run(MON, [row(1), row(2)])
    feed.run(TUE, [row(2, None, "2.25"), row(3)])
    assert feed.rows() == [row(1), row(2, None, "2.25"), row(3)]


@every_source
def test_delete_missing_removes_a_few_keys_but_not_most(feed):
    feed.load(mode="merge", key="id", delete_missing=True)
    feed.run(MON, [row(1), row(2), row(3)])
    assert "1 row deleted" in feed.run(TUE, [row(2, "b"), row(3), row(4)])["headline"]
    assert "lacks 2 of the 3 keys" in feed.run(WED, [row(2, "c")], code=1)["error"]
    assert feed.rows() == [row(2, "b"), row(3), row(4)]


@every_source
def test_period_replaces_the_rows_of_its_own_day(feed):
    feed.load(mode="period", period_column="day")
    feed.run(TUE, [row(1, day=MON), row(2, day=MON)])
    feed.run(WED, [row(3, day=TUE)])
    feed.run(TUE, [row(1, "b", day=MON)])
    assert "outside the period" in feed.run(THU, [row(4, day=WED), row(5, day=TUE)], code=1)["error"]
    assert feed.rows() == [row(1, "b", day=MON), row(3, day=TUE)]


@every_source
def test_history_keeps_each_version(feed):
    feed.load(mode="history", key="id", delete_missing=True)
    feed.run(MON, [row(1), row(2), row(3)])
    assert "1 new, 1 changed, 1 gone" in feed.run(TUE, [row(1), row(2, None), row(4)])["headline"]
    feed.run(WED, [row(1, "wrong"), row(2, None), row(3), row(4)])
    feed.run(WED, [row(1), row(2, "c"), row(3), row(4)], "--reload")
    assert feed.versions() == [
        (1, "a", MON, None),
        *[(2, "a", MON, TUE), (2, None, TUE, WED), (2, "c", WED, None)],
        *[(3, "a", MON, TUE), (3, "a", WED, None)],
        (4, "a", TUE, None),
    ]


@every_source
def test_rows_that_break_a_rule_are_not_published(feed):
    feed.load(mode="merge", key="id", rules=[{"unique": "name"}, {"sql": "select 1 from mart.items where id > 8"}])
    assert "2 rules passed" in feed.run(MON, [row(1, "a")])["headline"]
    error = feed.run(TUE, [row(9, "a")], code=1)["error"]
    assert "2 of 2 rules failed on mart.items, so the new rows were not published" in error
    assert feed.rows() == [row(1, "a")]
    assert feed.project.sql("select count(*) from milkrun.checks where status = 'failed'") == [(2,)]


@with_a_cursor
@pytest.mark.parametrize("keys", [{"mode": "append"}, {"mode": "merge", "key": "id"}], ids=["append", "merge"])
def test_a_cursor_misses_and_doubles_nothing(feed, keys):
    def at(number, time):
        return row(number, changed=time and f"2024-03-01 {time}:00")

    feed.load(cursor="changed", lookback="10m", **keys)
    first = [at(1, "09:00"), at(2, "10:00"), at(3, None)]
    feed.run(MON, first)
    # The cursor's last value, NULL, a late commit, a new row, and one from before the lookback.
    later = [*first, at(4, "10:00"), at(5, None), at(6, "09:51"), at(7, "11:00"), at(8, "09:49")]
    assert feed.run(TUE, later)["details"]["cursor"].replace("T", " ") == "2024-03-01 11:00:00"
    assert feed.rows() == later[:-1]
    feed.run(TUE, None, "--reload")
    assert feed.rows() == later


@with_a_cursor
def test_a_cursor_feeds_a_history(feed):
    feed.load(mode="history", key="id", cursor="changed")
    feed.run(MON, [row(1, changed="2024-02-01 00:00:00"), row(2)])
    feed.run(TUE, [row(1, "unseen", changed="2024-02-01 00:00:00"), row(2, "b", changed="2024-03-04 10:00:00")])
    assert feed.versions() == [(1, "a", MON, None), (2, "a", MON, TUE), (2, "b", TUE, None)]
