"""Totals, KPIs, labels, hidden columns and the points of charts, whatever shows them."""

import json
import math
from decimal import Decimal
from fractions import Fraction

import duckdb
import openpyxl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.dashboards import build, built, kpis_of, row_of, sheet_of
from support.project import read_csv

from milkrun.config.model.sheets import Chart
from milkrun.delivery.render.chart_data import ChartColumn, chart_data

BURST = {"by": "k", "recipients": "select range as k from range(3)"}
_ROW = st.tuples(
    st.integers(0, 2),
    st.none() | st.integers(-(2**63), 2**63 - 1) | st.integers(-999, 999),
    st.none() | st.decimals(-(10**15), 10**15, places=2) | st.decimals(-999, 999, places=2),
    st.none() | st.floats(1e-3, 1e9),
)


def exact(value):
    return None if value in (None, "–") else Decimal(str(value).replace(",", ""))


@settings(max_examples=15)
@given(st.lists(_ROW, max_size=12), st.sampled_from([None, 2]))
def test_each_recipients_figures_are_those_of_exactly_their_rows(project, rows, split_rows):
    with duckdb.connect(project.root / "warehouse.duckdb") as warehouse:
        warehouse.execute("create or replace table t (k bigint, n bigint, d decimal(20,2), f double)")
        for row in rows:
            warehouse.execute("insert into t values (?, ?, ?, ?)", row)
    kpis = {"n": "max", "d": "min", "f": "avg", "rows": "count(*)"}
    build(project, query="from t", totals=["n", "d", "f"], kpis=kpis, burst=BURST, split_rows=split_rows)
    for key in range(3):
        own, books = [row for row in rows if row[0] == key], built(project, f"k={key}/*")
        whole, decimals, floats = ([row[at] for row in own if row[at] is not None] for at in (1, 2, 3))
        _, n, d, f = row_of(sheet_of(books[-1]), "Total")[:4]
        assert (exact(n), exact(d)) == (sum(whole), sum(decimals))
        assert math.isclose(f, sum(map(Fraction, floats)), rel_tol=1e-14)
        highest, lowest, average, count = kpis_of(sheet_of(books[0])).values()
        assert (exact(highest), exact(lowest), count) == (
            max(whole, default=None),
            min(decimals, default=None),
            len(own),
        )
        assert math.isclose(average, math.fsum(floats) / len(floats), rel_tol=1e-14) if floats else average == "–"


def test_a_kpi_comes_from_values_then_from_a_total_then_from_the_only_row(project):
    sheets = {
        "One": {"query": "select range as k, 7 + k as open from range(2)", "kpis": ["OPEN", "budget"]},
        "All": {"query": "from range(5) t(paid)", "shared": True, "totals": "paid", "kpis": ["paid", "budget"]},
    }
    build(project, sheets=sheets, values="select range as k, 100 + k as budget from range(2)", burst=BURST)
    shown = [[kpis_of(sheet_of(book, name)) for name in sheets] for book in built(project)]
    assert shown == [
        [{"Open": 7, "Budget": 100}, {"Paid": 10, "Budget": 100}],
        [{"Open": 8, "Budget": 101}, {"Paid": 10, "Budget": 101}],
        [{"Open": "–", "Budget": "–"}, {"Paid": 10, "Budget": "–"}],
    ]


def test_a_figure_takes_its_columns_format_only_if_it_is_of_that_sort(project):
    query = "select 2026 as year, date '2026-01-01' + range::int as day, 1.5 as fee, 1000 as n from range(3)"
    totals = {"day": "max(day) - min(day)", "fee": "count(distinct fee) -- one of each", "n": "sum"}
    formats = {"day": "d mmm", "fee": "$0.00"}
    build(project, query=query, totals=totals, formats=formats, kpis={"year": "max", "day": "min", "fee": "avg"})
    sheet = sheet_of(built(project)[0])
    assert [(cell.value, cell.number_format) for cell in sheet[sheet.max_row][1:4]] == [
        (2, "#,##0"),
        (1, "#,##0"),
        (3000, "#,##0"),
    ]
    assert list(kpis_of(sheet)) == ["Year (maximum)", "Day (minimum)", "Fee (average)"]
    assert [cell.number_format for cell in sheet[5] if cell.value] == ["0", "d mmm", "$0.00"]


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_figures_are_exact_on_a_warehouse(site):
    rows = "(values (0, 0.10, 3), (0, 0.20, 3), (1, 12345678901.23, 7)) as t(k, paid, n)"
    build(
        site,
        query=f"select k, cast(paid as numeric(15,2)) as paid, paid / n as each from {rows} order by paid",
        values=f"select k, avg(n) / 9 as ninth from {rows} group by k",
        kpis=["paid", "ninth"],
        totals=["paid"],
        formats={"each": "0.000"},
        highlight={"when": "paid > 0.15", "columns": "paid"},
        burst={"by": "k", "recipients": "select 0 as k union all select 1"},
    )
    first, second = map(sheet_of, built(site))
    assert kpis_of(first) == {"Paid": 0.3, "Ninth": pytest.approx(1 / 3)}
    assert [cell.number_format for cell in first[5] if cell.value] == ["#,##0.00", "#,##0.00"]
    assert row_of(first, 0)[2] == pytest.approx(0.1 / 3) and row_of(second, "Total")[1] == 12345678901.23


def test_every_format_has_the_labels_and_lacks_the_hidden_columns(project):
    query = "select range as k, 'private' as note, 1.5 + k as paid_sum, 2 as n_items from range(3)"
    keys = {"labels": {"PAID_SUM": "Paid, €"}, "hide": ["K", "note"], "totals": "paid_sum", "title": "T"}
    build(project, query=query, format=["csv", "parquet", "xlsx"], burst=BURST, **keys)
    csv, parquet, book = sorted(project.root.rglob("k=1/*"))
    assert read_csv(csv) == [["Paid, €", "n_items"], ["2.5", "2"]]
    assert pq.ParquetFile(parquet).read().to_pylist() == [{"Paid, €": Decimal("2.5"), "n_items": 2}]
    rows = [list(row[:2]) for row in openpyxl.load_workbook(book, data_only=True).active.values]
    assert rows[3:] == [["Paid, €", "N items"], [2.5, 2], [None, None], [2.5, "Total"]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"totals": "t"}, '"t" of the report\'s query is VARCHAR, which has no sum'),
        ({"totals": "pad"}, 'did you mean "paid"'),
        ({"totals": "paid", "hide": "paid"}, "is hidden"),
        ({"totals": {"paid": "median"}}, "take sum, avg, min, max, count, or an aggregate"),
        ({"totals": {"paid": "paid + 1"}}, "take sum, avg, min, max, count, or an aggregate"),
        ({"kpis": "paid"}, "has 3 rows. Say how they make one"),
        ({"kpis": "profit"}, 'the KPI "profit" is a column neither of'),
        ({"kpis": {"share": "sum(paid) / sum(sum(paid)) over ()"}}, "take no window function"),
        ({"highlight": {"when": "paid > avg(paid) OVER ()"}}, "take no window function"),
        ({"highlight": {"when": "nope > 1"}}, '"highlight" of the report\'s query'),
        ({"highlight": {"when": "t"}}, '"highlight" of the report\'s query'),
        ({"hide": ["t", "paid", "k"]}, "leaves no column"),
        ({"labels": {"t": "paid"}}, 'would have the heading "paid"'),
        ({"values": "from range(2)"}, "gives several rows"),
        ({"charts": {"x": "t", "y": "paid", "series": "t"}}, "has two rows for one"),
        ({"charts": {"type": "scatter", "x": "t", "y": "paid"}}, 'needs numbers in "x"'),
    ],
)
def test_what_does_not_fit_the_query_is_named(project, keys, message):
    outcome = build(project, query="select 'a' as t, range as paid, 0 as k from range(3)", code=1, **keys)
    assert message in outcome.json["tasks"]["r"]["error"] and built(project) == []


def pivoted(kind, rows, chart="line"):
    by, x, y = zip(*(row.split() for row in rows.split(",")), strict=True)
    columns = {"s": ("s", "text", None, by), "x": ("x", kind, None, x), "y": ("y", "integer", None, y)}
    spec = Chart(type=chart, x="x", y=["y"], series="s")
    data = chart_data(spec, {name: ChartColumn(*each) for name, each in columns.items()}, len(x))
    return " ".join(data.x), json.dumps([each.values for each in data.series]).replace(".0", "")


def test_a_series_that_starts_late_does_not_disturb_the_order_of_x():
    assert pivoted("integer", "a 10 1,a 11 2,b 9 3,b 10 4") == ("9 10 11", "[[null, 1, 2], [3, 4, null]]")
    assert pivoted("text", "a W2 1,a W3 2,b W1 3,b W3 4")[0] == "W1 W2 W3"
    assert pivoted("text", "a Feb 1,a Mar 2,b Jan 3,b Feb 4")[0] == "Jan Feb Mar"
    assert pivoted("text", "a West 1,b West 2,a East 3")[0] == "West East"
    assert pivoted("date", "a 2026-02-01 1,b 2026-01-01 2")[0] == "2026-01-01 2026-02-01"
    assert pivoted("date", "a 2026-02-01 1,b 2026-02-01 2,a 2026-01-01 2")[0] == "2026-01-01 2026-02-01"


def test_a_scatter_chart_keeps_points_that_share_an_x_and_drops_those_without_one():
    assert pivoted("float", "a 1 1,a 1 2,b nan 9,b 3 3", "scatter") == ("1 1 3", "[[1, 2, null], [null, null, 3]]")
