"""Files and keys that could lose or double rows, or change a figure, without a word."""

import json

import pytest
from support.files import workbook, zipped


def two_sheets(book):
    south = book.create_sheet("South")
    south.append(["x"])
    south.append([2])


@pytest.mark.parametrize(
    ("name", "content", "key", "first", "second"),
    [
        ("a.xlsx", workbook([["x"], [1]], two_sheets), "sheet", "Sheet", "South"),
        ("a.zip", zipped({"n.csv": "x\n1\n", "s.csv": "x\n2\n"}), "member", "n.csv", "s.csv"),
        ("a.json", b'{"n": [{"x": 1}], "s": [{"x": 2}]}', "records", "n", "s"),
    ],
    ids=["sheet", "member", "records"],
)
def test_another_part_of_a_loaded_file_is_refused_and_not_purged(inbox, name, content, key, first, second):
    inbox.write(f"inbox/{name}", content)
    task = f"tasks: {{l: {{load: {{stage: inbox, pattern: {name}, table: t, {key}: %s}}}}}}"
    inbox.pipeline(task % first)
    inbox.run()
    for keys in (second, f"{second}, purge: true"):
        inbox.pipeline(task % keys)
        assert "give each part a table" in inbox.run(code=1).text
    assert inbox.files("inbox") == [name] and inbox.sql("select x from t") == [(1,)]
    inbox.run("--reload")
    assert inbox.sql("select x from t") == [(2,)]


@pytest.mark.parametrize(
    ("name", "content", "option"),
    [
        ("a.xlsx", workbook([["x"], [1]]), "--sheet=sheet"),
        ("a.zip", zipped({"n.csv": "x\n1\n"}), "--member=*.csv"),
        ("a.json", b'{"n": [{"x": 1}]}', "--records=n"),
    ],
    ids=["sheet", "member", "records"],
)
def test_naming_the_part_that_was_taken_by_default_loads_nothing(project, load, name, content, option):
    for options in ([], [option], []):
        load(content, *options, name=name)
    assert project.sql("select x from t") == [(1,)]


@pytest.mark.parametrize(
    ("task", "keys", "said"),
    [
        ("after: a,", "table: t, sheet: South", "give each part a table"),
        ("", "table: u, purge: true", 'before "a" has loaded them'),
        ("after: a, always: true,", "table: u, purge: true", 'before "a" has loaded them'),
        ("after: a,", "table: u, purge: true", None),
        ("after: a,", "table: u, purge: true, on_change: replace", "added to the old ones"),
        ("for_each: [{n: 1}],", "table: u, mode: replace", "each row would replace"),
        ("", "table: u, date_format: ['%d/%m/%Y', 'MM/DD/YYYY']", "two different days"),
        ("", "table: u, date_format: ['%d/%m/%Y', '%m/%d/%Y %H:%M']", "two different days"),
        ("", "table: u, date_format: ['%d.%m.%Y', '%m/%d/%Y', '%d.%m.%y', '%b %d %Y', '%d %b %Y']", None),
    ],
)
def test_validate_refuses_loads_that_would_lose_or_double_rows(inbox, task, keys, said):
    inbox.pipeline(f"""
        tasks:
          a: {{load: {{stage: inbox, pattern: '*.xlsx', table: t}}}}
          b: {{{task} load: {{stage: inbox, pattern: '*.xlsx', {keys}}}}}
    """)
    assert (said or "") in inbox.cli("validate", code=2 if said else 0).text


def test_two_rows_cannot_replace_one_table(inbox):
    inbox.write("inbox/a.csv", "x\n1\n")
    inbox.write("inbox/b.csv", "x\n2\n")
    pipeline = """
        tasks:
          l:
            for_each: [%s]
            load: {stage: inbox, pattern: "{{ row.file }}.csv", table: "{{ row.into }}", mode: replace}
    """
    inbox.pipeline(pipeline % "{file: a, into: t}, {file: b, into: T}")
    assert "would replace its rows" in inbox.run(code=1).text
    assert inbox.sql("select x from t") == [(1,)]
    inbox.pipeline(pipeline % "{file: b, into: t}, {file: a, into: u}")
    inbox.run()
    assert inbox.sql("select x from t") == [(2,)]


@pytest.mark.parametrize(
    ("rows", "bad"),
    [
        ("A;1,000.50/B;(20.25)/Total;980.25", 1),
        ("A;100,50/B;20,25-/Summe;80,25", 1),
        ("A;100,50/B;−20,25/Summe;80,25", 1),
        *((f"A;1,53/B;2,58/C;7,21/{label};11,32", 1) for label in ("Gesamtergebnis", "Razem", "Итого")),
        *((f"A;1,50/B;2,50/{label};4,00", 1) for label in ("Totale complessivo", "Totals", "Total for March")),
        ("A;10,17/B;20,21/C;5,03/Kokku;35,41", 1),
        ("A;1.33/B;1.33/C;1.33/Total;4.00", 1),
        ("A;1.50/B;2.50/Subtotal;4.00/VAT;0.80/Total;4.80", 2),
        ("A;1.50/B;2.50/Total;4.00/;/Prepared by: Ann;", 2),
        ("A;1.50/B;2.50/Total;4.00//Erstellt von;Ann", 2),
        ("A;1/B;2/Subtotal;3/C;4/Total;7", 2),
        ("Shell;10/BP;20/Total;30/Eni;5", 0),
        ("Shell;10/BP;20/Total;15/Eni;", 0),
        ("Shell;10/BP;20/TotalEnergies;", 0),
        ("A;100/B;200/C;300/D;600", 0),
        ("Rent;10/Fuel;20/Tax;5", 0),
    ],
)  # fmt: skip
def test_totals_are_bad_rows_and_honest_rows_are_not(project, load, rows, bad):
    load("name;n\n" + rows.replace("/", "\n") + "\n", "--on-error", "continue", "--totals", "reject")
    assert project.sql("select rejected_count from milkrun.loads") == [(bad,)]


def test_between_semicolons_another_columns_point_does_not_make_thousands(project, load):
    second = "Beleg;Liter;Lat\n2;38,125;48.13\n"
    assert "could have decimals or thousands" in load(second, name="b.csv", code=1).err
    load("Beleg;Liter;Lat\n1;41,25;52.52\n")
    load(second, name="b.csv")
    assert project.sql("select Liter from t order by Beleg") == [("41.250",), ("38.125",)]


@pytest.mark.parametrize(
    "content", ["id,v\n4.00638E+12,1\n4.00638E+12,2\n", "id;v\n007;1\n4,00638E+12;2\n"], ids=["point", "comma"]
)
def test_a_rounded_id_is_no_key(load, content):
    assert "a spreadsheet has rounded" in load(content, "--mode", "merge", "--key", "id", code=1).err


@pytest.mark.parametrize(("stages", "expected"), [("", [(11,)]), (", old: {url: inbox}", [(10,), (11,)])])
def test_a_file_corrected_after_its_stage_has_moved_is_a_changed_file(inbox, stages, expected):
    inbox.pipeline("tasks: {l: {load: {stage: inbox, pattern: a.csv, table: t, on_change: replace}}}")
    inbox.write("inbox/a.csv", "x\n10\n")
    inbox.run()
    (inbox.root / "inbox").rename(inbox.root / "moved")
    inbox.settings(f"stages: {{inbox: {{url: moved}}{stages}}}")
    inbox.write("moved/a.csv", "x\n11\n")
    inbox.run()
    assert inbox.sql("select x from t order by x") == expected


def test_the_advice_on_a_changed_file_tells_a_correction_from_further_rows(load):
    load("x\n1\n")
    correction, further = load("x\n22\n", code=1).err.split("further rows")
    assert "--reload" in correction and "a name of its own" in further


def test_a_date_format_that_fits_no_value_is_reported(load):
    assert "a.csv:2: '25.04.2024' is not a date" in load("a,d\nx,25.04.2024\n", "--date-format", "%m/%d/%Y").err


def test_stored_numbers_load_beside_numbers_typed_with_a_comma(project, load):
    load(workbook([["a", "n"], ["x", 12.5], ["y", "1.234,50"], ["z", 3]]), "--decimal", ",", name="a.xlsx")
    assert project.sql("select n from t") == [("12.50",), ("1234.50",), ("3.00",)]


def test_a_date_format_leaves_other_json_strings_as_they_are(project, load):
    load(json.dumps([{"day": "31/01/2024", "seat": "12E"}]), "--date-format", "%d/%m/%Y", name="a.json")
    assert project.sql("select day, seat from t") == [("2024-01-31", "12E")]


@pytest.mark.parametrize("title", ["Sales, March", "Report date,2024-03-01"])
def test_a_title_as_wide_as_a_table_of_text_is_not_its_header(load, title):
    assert "`skip_rows: 2`" in load(f"{title}\n\nname,city\nAnn,Pune\nBo,Rome\n", code=1).err


def test_decimal_applies_to_json_strings_beside_a_date_format(project, load):
    content = json.dumps([{"day": "31/01/2024", "n": "1 234,50"}])
    load(content, "--date-format", "%d/%m/%Y", "--decimal", ",", "--column", "n=decimal(8,2)", name="a.json")
    assert project.sql("select n from t") == [("1234.50",)]
