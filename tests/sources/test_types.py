"""Values arrive exactly, or the load stops."""

import json

import pytest
from sources.setups import load, loaded

POSTGRES = r"""
create table src (
    id int, wide numeric, money numeric(38,10), moment timestamptz, local timestamp, words text, doc jsonb,
    list int[], bytes bytea, token uuid, ratio float8, flag boolean, clock time, span interval);
insert into src values
    (1, 12345678901234567890.123456789, 12345678901234567890.0123456789, '2024-03-31 01:30:00.123456+00',
     '2024-03-31 02:30:00.000001', '', '{"a": [1, 12345678901234567890]}', '{1,NULL}', '\x00ff5c',
     'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 0.1, true, '23:59:59.5', '1 mon 2 days'),
    (2, 0.5, 0, NULL, NULL, E'\\N "x",\n\ty', 'null', '{}', '', NULL, 1e300, false, NULL, NULL),
    (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"""


def attach(site, **warehouses):
    import yaml

    settings = yaml.safe_load((site.root / "milkrun.yml").read_text())
    site.settings(json.dumps(settings | {"warehouses": settings["warehouses"] | warehouses}))


def column(site, expression):
    return [value for (value,) in site.sql(f"select {expression} as v from t order by id")]


@pytest.mark.parametrize("keys", [{"mode": "replace"}, {"mode": "history", "key": "id"}], ids=["replace", "history"])
def test_from_postgres(site, postgres_url, postgres_source, keys):
    postgres_source.run(POSTGRES)
    attach(site, ops={"type": "postgres", "url": postgres_url})
    load(site, query="select * from src", source="ops", **keys)
    loaded(site, "2024-01-01")
    assert "new" not in loaded(site, "2024-01-02")["headline"] and column(site, "id") == [1, 2, 3]

    assert [each and each.rstrip("0") for each in column(site, "wide")] == [
        "12345678901234567890.123456789",
        "0.5",
        None,
    ]
    assert column(site, "money")[0] == "12345678901234567890.0123456789"
    assert column(site, "moment")[0] == "2024-03-31T07:00:00.123456+05:30"
    assert column(site, "local")[0] == "2024-03-31T02:30:00.000001"
    assert column(site, "words") == ["", '\\N "x",\n\ty', None]
    assert column(site, "ratio") == [0.1, 1e300, None] and column(site, "flag") == [True, False, None]
    assert column(site, "token")[0] == "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    assert column(site, "span")[0] == "1 mon 2 days" and column(site, "bytes") == ["00ff5c", "", None]
    parsed = [json.loads(each) if isinstance(each, str) else each for each in column(site, "list")]
    assert parsed == [[1, None], [], None]
    assert "12345678901234567890" in str(column(site, "doc")[0])


def test_from_mariadb(site, mysql_source):
    mysql_source.run(
        """set sql_mode = ''; set time_zone = '+00:00';
        create table src (id int, big bigint unsigned, small tinyint unsigned, wide decimal(65,30), day date,
            moment timestamp(6) null, words varchar(9));
        insert into src values
            (1, 18446744073709551615, 255, 123456789012345.5, '0000-00-00', '2024-01-01 00:00:00', ''),
            (2, 0, NULL, NULL, '2024-02-29', NULL, NULL)"""
    )
    attach(site, ops=mysql_source.keys)
    load(site, query="select * from src", source="ops", mode="merge", key="id")
    loaded(site, "2024-01-01")
    assert list(map(int, column(site, "big"))) == [18446744073709551615, 0] and column(site, "small") == [255, None]
    assert column(site, "wide")[0].rstrip("0") == "123456789012345.5"
    assert column(site, "day") == [None, "2024-02-29"] and column(site, "words") == ["", None]
    assert column(site, "moment") == ["2024-01-01T05:30:00+05:30", None]


def test_from_duckdb(site, engine):
    query = """select 1 as id, 170141183460469231731687303715884105727::hugeint as huge, sum(2) as total,
        18446744073709551615::ubigint as big, 0.1::float as single, {'a': [1, 2]} as nested, '{"b": 1}'::json as doc,
        'x'::enum('x') as kind, timestamp_ns '2024-01-01 00:00:00.000001' as fine, date '0001-01-01' as early"""
    load(site, query=query, source="other")
    assert ("no decimal of 38 digits" in str(loaded(site)["warnings"])) == (engine != "postgres")
    assert column(site, "huge") == ["170141183460469231731687303715884105727"]
    assert [int(column(site, name)[0]) for name in ("total", "big")] == [2, 18446744073709551615]
    assert column(site, "single") == [0.1] and column(site, "kind") == ["x"]
    assert column(site, "fine") == ["2024-01-01T00:00:00.000001"] and column(site, "early") == ["0001-01-01"]
    documents = [*column(site, "nested"), *column(site, "doc")]
    assert [json.loads(each) if isinstance(each, str) else each for each in documents] == [{"a": [1, 2]}, {"b": 1}]


@pytest.mark.parametrize("source", ["default", "other"])
def test_a_value_that_the_column_would_round_stops_the_load(site, source, engine):
    exact = "numeric" if (engine, source) == ("bigquery", "default") else "numeric(9,3)"
    keys = {"source": source, "mode": "replace", "columns": {"amount": "decimal(9,2)"}}
    load(site, query=f"select 1 as id, cast('1.250' as {exact}) as amount", **keys)
    loaded(site)
    load(site, query=f"select 1 as id, cast('1.255' as {exact}) as amount", **keys)
    assert "cannot hold '1.255" in loaded(site, code=1)["error"]
    assert column(site, "amount") == ["1.25"]


def test_a_decimal_widens_within_one_warehouse(project):
    for day, value in enumerate(["1.5", "20.125"], 1):
        load(project, query=f"select {day} as id, {value} as n")
        loaded(project, f"2024-01-0{day}")
    assert column(project, "n") == ["1.500", "20.125"]


def test_the_order_of_a_dicts_keys_starts_no_version(project):
    load(project, python="feeds:rows", mode="history", key="id")
    for day, value in enumerate([{"a": 1, "b": 2}, {"b": 2, "a": 1}], 1):
        project.write("feeds.py", f"def rows(context): return [dict(id=1, doc={value})]")
        loaded(project, f"2024-01-0{day}")
    assert column(project, "id") == [1]


def test_a_column_widens_with_its_source_but_does_not_take_another_kind(project):
    project.settings("warehouses: {default: {type: duckdb}, other: {type: duckdb, path: other.duckdb}}")
    for day, value in enumerate(["1", "2.125", "123456789012345678901.5"], 1):
        load(project, query=f"select {day} as id, {value} as n", source="other")
        loaded(project, f"2024-01-0{day}")
    for value in ("'007'", "timestamp_ns '2024-01-01 00:00:00.000000001'"):
        load(project, query=f"select 4 as id, {value} as n", source="other")
        assert '"n", which is DECIMAL(38,3) and cannot hold' in loaded(project, "2024-01-04", code=1)["error"]
    assert column(project, "n") == ["1.000", "2.125", "123456789012345678901.500"]


def test_nanoseconds_are_not_cut(project):
    project.settings("warehouses: {default: {type: duckdb}, other: {type: duckdb, path: other.duckdb}}")
    load(project, query="select timestamp_ns '2024-01-01 00:00:00.000000001' as fine", source="other")
    assert '"fine", which is TIMESTAMP and cannot hold all of it' in loaded(project, code=1)["error"]


def test_the_pieces_of_a_function_may_differ_in_columns_and_types(project):
    project.write(
        "feeds.py",
        """
        import pyarrow as pa

        def rows(context):
            yield pa.table({"id": [1], "n": [1], "late": [None], "mixed": [7]})
            yield pa.table({"ID": [2], "n": [0.5], "late": [True], "mixed": ["x"], "more": [[1]]})
        """,
    )
    load(project, python="feeds:rows")
    assert 'the column "mixed" is text' in loaded(project)["warnings"][0]
    found = project.sql("select id, n, late, mixed, more from t order by id")
    assert found == [(1, 1.0, None, "7", None), (2, 0.5, True, "x", "[1]")]
