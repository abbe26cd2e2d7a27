"""SQLite, Postgres and MariaDB through SQLAlchemy, and the SQL that is written for the databases that no test has."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from milkrun.config.templates.render import render_sql
from milkrun.core.errors import MilkrunError
from milkrun.core.sql_parser import parse
from milkrun.core.sql_read_only import writes
from milkrun.core.sqltext import as_query
from milkrun.warehouses.sqlalchemy.recent import rows_since

WIDE = "1234567890" * 4 + ".12345"


def typed(table):
    return [(column.type, column.to_pylist()) for column in table.columns]


def test_postgres_types_arrive_exactly(postgres_source):
    cases = [
        ("9223372036854775807", pa.int64(), 2**63 - 1),
        ("1.5::numeric(5,2)", pa.decimal128(5, 2), Decimal("1.50")),
        ("1.25", pa.decimal128(38, 2), Decimal("1.25")),
        (WIDE, pa.string(), WIDE),
        ("'NaN'::numeric(5,2)", pa.string(), "NaN"),
        ("0.1::real", pa.float64(), 0.1),
        ("true", pa.bool_(), True),
        ("''::text", pa.string(), ""),
        ("'100% :x'", pa.string(), "100% :x"),
        ("'\\x00ff'::bytea", pa.binary(), b"\0\xff"),
        ("date '2024-02-29'", pa.date32(), date(2024, 2, 29)),
        ("time '23:59:59.5'", pa.time64("us"), time(23, 59, 59, 500000)),
        ("timestamp '2024-07-01 12:00'", pa.timestamp("us"), datetime(2024, 7, 1, 12)),
        ("timestamptz '2024-07-01 12:00'", pa.timestamp("us", "UTC"), datetime(2024, 7, 1, 10, tzinfo=UTC)),
        ("interval '1 month'", pa.string(), "1 mon"),
        (f"'[{WIDE}]'::jsonb", pa.string(), f"[{WIDE}]"),
        ("array[1.10, null]", pa.string(), "[1.10,null]"),
        ("array['{\"n\": 1.10}'::jsonb]", pa.string(), '[{"n": 1.10}]'),
        ("'123e4567-e89b-12d3-a456-426614174000'::uuid", pa.string(), "123e4567-e89b-12d3-a456-426614174000"),
    ]
    selected = ", ".join(f"{sql} as c{at}" for at, (sql, _, _) in enumerate(cases))
    query = f"select own.* from generate_series(1, 2) n left join (select {selected}) own on n = 1 order by n"
    assert typed(postgres_source.streamed(query, "Europe/Berlin")) == [(its, [value, None]) for _, its, value in cases]


def test_moments_at_the_ends_of_time_are_read(sqlite_source):
    sqlite_source.run(
        """create table t (since datetime, until datetime);
        insert into t values ('0001-01-01 00:00:00+01:00', '9999-12-31 23:59:59Z')"""
    )
    with sqlite_source.connect("Europe/Berlin") as connection:
        rows = connection.fetch("select * from t").rows
    assert rows == [("0001-01-01 00:00:00+01:00", datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC))]


def test_in_sqlite_all_the_values_decide_a_type(sqlite_source):
    sqlite_source.run(
        """create table t (id integer, price decimal(5,2), finer decimal(5,2), mixed integer, n, day date,
            seen datetime, zoned timestamp, odd date, nothing_yet integer, data blob);
        with recursive ids (id) as (select 1 union all select id + 1 from ids where id < 10001)
        insert into t select id, 0.1, 1, 7, 1, '2024-02-29', '2024-02-29', '2024-02-29T01:00+01:00',
            '2024-02-29', null, x'00' from ids;
        update t set finer = 0.125, mixed = 'n/a', n = 0.5, seen = '2024-02-29T10:00:00.5', odd = 'soon'
            where id = 10001"""
    )
    table = sqlite_source.streamed("select * from t order by id")
    assert typed(table.take([0, 10000]))[1:] == [
        (pa.decimal128(5, 2), [Decimal("0.10")] * 2),
        (pa.float64(), [1.0, 0.125]),
        (pa.string(), ["7", "n/a"]),
        (pa.float64(), [1.0, 0.5]),
        (pa.date32(), [date(2024, 2, 29)] * 2),
        (pa.timestamp("us"), [datetime(2024, 2, 29), datetime(2024, 2, 29, 10, 0, 0, 500000)]),
        (pa.timestamp("us", "UTC"), [datetime(2024, 2, 29, tzinfo=UTC)] * 2),
        (pa.string(), ["2024-02-29", "soon"]),
        (pa.int64(), [None, None]),
        (pa.binary(), [b"\0"] * 2),
    ]


def test_sqlite_compares_times_however_they_are_spelled(sqlite_source):
    sqlite_source.run(
        """create table t (id, seen datetime);
        insert into t values (1, '2024-03-02T09:00'), (2, '2024-03-02 10:00:00'), (3, '2024-03-02T10:00:00.000')"""
    )
    with sqlite_source.connect() as database:
        column = database.columns_of("select * from t")[1]
        recent = database.rows_since("select * from t", column, datetime(2024, 3, 2, 10))
        assert [row[0] for row in database.fetch(recent).rows] == [2, 3]


def test_a_mariadb_url_is_read_as_exactly_as_by_the_mysql_type(mysql_source):
    url = mysql_source.keys["url"].replace("mysql:", "mariadb+pymysql:") + "?charset=utf8mb4"
    source = mysql_source._replace(keys={"type": "sqlalchemy", "url": url})
    source.run("create table t (f float, paid_at timestamp); insert into t values (1234567.5, '2024-07-01 12:00')")
    assert source.streamed("select * from t").to_pylist() == [
        {"f": 1234567.5, "paid_at": datetime(2024, 7, 1, 6, 30, tzinfo=UTC)}
    ]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("sqlite:///absent.db", "there is no SQLite file at"),
        ("sqlite:///milkrun.yml", "not a database"),
        ("sybil://me:hunter2@127.0.0.1/shop", 'does not know "sybil"'),
        ("mssql+pymssql://me:hunter2@127.0.0.1/shop", 'pip install "pymssql"'),
        ("postgresql+psycopg://me:a@127.0.0.1/hunter2@127.0.0.1/shop", "%40 for an @"),
        ("me:hunter2 at home", "not a SQLAlchemy URL"),
    ],
)
def test_a_url_that_does_not_work_is_explained(project, url, message):
    project.settings(f'warehouses: {{default: {{type: sqlalchemy, url: "{url}"}}}}')
    text = project.cli("doctor", code=1).text
    assert message in text
    assert "hunter2" not in text
    assert not (project.root / "absent.db").exists()


@pytest.mark.parametrize("dialect", ["tsql", "oracle", "redshift"])
def test_sql_for_the_untried_databases_parses(dialect):
    values = {"t": "é'; --\\", "d": date(2024, 1, 2), "m": datetime(2024, 1, 2, tzinfo=UTC), "f": -0.5, "e": []}
    condition = render_sql(
        "a = {{ t }} and b > {{ d }} and c > {{ m }} and d = {{ f }} and e in {{ e }}", values, dialect
    )
    query = rows_since(as_query(condition, dialect), "seen at", datetime(2024, 1, 2), dialect)
    assert "seen at" in query
    assert not writes(query, dialect)
    assert values["t"] in {node.name for node in parse(query, dialect).walk()}


def test_sql_server_gets_no_write_that_follows_a_query_without_a_semicolon():
    assert writes("select 1 delete t", "tsql")
    assert not writes("select [delete], 'drop' from t", "tsql")


def test_a_value_that_an_unknown_database_might_misread_is_refused():
    with pytest.raises(MilkrunError, match="backslash"):
        render_sql("select {{ t }}", {"t": "a\\"}, "ansi")
