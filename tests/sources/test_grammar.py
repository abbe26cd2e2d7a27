"""The emulators take SQL that the real services would refuse."""

import pytest
from sources.setups import load, loaded
from support.grammar import assert_grammatical


@pytest.mark.parametrize("engine", ["snowflake", "bigquery"])
def test_the_sql_of_each_mode(site, engine, monkeypatch):
    from milkrun.warehouses.scripted import ScriptedWarehouse

    sent, execute, scratch = [], ScriptedWarehouse.execute, ScriptedWarehouse.scratch_table
    monkeypatch.setattr(ScriptedWarehouse, "execute", lambda own, sql: (sent.append(sql), execute(own, sql))[1])
    monkeypatch.setattr(
        ScriptedWarehouse, "scratch_table", lambda own, *sql: (sent.append(sql[0]), scratch(own, *sql))[1]
    )
    query = "select 1 as id, {{ period.start }} as day, 0.5::double as ratio, [1] as list"
    query += " where {{ run.date }} is not null"
    for number, keys in enumerate(
        [
            {"mode": "append", "cursor": "day"},
            {"mode": "period", "period_column": "day"},
            {"mode": "merge", "key": "id", "order_by": "day"},
            {"mode": "history", "key": "id", "delete_missing": True},
        ]
    ):
        load(site, query=query, source="other", table=f"t{number}", **keys)
        loaded(site, "2024-01-03")
        loaded(site, "2024-01-02", "--reload")
    assert_grammatical([sql for sql in sent if "batches" not in sql.lower()], engine)
