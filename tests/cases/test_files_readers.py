"""Headers, widths, quotes and disguises of text files."""

import gzip

import pytest
from support.advice import load_as_advised
from support.files import workbook, zipped

import milkrun


@pytest.fixture
def loaded(project):
    """The names and rows of a file. Only with `advised`, the number of the advice to take, may it be refused."""

    def loaded(content, name="a.csv", advised=None, **keys):
        path = project.write(name, content if isinstance(content, bytes) else content.encode())
        if advised is None:
            milkrun.Project(project.root).load([path], "t", **keys)
        else:
            assert load_as_advised(project, [path], advised, **keys) != keys
        rows = project.cli("sql", "select * exclude (_file) from t", "--json").json
        return [tuple(rows[0]), *(tuple(row.values()) for row in rows)]

    return loaded


YEARS = [("Region", "Units 2023", "Units 2024", "Sales 2023", "Sales 2024"), ("N", 1, 2, 30, 40), ("S", 5, 6, 70, 80)]


@pytest.mark.parametrize("keys", [{}, {"header_rows": 2}])
@pytest.mark.parametrize(
    "header",
    [
        "Region,Units,,Sales,\n,2023,2024,2023,2024",
        ",Units,,Sales,\nRegion,2023,2024,2023,2024",
        "Region,Units,Units,Sales,Sales\nRegion,2023,2024,2023,2024",
        "Report,,,,\n\n,Units,,Sales,\nRegion,2023,2024,2023,2024",
    ],
)
def test_labels_over_years_are_joined(loaded, header, keys):
    assert loaded(f"{header}\nN,1,2,30,40\nS,5,6,70,80\n", **keys) == YEARS


def test_merged_cells_over_years_are_joined(loaded):
    def merge(book):
        for cells in ("A1:A2", "B1:C1", "D1:E1"):
            book.active.merge_cells(cells)

    rows = [["Region", "Units", None, "Sales"], [None, 2023, 2024, 2023, 2024], *YEARS[1:]]
    assert loaded(workbook(rows, merge), "a.xlsx") == YEARS


def test_a_header_whose_upper_line_passes_for_a_title_takes_no_data(loaded):
    content = "Size,,\nw,h,d\n1,2,3\n4,5,6\n"
    assert loaded(content, header_rows=2) == [("Size w", "Size h", "Size d"), (1, 2, 3), (4, 5, 6)]


@pytest.mark.parametrize(
    ("content", "choice", "rows"),
    [
        ("ship,speed\n,knots\na,1\nb,2\n", 0, [("ship", "speed knots"), ("a", 1), ("b", 2)]),
        ("k,v\ntext,real\nid,mol\na,1\nb,2\n", 0, [("k text id", "v real mol"), ("a", 1), ("b", 2)]),
        ("k,v\nc,open\na,1\nb,2\n", 0, [("k", "v"), ("c", "open"), ("a", "1"), ("b", "2")]),
        ("k,v\nkey,kg\na,1\nb,2\n", 1, [("k key", "v kg"), ("a", 1), ("b", 2)]),
        (
            "k,a,a,b,b\n,1,2,1,2\nx,3,4,5,6\ny,5,6,7,9\n",
            1,
            [("k", "a", "a_2", "b", "b_2"), (None, 1, 2, 1, 2), ("x", 3, 4, 5, 6), ("y", 5, 6, 7, 9)],
        ),
        ("Ann,1990\nBob,1985\n", 0, [("column_1", "column_2"), ("Ann", 1990), ("Bob", 1985)]),
        ("0.9,0.5,0.1\n" + "7,8,9\n" * 3, 1, [("0.9", "0.5", "0.1"), *[(7, 8, 9)] * 3]),
        (",0.5,0.1\n" + "7,8,9\n" * 3, 1, [("column_1", "0.5", "0.1"), *[(7, 8, 9)] * 3]),
        ("Sales,,\n\n1,2,4\n3,4,5\n", 0, [("column_1", "column_2", "column_3"), (1, 2, 4), (3, 4, 5)]),
        ("v\ntbd\n3\n2\n", 0, [("v",), ("tbd",), ("3",), ("2",)]),
        ("k,\nann,-\nbob,7\n", 1, [("k", "column_2"), ("ann", "-"), ("bob", "7")]),
        ("Made by,Ann, today\nx,y\n1,2\n3,4\n", 0, [("x", "y"), (1, 2), (3, 4)]),
        ("a,b\nx,5,p\ny,6,\n", 0, [("a", "b", "column_3"), ("x", 5, "p"), ("y", 6, None)]),
        ('"a","b"\n"1","x",5\n"2","y",6\n', 0, [("column_1", "a", "b"), (1, "x", 5), (2, "y", 6)]),
        ("a,b\nq,x,5\nr,y,6\n", 1, [("column_1", "a", "b"), ("q", "x", 5), ("r", "y", 6)]),
        ("a,b,c\nx,5\ny,6\n", 0, [("a", "b", "c"), ("x", 5, None), ("y", 6, None)]),
        (",a,b\nx,5\ny,6\n", 0, [("a", "b"), ("x", 5), ("y", 6)]),
        ('a,b,c\r\nx,5,p\r\n"y\nz",6\r\nw,7,q', 0, [("a", "b", "c"), ("x", 5, "p"), ("y\nz", 6, None), ("w", 7, "q")]),
        ("1,x\n2,y\n", 0, [("column_1", "column_2"), (1, "x"), (2, "y")]),
        ("Sales,,\na,b,c\nd,e,f\n", 0, [("a", "b", "c"), ("d", "e", "f")]),
        ("a;b,c\nx;y,z\n", 0, [("a", "b,c"), ("x", "y,z")]),
        ("a~b\n1~2\n", 0, [("a", "b"), (1, 2)]),
        ('"Best" of\na,b\n1,2\n', 0, [("a", "b"), (1, 2)]),
        ('a,b\n1,"Best" of\n2,x\n', 0, [("a", "b"), (1, '"Best" of'), (2, "x")]),
        ("a,b\n1,año €\n".encode("cp1252"), 0, [("a", "b"), (1, "año €")]),
        ("a,b\n1,ñ\n".encode("utf-16-le"), 0, [("a", "b"), (1, "ñ")]),
        ("a,b\n1,ñ\n".encode("utf-16-be"), 0, [("a", "b"), (1, "ñ")]),
        ('{"next": 2, "page": {"rows": [{"a": 1}]}, "data": [{"a": 2}]}', 0, [("a",), (2,)]),
        (workbook([["a"], [1]]), 0, [("a",), (1,)]),
        ("key,value\n" + "k,v\n" * 22 + "x,y,z\n" + "1,2,3\n" * 30, 0, [("x", "y", "z"), *[(1, 2, 3)] * 30]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_the_advice_of_a_refusal_loads_the_right_rows(loaded, content, choice, rows):
    assert loaded(content, advised=choice) == rows


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xls", "a\tb\n1\tñ\n".encode("cp1252")),
        ("a.xlsx", "a,b\n1,ñ\n2,ñ\n"),
        ("a.asc", "a,b\n1,ñ\n"),
        ("a.zip", zipped({"read me.txt": "x", "d[1].csv": "a,b\n1,ñ\n"})),
    ],
    ids=["xls", "xlsx", "asc", "zip"],
)
def test_the_advice_for_a_misnamed_or_packed_file_loads_it(loaded, name, content):
    assert loaded(content, name, advised=0)[:2] == [("a", "b"), (1, "ñ")]


@pytest.mark.parametrize("content", [b"a,b\nx,1,p\ny,2,q\n", b"a,b,c\nx,1\ny,2\n", b"a,b,c\nx,1\n"])
def test_rows_that_all_differ_from_the_header_are_not_offered_to_on_error(project, content):
    assert "on_error" not in project.cli("load", project.write("a.csv", content), "--table", "t", code=1).err


def test_a_first_row_that_cannot_be_names_is_data_unless_the_table_has_names(project, loaded):
    content = "399.19,74.37\n401.12,73.73\n403.05,72.73\n404.98,71.34\n"
    assert loaded(content)[:2] == [("column_1", "column_2"), ("399.19", "74.37")]
    named = project.write("0.csv", b"x,y\n1.5,2.5\n")
    refused = project.cli("load", named, project.root / "a.csv", "--table", "u", code=1)
    assert "a.csv:1: this looks like data" in refused.err


@pytest.mark.parametrize(
    "content",
    [
        "a,b\nx,1\ny,2\n\nc,d,e\n" + "p,1,2\n" * 4,
        "id,n,amt\n1,x,5\n2,y,6\n\na,b,c,d,e,f,g\n" + "1,2,3,4,5,6,7\n" * 5,
        "name,city,n,\nann,x,,\n\nbob,y,pending,late\ncy,z,1,a\nd,w,2,b\ne,v,3,c\n",
    ],
)
def test_rows_with_a_header_of_their_own_are_no_titles(loaded, content):
    with pytest.raises(milkrun.MilkrunError, match="may be a table of their own"):
        loaded(content)


def test_a_lone_row_of_years_under_too_few_names_is_data(loaded):
    assert loaded("from,\n2013,2014\n") == [("from", "column_2"), (2013, 2014)]


def test_a_row_with_a_first_value_is_not_joined_to_the_header_unasked(loaded):
    with pytest.raises(milkrun.MilkrunError, match="header_rows"):
        loaded("name,from,,to,\nann,2019,2020,2019,2020\nb,5,6,7,8\nc,5,3,3,3\n")


def test_advice_for_a_header_of_two_lines_over_text_takes_no_data(loaded):
    rows = loaded("Name,,Place,\nfirst,last,city,land\nann,lee,rome,it\nbo,li,oslo,no\n", advised=0, header_rows=2)
    assert rows[:2] == [("Name first", "Name last", "Place city", "Place land"), ("ann", "lee", "rome", "it")]


def test_advice_for_an_odd_first_row_keeps_the_names_of_the_table(loaded):
    loaded("k,v,w\na,b,c\n")
    assert loaded("k,v,w\nd,open,late\ne,1,2\nf,3,4\n", "b.csv", advised=0)[2] == ("d", "open", "late")


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('a\n"x,y"\n""\nz\n', [("x,y",), ("",), ("z",)]),
        ('a,b\n"",""\nx,y\nz,w\n', [("", ""), ("x", "y"), ("z", "w")]),
        ('"a","b"\n"x,y",""\n"z,w","v,u"\n', [("x,y", None), ("z,w", "v,u")]),
    ],
)
def test_quotes_that_a_field_needs_do_not_show_that_every_field_is_quoted(loaded, content, rows):
    assert loaded(content)[1:] == rows


def test_the_names_of_the_table_find_a_header_over_text(loaded):
    loaded("a,b,c\nd,e,f\n")
    assert loaded("Sales,,\na,b,c\ng,h,i\n", "b.csv")[1:] == [("d", "e", "f"), ("g", "h", "i")]


def test_empty_quotes_are_null_in_a_file_that_quotes_every_field(shop):
    shop.cli("load", shop.write("a.csv", b'"id","name"\n"1",""\n"",""\n"2","x"\n'), "--table", "t")
    assert shop.sql("select id, name from t order by id") == [(1, None), (2, "x")]


@pytest.mark.parametrize(("last", "nulls"), [(b'"3","z"\n', 1), (b'"3",\n', 0)])
def test_the_last_row_of_a_large_packed_file_settles_what_empty_quotes_mean(project, last, nulls):
    content = b'"id","name"\n"1",""\n' + b'"2","%s"\n' % (b"x" * 1000) * 13_000 + last
    project.cli("load", project.write("a.csv.gz", gzip.compress(content, 1)), "--table", "t")
    assert project.sql("select count(*) from t where id = 1 and name is null") == [(nulls,)]


FIXED = {"format": "fixed", "widths": {"code": 4, "city": 8, "amount": 7}}
BODY = "A1  Zürich    12.50\nB2            -3.00\n\nC3  東京       100.25\n"
CITIES = [("code", "city", "amount"), ("A1", "Zürich", "12.50"), ("B2", None, "-3.00"), ("C3", "東京", "100.25")]


@pytest.mark.parametrize(
    ("top", "keys", "advised"),
    [
        ("", {}, None),
        ("", {"header": False}, None),
        ("CODECITY     AMOUNT\n", {}, None),
        ("Sales\n\ncodecity     amount\n--- ------- -------\n", {}, None),
        ("Nr  Ort      Betrag\n", {}, 0),
        ("Nr  Ort      Betrag\n--- ------- -------\n", {}, 0),
        ("Sales\n\nNr  Ort      Betrag\n", {}, 0),
    ],
)
def test_fixed_width_text_loads_with_or_without_a_header(loaded, top, keys, advised):
    assert loaded(top + BODY, "a.txt", advised, **FIXED, **keys) == CITIES


@pytest.mark.parametrize("line", ["D4  Bern      12", "D4  Be", "D4  Bern      12.505", "D4  Bern    "])
def test_a_fixed_width_line_of_another_length_stops_the_load(loaded, line):
    with pytest.raises(milkrun.MilkrunError, match=f"a.txt:3: the line has {len(line)} characters"):
        loaded(f"A1  Bern      12.50\nA2  Chur      13.50\n{line}\nA3  Sion      14.50\n", "a.txt", **FIXED)


def test_fixed_width_lines_that_were_filled_up_by_bytes_stop_the_load(loaded):
    widths = {"city": 6, "a": 3, "b": 3}
    with pytest.raises(milkrun.MilkrunError, match=r"a.txt:1: .* seems to count bytes"):
        loaded("Köln 123456\nKöln 234567\nRome  101100\n", "a.txt", format="fixed", widths=widths)


def test_a_fixed_width_file_that_ends_within_its_header_is_refused(loaded):
    with pytest.raises(milkrun.MilkrunError, match="the header ends here"):
        loaded(BODY, "a.txt", header_rows=4, **FIXED)


def test_fixed_width_lines_may_all_lack_their_last_spaces(loaded):
    rows = loaded("   1Bern\r\n  22Lausanne\r\n 333\r\n", "a.txt", format="fixed", widths={"n": 4, "city": 10})
    assert rows[1:] == [(1, "Bern"), (22, "Lausanne"), (333, None)]


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        ("a.csv", b"\n<!DOCTYPE html>\n<html>\n<title>Sign in</title>\n</html>\n", "a web page"),
        ("a.csv", "<html><body>Sign in</body></html>".encode("utf-16"), "a web page"),
        ("a.csv.gz", b"<html><body>Sign in</body></html>", "a web page"),
        ("a.xls", b'<?xml version="1.0"?>\n<Workbook/>', "XML"),
        ("a.eml", b"X-Thing: 1\n\nhello\n", "a mail message"),
        ("a.csv", b"Received: by x\r\n\tfor y\r\nFrom: Ann <a@example.com>\r\n\r\nhello\r\n", "a mail message"),
        ("a.csv.asc", b"-----BEGIN PGP MESSAGE-----\n\nhQEMA\n", "encrypted"),
        ("a.csv.gpg", b"\xa3\x01\x00\xff", "encrypted"),
        ("a.csv", b"\x85\x01\x0c\x03\xaa\x00\xff\x10", "encrypted"),
        ("a.csv", b"\x8c\x0d\x04\x09\x03\x02\xff\x10", "encrypted"),
        ("a.csv", b"%PDF-1.7\n", "a PDF document"),
    ],
)
def test_a_file_that_is_no_table_is_refused_as_what_it_is(project, name, content, what):
    said = project.cli("load", project.write(name, content), "--table", "t", code=1).err
    assert f"{name} is {what}" in said and "encoding" not in said


@pytest.mark.parametrize("top", ["From: 2024-01-01\nSubject: sales\n\n", "<Sales>\n\n"])
def test_titles_are_not_taken_for_mail_or_markup(loaded, top):
    assert loaded(top + "a,b,c\n1,2,3\n4,5,6\n") == [("a", "b", "c"), (1, 2, 3), (4, 5, 6)]


def test_tab_separated_text_named_xls_loads(loaded):
    assert loaded("a\tb\n1\tx, y\n", "a.xls") == [("a", "b"), (1, "x, y")]


@pytest.mark.parametrize(("line", "loads"), [("Köln    123", True), ("Köln   123", False)])
def test_a_trimmed_line_that_was_filled_up_by_bytes_is_not_cut_by_characters(project, line, loads):
    file = project.write("a.txt", f"Ulm     1\nBonn    22\nKiel    333\n{line}\n".encode())
    options = "--format", "fixed", "--width", "city=8", "--width", "n=6", "--no-header"
    said = project.cli("load", file, "--table", "t", *options, code=0 if loads else 1).text
    assert project.sql("select max(n), sum(n)::int from t") == [(333, 479)] if loads else "count bytes" in said
