"""Amounts and dates load as their clean twins would, on each day alike, or the load stops with advice that works."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.advice import load_as_advised
from support.files import workbook

import milkrun
from milkrun.core import clock
from milkrun.tasks.load.formats import Spellings


def column(*values, separator=","):
    return f"id{separator}v\n" + "".join(f'r{at}{separator}"{value}"\n' for at, value in enumerate(values))


def load(project, name, content, *options, code=0):
    return project.cli("load", project.write(f"{name}.csv", content), "--table", "t", *options, code=code)


def values(project, name="v"):
    return [value for (value,) in project.sql(f"select {name} from t order by _file, id")]


def offers(project, path, **keys):
    with pytest.raises(milkrun.MilkrunError) as refusal:
        milkrun.Project(project.root).load(path, "t", **keys)
    return refusal.value.details["keys"]


@pytest.fixture
def in_2027(monkeypatch):
    """Which years of two digits are plausible depends on the present one."""
    monkeypatch.setattr(clock, "now", lambda: datetime(2027, 1, 2, tzinfo=UTC))


@pytest.mark.parametrize(("choice", "lat"), [(0, "48.135"), (1, 48135)])
def test_a_coordinate_beside_decimal_commas_stops_and_each_advice_keeps_the_price(project, choice, lat):
    path = project.write("a.csv", "city;lat;price\nMuenchen;48.135;12,50\n")
    assert load_as_advised(project, path, choice)
    assert project.sql("select lat, price from t") == [(lat, "12.50")]


def test_decimal_takes_a_mapping_in_yaml_and_on_the_command_line(shop):
    shop.write("inbox/a.csv", "id;v;price\na;48.135;12,50\n")
    shop.pipeline('tasks:\n  l:\n    load: {stage: inbox, pattern: "*.csv", table: t, decimal: {V: "."}}')
    shop.run()
    load(shop, "z", "id;v;price\nb;1,500;1.500\n", "--decimal", "v=,", "--decimal", "price=.")
    assert sorted(shop.sql("select v, price from t")) == [("1.500", "1.500"), ("48.135", "12.500")]
    assert '"decimal" names "w"' in load(shop, "y", "id;v;price\nc;1;1\n", "--decimal", "w=,", code=1).err


@pytest.mark.parametrize(
    ("separator", "first", "second", "expected"),
    [
        (";", "48.1351", "53.551", "53.5510"),
        ("\t", "12.50", "1.234", "1.234"),
        (",", "12.50", "1,234", "1234.00"),
        (",", "12,5", "1.234", "1234.0"),
        (";", "12,5", "1.234", "1234.0"),
        (",", "25/04/2024", "03/05/2024", "2024-05-03"),
        (",", "04/25/2024", "03/05/2024", "2024-03-05"),
        (",", "31-Mar-99", "09-Mar-11", "2011-03-09"),
    ],
)
def test_day_two_reads_as_day_one_did(shop, separator, first, second, expected):
    load(shop, "a", column(first, separator=separator))
    load(shop, "b", column(second, separator=separator))
    assert values(shop)[1] == expected


def test_each_column_keeps_its_own_mark(project):
    load(project, "a", "id;v;price\na;48.1351;12,50\n")
    load(project, "b", "id;v;price\nb;53.551;1.200\n")
    load(project, "c", "id;v;price\nc;50.111;0,5\n")
    assert values(project) == ["48.1351", "53.5510", "50.1110"]
    assert values(project, "price") == ["12.50", "1200.00", "0.50"]


def test_a_plain_column_settles_its_mark_without_a_second_pass(project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Spellings, "survey", lambda *_: pytest.fail("the rows were read again"))
        load(project, "a", column("48.1351"))
        load(project, "b", column("53.551"))
    assert project.sql("select column_name, value from milkrun.conventions") == [("v", ".")]


@pytest.mark.parametrize(
    ("first", "other", "unclear", "expected"),
    [("25/04/2024", "04/26/2024", "03/05/2024", "2024-04-26"), ("1,5", "2.5", "1.234", "2.5")],
)
def test_a_file_that_contradicts_the_memory_is_read_as_it_is_and_ends_the_trust(
    project, first, other, unclear, expected
):
    load(project, "a", column(first, separator=";"))
    assert "earlier files" in load(project, "b", column(other, separator=";")).err
    assert values(project)[1] == expected
    assert "could" in load(project, "c", column(unclear, separator=";"), code=1).err


def test_a_change_in_one_column_ends_the_trust_in_the_others(project):
    load(project, "a", "id,v,w\na,25/04/2024,25/04/2024\n")
    load(project, "b", "id,v,w\nb,,04/26/2024\n")
    load(project, "c", "id,v,w\nc,03/05/2024,\n", code=1)
    load(project, "d", "id,v,w\nd,03/05/2024,04/26/2024\n")
    assert values(project)[-1] == "2024-03-05"


def test_a_new_column_that_disagrees_with_the_memory_stops_the_load(project):
    load(project, "a", "id,v\na,25/04/2024\n")
    assert "day first or month first" in load(project, "b", "id,v,w\nb,03/05/2024,04/26/2024\n", code=1).err


def test_keys_beat_the_memory_and_leave_it_in_doubt(project):
    load(project, "a", "id;v;d\na;1,5;25/04/2024\n")
    load(project, "b", "id;v;d\nb;1.234;03/05/2024\n", "--decimal", ".", "--date-format", "%m/%d/%Y")
    assert project.sql("select v, d from t where id = 'b'") == [("1.234", "2024-03-05")]
    load(project, "c", "id;v;d\nc;1.234;\n", code=1)
    load(project, "d", "id;v;d\nd;;03/05/2024\n", code=1)


def test_feeds_with_different_separators_keep_their_own_memory(project):
    for name, separator, value in [("a", ";", "1,5"), ("b", ",", "2.5"), ("c", ";", "1.234"), ("d", ",", "1.234")]:
        load(project, name, column(value, separator=separator))
    assert values(project) == ["1.500", "2.500", "1234.000", "1.234"]
    load(project, "e", column("1,234", separator="|"), code=1)


@pytest.mark.parametrize("forget", ["drop table milkrun.conventions", "drop table t"])
def test_a_table_with_no_memory_stops_at_an_unclear_date(project, forget):
    load(project, "a", column("25/04/2024"))
    project.sql(forget)
    assert "date_format" in load(project, "b", column("03/05/2024"), code=1).err


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["09-Mar-11", "31-Mar-11"], ["2011-03-09", "2011-03-31"]),
        (["4/25/24", "3/5/24"], ["2024-04-25", "2024-03-05"]),
        (["25.03.99"], ["1999-03-25"]),
        (["+1500.00", "-12.50", "+9.00"], ["1500.00", "-12.50", "9.00"]),
        (["+5", "-3"], [5, -3]),
        (["$15.00", "($9.23)", "$4.00"], ["15.00", "-9.23", "4.00"]),
        (["-$1,200.50", "$-1", "$(2)", "+$3", "0"], ["-1200.50", "-1.00", "-2.00", "3.00", "0.00"]),
        (["1.250,50 €", "-3€", "4,00- €"], ["1250.50", "-3.00", "-4.00"]),
        (["CHF 1'250.50", "3 CHF"], ["1250.50", "3.00"]),
        (["R$ 12,50"], ["12.50"]),
    ],
)
def test_a_spelling_with_one_plausible_reading_loads(project, in_2027, written, expected):
    load(project, "a", column(*written))
    assert values(project) == expected


@pytest.mark.parametrize(
    "written",
    [
        ["+4420794600", "+4420794601"], ["+44", "+1"], ["+1.5551234567"], ["+44 207 946 000"], ["CAD100"],
        ["INV 100"], ["$5", "€5"], ["12%"], ["$5", "free"], ["$5$"],
    ],
)  # fmt: skip
def test_what_may_be_no_amount_stays_text(project, written):
    load(project, "a", column(*written))
    assert values(project) == written


def test_a_plus_joins_whole_numbers_only_if_they_had_signs_before(project):
    load(project, "a", "id,v,phone\na,+5,4420794600\nb,-3,4420794601\n")
    load(project, "b", "id,v,phone\nc,+7,4420794602\n")
    assert values(project) == [5, -3, 7]
    assert "cannot hold '+4420794603'" in load(project, "c", "id,v,phone\nd,1,+4420794603\n", code=1).err


@pytest.mark.parametrize("options", [[], ["--column", "v=decimal(12,2)"]])
def test_the_currency_is_named_and_a_later_file_in_another_stops(shop, options):
    assert "amounts in $" in load(shop, "a", column("$15.00", "($9.23)"), *options).err
    load(shop, "b", column("$4.00"), *options)
    message = load(shop, "c", column("€4.00"), *options, code=1).err
    assert "holds amounts in $, and '€4.00' is in another currency" in message and "set `" not in message
    assert values(shop) == ["15.00", "-9.23", "4.00"]


def test_a_column_that_is_dropped_takes_its_memory_along(project):
    load(project, "a", "id,v,day\na,$1,25/04/2024\n")
    project.sql("alter table t drop column v; alter table t drop column day")
    assert "day first or month first" in load(project, "b", "id,day\nb,03/04/2024\n", code=1).err
    load(project, "c", column("€1"))
    assert values(project) == [None, 1]


def test_doubt_in_a_column_that_is_left_out_stops_nothing(project):
    load(project, "a", "id;v\na;1\n")
    load(project, "b", "id;v;day;lat\nb;2;03/04/2024;48.135\n", "--new-columns", "ignore")
    assert values(project) == [1, 2]


def test_a_text_column_keeps_its_signs(project):
    project.sql("create table t (id text, v text, _file text)")
    load(project, "a", column("$15.00", "+1.50"))
    assert values(project) == ["$15.00", "+1.50"]


def test_three_digits_of_money_are_not_taken_for_decimals(project):
    load_as_advised(project, project.write("a.csv", column("1.250 €")), choice=1)
    assert values(project) == [1250]


@pytest.mark.parametrize(
    ("written", "keys", "choice", "expected"),
    [
        (["25.03.24"], {}, 0, ["2024-03-25"]),
        (["25.03.24"], {}, 1, ["2025-03-24"]),
        (["09-Mar-11"], {}, 0, ["2011-03-09"]),
        (["31-Mar-55"], {}, 0, ["2055-03-31"]),
        (["03/05/2024 06:30"], {}, 0, ["2024-05-03T06:30:00"]),
        (["03/05/2024"], {}, 1, ["2024-03-05"]),
        (["03/05/2024"], {}, 2, ["03/05/2024"]),
        (["1,234"], {}, 0, [1234]),
        (["1.5", "2,5"], {}, 0, ["1.5", "2,5"]),
        (["12%", "-0.5 %", "(150%)"], {"columns": {"v": "decimal(9,3)"}}, 0, ["0.120", "-0.005", "-1.500"]),
        (["12%", "7,5%"], {"columns": {"v": "decimal(9,3)"}}, 1, ["12.000", "7.500"]),
        (["12%"], {"columns": {"v": "integer"}}, 0, [12]),
        (["45407", "2024-01-02"], {"columns": {"v": "date"}}, 0, ["2024-04-25", "2024-01-02"]),
        (["45407.25"], {"columns": {"v": "timestamp"}}, 0, ["2024-04-25T06:00:00"]),
        (["20120102"], {"columns": {"v": "date"}}, 0, ["2012-01-02"]),
        (["25-03-24"], {"columns": {"v": "date"}}, 0, ["2024-03-25"]),
        (["04/25/2024"], {"columns": {"v": "date"}, "date_format": "%d/%m/%Y"}, 0, ["2024-04-25"]),
        (["1", "n/a", "-", "?"], {"columns": {"v": "integer"}, "null_values": ["?"]}, 0, [1, None, None, None]),
        (["1.5"], {"columns": {"v": "float"}, "decimal": ","}, 0, [1.5]),
        (["1", "B45"], {"columns": {"V": "integer"}}, 0, ["1", "B45"]),
        (["1", "B45"], {"columns": {"v": "integer"}}, 1, [1]),
    ],
)
def test_the_advice_of_a_refusal_loads_the_file(project, in_2027, written, keys, choice, expected):
    assert load_as_advised(project, project.write("a.csv", column(*written)), choice, **keys) != keys
    assert values(project) == expected


@pytest.mark.parametrize(
    ("content", "keys", "expected"),
    [
        ("v;w\n25.03.24;04/25/2024\n", {}, ("2024-03-25", "2024-04-25")),
        ("v;w\n20240325;25/04/2024\n", {"columns": {"v": "date"}}, ("2024-03-25", "2024-04-25")),
        ("v;w\n45376;45407\n", {"columns": {"v": "date"}}, ("2024-03-25", 45407)),
        ("v;w\n45376;25/04/2024\n", {"columns": {"v": "date"}}, ("2024-03-25", "2024-04-25")),
        ("v;w\n1.5;2,5\n", {"columns": {"v": "float"}, "decimal": ","}, (1.5, "2.5")),
    ],
)
def test_advice_for_one_column_does_not_spoil_another(project, in_2027, content, keys, expected):
    load_as_advised(project, project.write("a.csv", content), **keys)
    assert project.sql("select v, w from t") == [expected]


def test_stored_day_counts_are_read_too(project):
    pq.write_table(pa.table({"id": ["a"], "v": [45407]}), parquet := project.root / "a.parquet")
    for path in (parquet, project.write("b.xlsx", workbook([["id", "v"], ["b", 45408]]))):
        load_as_advised(project, path, columns={"v": "date"})
    assert values(project) == ["2024-04-25", "2024-04-26"]


def test_a_new_column_that_is_refused_can_be_added_or_left_out(project):
    load(project, "a", column(1))
    load_as_advised(project, project.write("b.csv", "id,v,w\nb,2,3\n"), 1, new_columns="fail")
    load_as_advised(project, project.write("c.csv", "id,v,w\nc,2,4\n"), 0, new_columns="fail")
    assert values(project, "w") == [None, None, 4]


@pytest.mark.parametrize(("last", "is_offered"), [("x", False), ("1", True)])
def test_on_error_is_offered_only_if_the_file_has_a_good_row_however_far_down(project, last, is_offered):
    files = [
        project.write("a.csv", "id,v\na,1\n"),
        project.write("b.csv", "id,v\n" + f"{'b' * 100},x\n" * 100_000 + f"b,{last}\n"),
        project.write("c.csv", "id,v\nc,1\n"),
    ]
    assert ({"on_error": "continue"} in offers(project, files, columns={"v": "integer"})) == is_offered


def test_a_code_loses_its_spreadsheet_wrapper_and_stays_text(project):
    load(project, "a", 'id,v,w\na,="00501",="12345"\nb,"=""00502""",="12346"\n')
    assert project.sql("select v, w from t order by id") == [("00501", "12345"), ("00502", "12346")]


def test_a_merge_stops_until_the_keys_in_the_table_have_lost_their_wrapper(shop):
    shop.sql("""create table t (id text, v int); insert into t values ('="00501"', 1)""")
    merge = ("a", 'id,v\n="00501",2\n', "--mode", "merge", "--key", "id")
    shop.sql(load(shop, *merge, code=1).err.partition("first run: ")[2])
    load(shop, *merge)
    assert shop.sql("select id, v from t") == [("00501", 2)]


@pytest.mark.parametrize(("key", "may"), [("100", True), ("25 Apr 2024", False), ("1,200,300", False), ("TRUE", False)])
def test_a_key_becomes_text_only_if_the_files_will_still_match_it(project, key, may):
    merge = ("--mode", "merge", "--key", "v")
    load(project, "a", column(key), *merge)
    assert ("text" in load(project, "b", column("B45", key), *merge, code=1).err) == may
    load(project, "b", column("B45", key), *merge, "--column", "v=text", code=0 if may else 1)
    assert len(values(project)) == 1 + may


def test_a_column_of_whole_numbers_becomes_text_as_advised(shop):
    load(shop, "a", column(100))
    assert load_as_advised(shop, shop.write("b.csv", column("B45"))) == {"columns": {"v": "text"}}
    load(shop, "c", column("007"), "--column", "v=text")
    load(shop, "d", column("008"))
    assert values(shop) == ["100", "B45", "007", "008"]


@pytest.mark.parametrize("stored", [["1.5", "1.25"], ["$5"]])
def test_a_column_whose_text_would_differ_from_its_files_is_not_made_text(project, stored):
    load(project, "a", column(*stored))
    assert offers(project, project.write("b.csv", column("B45"))) == []
    assert "alter the column" in load(project, "b", column("B45"), "--column", "v=text", code=1).err


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n1.5,2024-01-02\n", {}),
        ("a;b\n1,5;25.04.2024\n", {"decimal": ",", "date_format": ["%d.%m.%Y"]}),
        ("a;b\n1,5;48.1351\n", {"decimal": {"a": ",", "b": "."}}),
        ("a,b\n4/25/2024,31-Mar-99\n", {"date_format": ["%m/%d/%Y", "%d-%b-%y"]}),
        ("a,b\n25/04/2024,04/25/2024\n", {}),
    ],
)
def test_the_settled_keys_read_a_file_as_it_was_read(project, monkeypatch, content, expected):
    found, conventions = [], Spellings.conventions
    monkeypatch.setattr(Spellings, "conventions", lambda self: found.append(self.settled_keys()) or conventions(self))
    load(project, "a", content)
    assert found == [expected]
    milkrun.Project(project.root).load(project.root / "a.csv", "pinned", **expected)
    assert project.sql("select a, b from pinned") == project.sql("select a, b from t")


AMOUNTS = st.builds(
    lambda digits, scale: Decimal(digits).scaleb(-scale), st.integers(-(10**7), 10**7), st.integers(0, 3)
)
DAYS = st.lists(st.tuples(AMOUNTS, st.dates(date(1969, 1, 1), date(2026, 12, 31))), min_size=1, max_size=3)


@settings(max_examples=60, derandomize=True)
@given(
    days=st.tuples(DAYS, DAYS),
    style=st.sampled_from([",,.", ", .", "\t'.", ";,.", ";.,", "; ,", ";_,", "|_."]),
    sign=st.sampled_from(["-{}", "({})", "{}-", "−{}"]),
    unit=st.sampled_from(["{}", "+{}", "${}", "{} €", "CHF {}"]),
    date_format=st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%d"]),
)
def test_two_days_of_any_spelling_load_as_the_clean_values_or_stop(project, days, style, sign, unit, date_format):
    separator, marks = style[0], str.maketrans({",": style[1].strip("_"), ".": style[2]})

    def spelled(amount):
        digits = f"{abs(amount):,f}".translate(marks)
        return sign.format(unit.lstrip("+").format(digits)) if amount < 0 else unit.format(digits)

    project.sql("drop table if exists t")
    loaded = []
    for number, rows in enumerate(days):
        lines = [
            ("id", "v", "d"),
            *((f"r{number}{at}", spelled(v), f"{d:{date_format}}") for at, (v, d) in enumerate(rows)),
        ]
        content = "".join(separator.join(f'"{cell}"' for cell in line) + "\n" for line in lines)
        if (outcome := load(project, f"day{number}", content, code=None)).code:
            assert "set `" in outcome.err
        else:
            loaded += rows
    if loaded:
        # `(5)` and `+5` may be codes, so a column of them is text, which has to be as it was written.
        is_text = project.sql("select typeof(v) from t limit 1") == [("VARCHAR",)]
        assert [v if is_text else Decimal(v) for v in values(project)] == [
            spelled(v) if is_text else v for v, _ in loaded
        ]
        assert values(project, "d") == [str(d) for _, d in loaded]
