from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import milkrun
from milkrun.core.errors import Stopped
from milkrun.tasks.load.formats import Spellings
from milkrun.tasks.load.infer import TypeInference


def file_of(*values, separator=","):
    return f"id{separator}v\n" + "".join(f'{at}{separator}"{value}"\n' for at, value in enumerate(values))


def loaded(project):
    return [value for (value,) in project.sql("select v from t order by _file, id")]


@pytest.mark.parametrize(
    ("values", "separator", "options", "expected"),
    [
        (["1.234,50", "7"], ";", [], ["1234.50", "7.00"]),
        (["1,234.50", "-2"], ",", [], ["1234.50", "-2.00"]),
        (["1,234", "1,234,567"], ",", [], [1234, 1234567]),
        (["1.234", "0,5"], ";", [], ["1234.0", "0.5"]),
        (["1.234", "0.5"], ";", [], ["1.234", "0.500"]),
        (["1.234"], ",", [], ["1.234"]),
        (["1.234"], ";", ["--decimal", ","], [1234]),
        (["1,234"], ",", ["--decimal", ","], ["1.234"]),
        (["1\u00a0234,5", "1 000,25"], "\t", [], ["1234.50", "1000.25"]),
        (["1'234.50", "12,34,567.00"], ",", [], ["1234.50", "1234567.00"]),
        (["(12.50)", "3.25-", "−1"], ",", [], ["-12.50", "-3.25", "-1.00"]),
        (["03/04/2024", "25/04/2024"], ",", [], ["2024-04-03", "2024-04-25"]),
        (["3/4/2024", "4/25/2024"], ",", [], ["2024-03-04", "2024-04-25"]),
        (["01.01.2024"], ";", [], ["2024-01-01"]),
        (["03/04/2024"], ",", ["--date-format", "MM/DD/YYYY"], ["2024-03-04"]),
        (["03/04/24", "2024-05-06"], ",", ["--date-format", "%d/%m/%y"], ["2024-04-03", "2024-05-06"]),
        (["20240403"], ",", ["--date-format", "%Y%m%d"], ["2024-04-03"]),
        (["2024/4/3", "25-APR-2024", "Sept 1st, 2024"], ",", [], ["2024-04-03", "2024-04-25", "2024-09-01"]),
        (["4/25/2024 12:05 AM", "4/25/2024 1:05:09 PM"], ",", [], ["2024-04-25T00:05:00", "2024-04-25T13:05:09"]),
        (["5", "NA", " - "], ",", ["--null-value", "NA", "--null-value", "-"], [5, None, None]),
        ([" a ", "  ", ""], ",", ["--trim"], ["a", None, ""]),
    ],
)
def test_spellings_of_numbers_and_dates(project, load, values, separator, options, expected):
    load(file_of(*values, separator=separator), *options)
    assert loaded(project) == expected


@pytest.mark.parametrize(
    "values",
    [
        ["1,5", "16a"], ["123 456 789", "987 654 321"], ["192.168.100.200"], ["(1)", "(2)"], ["2024.1.5"],
        ["31/02/2024", "25/04/2024"], ["12-34-56"], ["$1,234.50", "€2"], ["01,5"], ["1,23,4"],
    ],
)  # fmt: skip
def test_what_only_looks_like_a_number_or_date_stays_as_it_was(project, load, values):
    load(file_of(*values, separator=";"))
    assert loaded(project) == values


@pytest.mark.parametrize(
    ("values", "separator", "line", "key"),
    [
        (["01/01/2024", "03/04/2024"], ",", 3, "date_format"),
        (["25/04/2024", "04/25/2024"], ",", 3, "columns"),
        (["4/25/55"], ",", 2, "date_format"),
        (["5", "1,234"], ",", 3, "decimal"),
        (["1.234"], ";", 2, "decimal"),
        (["1.5", "2,5"], ";", 3, "columns"),
    ],
)
def test_what_is_ambiguous_names_the_file_the_line_and_the_key(project, load, values, separator, line, key):
    content = file_of(*values, separator=separator)
    message = load(content, code=1).err
    assert f"a.csv:{line}:" in message and key in message
    load(content, "--column", "v=text")
    assert loaded(project) == values


def test_one_column_shows_how_the_file_writes_another(project, load):
    load("id;v;w;d;e\n1;1,234;0,5;03/04/2024;25/04/2024\n")
    assert project.sql("select v, d from t") == [("1.234", "2024-04-03")]


def test_each_file_of_a_load_has_its_own_spelling(project):
    files = [
        project.write("a.csv", file_of("25/04/2024", "03/04/2024")),
        project.write("b.csv", file_of("04/25/2024", "03/04/2024")),
    ]
    project.cli("load", *files, "--table", "t")
    assert loaded(project) == ["2024-04-25", "2024-04-03", "2024-04-25", "2024-03-04"]


def test_a_typed_column_takes_other_spellings_but_no_guess(project, load):
    load("id,v,d\n0,1.5,2024-01-01\n")
    load("id;v;d\n1;1.234,567;25.04.2024\n", name="b.csv")
    assert project.sql("select v, d from t where id = 1") == [("1234.567", "2024-04-25")]
    assert "decimal" in load("id|v|d\n2|1,234|2024-01-01\n", name="c.csv", code=1).err
    assert "cannot hold '1.5'" in load("id;v;d\n2;1.5;2024-01-01\n", "--decimal", ",", name="d.csv", code=1).err


def test_an_odd_spelling_far_down_a_file_is_found(project, load):
    load("id,v\n" + "1,1000.25\n" * 600_000 + '2,"1,000.25"\n')
    assert project.sql("select count(distinct v), max(typeof(v)) from t") == [(1, "DECIMAL(18,2)")]


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.decimals(-(10**9), 10**9, places=2), st.dates(date(1000, 1, 1))), max_size=8),
    st.sampled_from([("", "."), (",", "."), (".", ","), ("\u00a0", ","), ("", ","), ("'", ".")]),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y"]),
)
def test_any_amounts_and_dates_come_back_from_any_spelling(project, load, rows, marks, date_format):
    rows = [(Decimal("0.25"), date(2024, 4, 25)), *rows]
    spelled = str.maketrans({",": marks[0], ".": marks[1]})
    lines = (f"{amount:,f}".translate(spelled) + f";{day:{date_format}}\n" for amount, day in rows)
    project.sql("drop table if exists t")
    load("amount;day\n" + "".join(lines))
    found = project.sql("select amount, day from t")
    assert [(Decimal(amount), date.fromisoformat(day)) for amount, day in found] == rows


def test_an_id_that_a_spreadsheet_has_rounded_is_not_taken_for_a_number(project, load):
    load(file_of("1234567890123456"))
    assert "cannot hold" in load(file_of("1.23457E+15"), name="b.csv", code=1).err
    project.sql("drop table t")
    assert "rounded ids" in load(file_of("12", "1.23457E+15")).err
    assert loaded(project) == ["12", "1.23457E+15"]


def test_three_digits_after_a_point_do_not_widen_a_column_on_a_guess(load):
    load(file_of("1234", separator="\t"))
    assert "decimal" in load(file_of("1.500", separator="\t"), name="b.csv", code=1).err


@pytest.mark.parametrize(
    ("values", "options", "warning"),
    [
        (["2024-02-01", "2024-02-30"], [], "'2024-02-30' is not a date"),
        (["25/04/2024", "31/04/2024"], [], "'31/04/2024' is not a date"),
        (["2,5", "1.5"], ["--decimal", ","], "'1.5' is not a number"),
    ],
)
def test_a_cell_that_only_looks_like_the_others_is_named(load, values, options, warning):
    assert f"a.csv:3: {warning}" in load("a;b\n" + "".join(f"x;{value}\n" for value in values), *options).err


def test_network_addresses_are_not_numbers_in_groups(project, load):
    load("a;b\nx;192.168.100.200\ny;10.100.100.100\n")
    assert project.sql("select b from t") == [("192.168.100.200",), ("10.100.100.100",)]


def test_a_stop_is_noticed_while_spellings_are_worked_out(project, monkeypatch):
    handle = milkrun.Project(project.root)
    monkeypatch.setattr(Spellings, "survey", lambda *_: pytest.fail("the rows were read again after the stop"))
    add = TypeInference.add
    monkeypatch.setattr(TypeInference, "add", lambda *arguments: (add(*arguments), handle.stop.request("cancelled")))
    with pytest.raises(Stopped):
        handle.load(project.write("a.csv", "a;b\nx;1,5\n"), "t")
