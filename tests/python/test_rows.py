"""What a source may give, and that no value is altered on its way into Arrow."""

import json
import os
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from ipaddress import ip_address
from textwrap import dedent
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tasks import execute, task_context

from milkrun.core.errors import MilkrunError
from milkrun.tasks.python.rows import rows_of
from milkrun.tasks.python.tables import TableMaker

PARIS = ZoneInfo("Europe/Paris")
NAN = float("nan")
ID = UUID(int=7)


class Color(Enum):
    RED = "red"


class Level(IntEnum):
    HIGH = 3


class Point(NamedTuple):
    x: int
    y: int


def tables_of(*items):
    """In this process, which is much quicker than starting one."""
    tables = []
    maker = TableMaker(lambda stream: tables.append(pa.ipc.open_stream(stream).read_all()))
    maker.add(items)
    maker.flush()
    return tables


def rows_in(tables):
    return [row for table in tables for row in table.to_pylist()]


def column(*values):
    [table] = tables_of([{"v": value} for value in values])
    return table


@pytest.fixture
def source(project):
    with task_context(project) as context:

        def rows(code, cursor=None):
            project.write("feeds.py", dedent(code))
            return rows_of(context, "feeds:rows", cursor)

        rows.context = context
        yield rows


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([None, None], "null", None),
        ([1, None, -(2**63)], "int64", None),
        ([1, 2**64], "decimal128(38, 0)", None),
        ([10**38 - 1], "decimal128(38, 0)", None),
        ([1, 10**38], "string", ["1", "1" + "0" * 38]),
        ([10**5000], "string", ["1" + "0" * 5000]),
        ([1, 2.5], "double", None),
        ([2**53 + 1, 0.1], "decimal128(38, 1)", [2**53 + 1, Decimal("0.1")]),
        ([2**53 + 1, 1e300], "string", ["9007199254740993", "1e+300"]),
        ([Decimal("1.50"), Decimal("1E+3"), 2, Decimal("-0.001")], "decimal128(38, 3)", None),
        ([Decimal("0." + "1" * 38)], "decimal128(38, 38)", None),
        ([Decimal("1." + "1" * 38)], "string", ["1." + "1" * 38]),
        ([Decimal("NaN"), Decimal(1)], "string", ["NaN", "1"]),
        (["007", 7, 0.1, Decimal("1.10"), True], "string", ["007", "7", "0.1", "1.10", "true"]),
        (["a", "", NAN, pd.NA, pd.NaT], "string", ["a", "", None, None, None]),
        ([True, None], "bool", None),
        ([b"\xff", bytearray(b"a")], "binary", None),
        ([date(1, 1, 1), date(9999, 12, 31)], "date32[day]", None),
        ([datetime(2024, 1, 1, 1, 2, 3, 4), pd.Timestamp("2024-01-02")], "timestamp[us]", None),
        ([pd.Timestamp("2024-01-01 00:00:00.000000001"), datetime(2024, 1, 1)], "timestamp[ns]", None),
        (
            [datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=fold) for fold in (0, 1)],
            "timestamp[us, tz=UTC]",
            [datetime(2024, 10, 27, hour, 30, tzinfo=UTC) for hour in (0, 1)],
        ),
        ([time(1, 2, 3, 4)], "time64[us]", None),
        ([time(1, tzinfo=UTC)], "string", ["01:00:00+00:00"]),
        ([timedelta(days=-1, microseconds=1), pd.Timedelta("10s")], "string", ["-86399.999999 seconds", "10 seconds"]),
        ([ID, Color.RED, Level.HIGH, ip_address("::1")], "string", [str(ID), "red", "3", "::1"]),
        ([np.int8(1), np.uint64(2**64 - 1)], "decimal128(38, 0)", [1, 2**64 - 1]),
        ([np.bool_(True), False], "bool", None),
        (
            [np.datetime64("2024-01-02T03", "ns"), np.datetime64("NaT", "s")],
            "timestamp[us]",
            [datetime(2024, 1, 2, 3), None],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_keeps_its_values(values, kind, expected):
    table = column(*values)
    assert (str(table["v"].type), table["v"].to_pylist()) == (kind, expected or values)
    assert not table.field("v").metadata


@given(
    st.lists(
        st.none() | st.integers(-(10**40), 10**40) | st.floats(allow_nan=False) | st.decimals(allow_nan=False),
        min_size=1,
    )
)
def test_any_mix_of_numbers_keeps_every_digit(values):
    def exact(value):
        return None if value is None else Decimal(str(value))

    assert list(map(exact, column(*values)["v"].to_pylist())) == list(map(exact, values))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([1, None, True], '"v" in row 3 is a boolean, but in row 1 it is a number'),
        (
            [datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)],
            "row 2 is a datetime with a time zone, but in row 1",
        ),
        (
            [date(2024, 1, 1), datetime(2024, 1, 1, 12)],
            "row 2 is a datetime without a time zone, but in row 1 it is a date",
        ),
        ([time(1), time(1, tzinfo=UTC)], "row 2 is a time with a time zone"),
        ([date(2024, 1, 1), 5], "row 2 is a number"),
        (["a", b"a"], "row 2 is bytes"),
        (["a", "\ud800"], "row 2 holds half of a surrogate pair"),
        ([1, object()], "row 2 is a value of type object, which has no text"),
        ([[object()]], "row 1 is a value of type object"),
        ([pl.Series(range(99))], "row 1 is a value of type Series"),
        ([{"all": pa.array(range(99))}], "row 1 is a value of type Int64Array"),
        ([timedelta.max], "row 1 is out of the range"),
    ],
)
def test_values_that_fit_no_column_are_refused_with_their_row(values, words):
    with pytest.raises(MilkrunError, match=words):
        column(*values)


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ({1: "a"}, "name of a column is a value of type int"),
        ({"": 1}, "name of a column is empty"),
        ([{"id": 1}, {"ID": 2}], '"id" and "ID" differ only in case'),
        (pd.DataFrame([[1]]), "name of a column is a value of type int"),
        (pa.table([[1], [2]], names=["a", "a"]), '"a" occurs twice'),
        (pd.DataFrame({"a": [1]}, index=pd.Index([2], name="a")), '"a" occurs twice'),
        (pd.DataFrame({"a": [1]}, index=pd.to_datetime(["2024-01-01"])), "index of a pandas frame .* has no name"),
        ([{"a": 1}, (1, 2)], "in place of row 2 there is a value of type int"),
        ([{"a": 1}, None], "in place of row 2 there is None"),
        ("a,b", "in place of row 1 there is a value of type str"),
        ([{"a": 1}, {}], "row 2 is an empty dict"),
        ([pa.table({"a": [1, 2]}), {"a": 1}, {"a": True}], "row 4 is a boolean, but in row 3"),
    ],
)
def test_what_is_no_table_is_refused(item, words):
    with pytest.raises(MilkrunError, match=words):
        tables_of(item)


def test_nested_values_become_exact_json():
    loop = []
    loop.append(loop)
    nested = {"n": 2**70, "d": Decimal("1.10"), "f": NAN, "on": date(2024, 1, 2), 3: {"b", "a"}, "p": Point(1, 2)}
    table = column(nested, ["é", None], "text", 5, None, np.array([1, 2]))
    assert table.field("v").metadata == {b"type": b"json"}
    assert table["v"].to_pylist() == [
        '{"3":["a","b"],"d":1.10,"f":"nan","n":1180591620717411303424,"on":"2024-01-02","p":[1,2]}',
        *('["é",null]', '"text"', "5", None, "[1,2]"),
    ]
    with pytest.raises(MilkrunError, match="contains itself"):
        column(loop)


def test_a_dict_or_list_that_is_filled_again_does_not_change_earlier_rows():
    def rows():
        flat, tags = {}, []
        for n in range(2):
            flat["n"] = n
            tags.append(n)
            yield from (flat, {"tags": tags})

    assert [(row["n"], row["tags"]) for row in rows_in(tables_of(rows()))] == [
        *((0, None), (None, "[0]"), (1, None), (None, "[0,1]"))
    ]


def test_an_array_that_is_filled_again_does_not_change_earlier_rows():
    def filled(make):
        array = np.zeros(1, int)
        for array[0] in range(2):
            yield make({"v": array})

    assert rows_in(tables_of(filled(dict))) == [{"v": "[0]"}, {"v": "[1]"}]
    assert rows_in(tables_of(filled(pa.table))) == [{"v": 0}, {"v": 1}]


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers(-(10**30), 10**30)
        | st.floats(allow_nan=False, allow_infinity=False)
        | st.text(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
        max_leaves=8,
    )
)
def test_json_reads_back_the_same_and_is_spelt_one_way(value):
    # A tuple is written the slow way. Another spelling would start a new version in a history.
    quick, slow = column([value], (value,))["v"].to_pylist()
    assert quick == slow and json.dumps(json.loads(quick)) == json.dumps([value], sort_keys=True)


def test_small_frames_are_joined_while_their_types_agree():
    text, nested = pa.table({"v": ["[1]"]}), pa.table({"v": [[1]]})
    assert list(map(len, tables_of(text, text, nested, {"v": [1]}, text))) == [2, 2, 1]
    assert list(map(len, tables_of([pa.table({"v": pa.nulls(20_000)})] * 3))) == [40_000, 20_000]


def test_pandas_frames():
    frame = pd.DataFrame(
        {
            "mixed": pd.Series(["a", 1, NAN], dtype=object),
            "large": pd.Series([2**70, None, pd.NA], dtype=object),
            "nullable": pd.array([2**53 + 1, None, 1], dtype="Int64"),
            "float": [1.5, NAN, 2],
            "at": pd.to_datetime(["2024-01-01 01:00", None, None]).tz_localize(PARIS),
            "category": pd.Categorical(["x", None, "x"]),
            "month": pd.PeriodIndex(["2024-01", None, None], freq="M"),
            "tags": [["a"], None, []],
        }
    )
    frame.index = pd.Index([7, 8, 9], name="id")
    first, second, _ = rows_in(tables_of(frame))
    assert list(first.values()) == [
        7,
        "a",
        2**70,
        2**53 + 1,
        1.5,
        datetime(2024, 1, 1, tzinfo=UTC),
        "x",
        "2024-01",
        '["a"]',
    ]
    assert {name: value for name, value in second.items() if value is not None} == {"id": 8, "mixed": "1"}
    small = pd.DataFrame({"a": [1, 2]})
    assert rows_in(tables_of(small[small.a > 1], small.set_index("a", drop=False)[:1])) == [{"a": 2}, {"a": 1}]
    assert tables_of(pd.DataFrame()) == [] and tables_of(small[:0])[0].column_names == ["a"]


def test_polars_frames():
    frame = pl.DataFrame(
        [
            pl.Series("text", ["a", None]),
            pl.Series("large", [2**100, None], pl.Int128),
            pl.Series("object", [ID, None], pl.Object),
            pl.Series("category", ["x", None], pl.Categorical),
            pl.Series("nested", [{"a": ["b"]}, None]),
        ]
    )
    expected = {"text": "a", "large": 2**100, "object": str(ID), "category": "x", "nested": '{"a":["b"]}'}
    assert rows_in(tables_of(frame, frame.lazy())) == [expected, dict.fromkeys(expected)] * 2


def test_arrow_columns_become_plain_ones():
    table = pa.table(
        {
            "uuid": pa.array([ID.bytes, None], pa.uuid()),
            "json": pa.array(['{"a": 1}', None], pa.json_()),
            "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
            "bytes": pa.array([[b"\xff"], None]),
            "span": pa.array([600, None], pa.duration("s")),
            "runs": pa.RunEndEncodedArray.from_arrays([1, 2], ["a", None]),
            "union": pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array([1, None])]),
        }
    )
    [made] = tables_of(table)
    assert [list(row.values()) for row in made.to_pylist()] == [
        [str(ID), '{"a": 1}', '{"k":1}', '["ff"]', "600 seconds", "a", 1],
        [None] * 7,
    ]
    assert [field.name for field in made.schema if field.metadata] == ["json", "map", "bytes"]


@pytest.mark.parametrize("make", [list, pa.Table.from_pylist, pd.DataFrame, pl.DataFrame])
def test_long_rows_come_a_few_at_a_time(make):
    tables = tables_of(make([{"n": n, "text": "x" * 100_000} for n in range(500)]))
    assert max(table.nbytes for table in tables) < 20_000_000
    assert [n for table in tables for n in table["n"].to_pylist()] == list(range(500))


def test_a_source_may_yield_any_mix_and_its_order_is_kept(source):
    tables = source("""
        import collections, dataclasses, os
        import pandas, polars, pyarrow

        @dataclasses.dataclass(slots=True)
        class Row:
            n: int

        def rows(context):
            yield {"n": 1}
            os.write(1, b"\\x00 noise")
            yield [{"n": 2, "later": True}, Row(3)]
            yield []
            yield collections.namedtuple("Pair", "n")(4)
            yield pandas.DataFrame({"n": [5]})
            yield polars.LazyFrame({"n": [6]})
            yield pyarrow.table({"n": [7]}).to_reader()
            yield pyarrow.record_batch({"n": [8]})
            yield {"n": 9}
    """)
    rows = rows_in(tables)
    assert [row["n"] for row in rows] == list(range(1, 10)) and rows[1]["later"]


def test_an_async_source_is_given_its_cursor_and_may_query(source):
    execute(source.context, "create table t as select 1.10 as n")
    code = """
        import asyncio

        async def rows(context):
            async with asyncio.timeout(60):
                yield context.query("select n, {{ since }} as since from t", since=context.cursor)
                await asyncio.sleep(0)
    """
    moment = datetime(2024, 1, 1, tzinfo=PARIS)
    with source.context.warehouse():  # As a load that is under way has.
        assert rows_in(source(code, moment)) == [{"n": Decimal("1.10"), "since": moment}]


def test_an_empty_list_is_no_rows(source):
    assert list(source("def rows(context): return []")) == []


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("pass", "feeds:rows: it returned None"),
        ("yield {'n': 1}; return [{'n': 2}]", "also returned a value of type list, which would not be loaded"),
        ("context.execute('create table t (n int)')", "feeds:rows at feeds.py:1: the source of a load only reads"),
        ("context.query('create table t (n int)')", "is not a query that only reads"),
    ],
)
def test_a_mistake_in_a_source_is_explained_and_not_retried(source, body, words):
    with pytest.raises(MilkrunError, match=words) as raised:
        list(source(f"def rows(context): {body}"))
    assert not raised.value.retryable


@pytest.mark.parametrize(
    ("ending", "words"),
    [("sys.exit(0)", r"called sys.exit\(0\)"), ("os._exit(0)", "exited with code 0 before"), ("1 / 0", "ZeroDivision")],
)
def test_a_source_that_ends_early_fails_even_after_rows(source, ending, words):
    tables = source(f"""
        import os, sys, pyarrow

        def rows(context):
            yield pyarrow.table([pyarrow.nulls(50_000)], names=["n"])
            {ending}
    """)
    assert len(next(tables)) == 50_000
    with pytest.raises(MilkrunError, match=words):
        next(tables)


def test_an_endless_source_is_held_back_and_stopped_by_closing(source, project):
    code = """
        import itertools, json, os, pathlib

        def rows(context):
            for page in itertools.count():
                pathlib.Path("at.new").write_text(json.dumps([os.getpid(), page]))
                os.replace("at.new", "at")
                yield [{"n": n} for n in range(60_000)]
    """
    with closing(source(code)) as tables:
        for _ in range(5):
            assert len(next(tables)) < 51_000
    process, page = json.loads((project.root / "at").read_text())
    assert page <= 6
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)
