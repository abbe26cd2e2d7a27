"""The reader alone, where the command would be too slow or hide the lines."""

import io
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.stop import Stop
from milkrun.tasks.load.batches import DELIMITER, LINE, InputFile, data_columns
from milkrun.tasks.load.readers import csv_head, csv_syntax
from milkrun.tasks.load.readers.csv import read_csv
from milkrun.tasks.load.readers.csv_syntax import grammar_of


class Read:
    def __init__(self, content, block_bytes=csv_syntax.BATCH_BYTES, **keys):
        self.understood = {}
        source = InputFile(Path(), "a.csv", 0, Load(table="t", **keys), Path(), self.understood, Stop())
        stream = io.BytesIO(content if isinstance(content, bytes) else content.encode())
        with patch.object(csv_syntax, "BATCH_BYTES", block_bytes), patch.object(csv_head, "_FIRST_READ", 32):
            batches = [piece() for piece in read_csv(stream, source, lambda: io.BytesIO(stream.getvalue()))]
        self.names = data_columns(batches[0].rows)
        self.delimiter = batches[0].rows.schema.metadata[DELIMITER].decode()
        records = [row for batch in batches for row in batch.rows.to_pylist()]
        self.rows = [tuple(row[name] for name in self.names) for row in records]
        self.lines = [row[LINE] for row in records]
        self.bad = [row for batch in batches for row in batch.bad]
        self.bad_lines = [row.line for row in self.bad]


cells = st.none() | st.text('a ,;|\t"\n\r\ufeffé', max_size=4)


@given(
    rows=st.lists(st.tuples(cells, cells), max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    padding=st.sampled_from(["", " "]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    top=st.sampled_from(["", "\n", "Sales, by day\n\n"]),
    between=st.sampled_from(["", "\n", "  \n"]),
    trailing=st.booleans(),
    quote_all=st.booleans(),
    copies=st.sampled_from([1, 15]),
    block_bytes=st.integers(4, 200),
)
def test_random_tables_in_random_dialects_come_back_exactly(
    rows, delimiter, padding, line_end, encoding, top, between, trailing, quote_all, copies, block_bytes
):
    def field(cell):
        plain = cell and not quote_all and cell == cell.lstrip() and not set(cell) & set(f'{delimiter}"\r\n')
        return "" if cell is None else cell if plain else '"' + cell.replace('"', '""') + '"'

    def written(row):
        return (delimiter + padding).join(map(field, row)) + delimiter * trailing + line_end

    rows = [(str(number), *row) for number, row in enumerate(rows * copies)]
    text, lines = (top.replace("\n", line_end) if len(rows) > 1 else "") + written(["id", "a", "b"]), []
    for row in rows:
        lines.append(len(text.encode().splitlines()) + 1)
        text += written(row) + between.replace("\n", line_end)
    try:
        read = Read(text.encode(encoding), block_bytes)
    except MilkrunError as error:  # Values may hold another separator as regularly as the real one.
        assert "`delimiter: " in str(error)
        read = Read(text.encode(encoding), block_bytes, delimiter=delimiter)
    if quote_all and not any(None in row for row in rows):
        rows = [tuple(cell or None for cell in row) for row in rows]
    assert (read.names, read.rows, read.lines, read.bad) == (["id", "a", "b"], rows, lines, [])
    assert read.delimiter == delimiter


@pytest.mark.parametrize("block_bytes", [30, 200, 1 << 20])
@pytest.mark.parametrize(
    ("before", "after", "value"), [("", "", None), ('"7",\n', "", ""), ("", '"7",\n', ""), ("", "END\n", None)]
)
def test_what_empty_quotes_mean_does_not_depend_on_the_blocks(block_bytes, before, after, value):
    filler = '"1","x"\n' * 100
    read = Read(f'"a","b"\n{filler}{before}{filler}"5",""\n{filler}{after}', block_bytes)
    assert [b for a, b in read.rows if a == "5"] == [value]


@given(st.text('x,"\n\r ', max_size=40), st.integers(4, 50))
def test_every_line_of_any_text_is_in_a_row_or_a_bad_row(text, block_bytes):
    read = Read("a,b\n" + "1,2\n" * 60 + text, block_bytes, columns={"a": "text"})
    kept = [cell or "" for row in read.rows for cell in row] + [row.raw for row in read.bad]
    assert "".join(kept).count("x") == text.count("x")
    assert read.bad_lines == sorted(set(read.bad_lines) - set(read.lines))


@pytest.mark.parametrize(
    ("body", "ids", "bad_lines"),
    [
        ("1,2\n3,4,5\n6\n7,8", ["1", "7"], [3, 4]),
        ("1,2,3\n4,5\n", ["4"], [2]),
        ("1;2;3\n4,5\n", ["4"], [2]),
        ('1,"x"y\n2,z\n3,"w"\n', ["2", "3"], [2]),
        ('1,"open\n2,y\n3,"z"\n4,"w"\n', ["4"], [2, 3, 4]),
        ('1,"say "hi"\n2,inside\nend"\n3,z\n', ["3"], [2, 3, 4]),
        ('1,x\n2,"never closed\n3,y\n', ["1"], [3, 4]),
    ],
)
def test_every_bad_line_is_listed_as_it_stands(body, ids, bad_lines):
    content = "a,b\n" + body
    read = Read(content)
    assert ([row[0] for row in read.rows], read.bad_lines) == (ids, bad_lines)
    assert [row.raw for row in read.bad] == [content.splitlines()[line - 1] for line in bad_lines]


@pytest.mark.parametrize(
    ("content", "line", "said"),
    [
        ("name,weight\n,kg\na,1\nb,2\n", 2, "units"),
        ("name,weight\n,-\na,1\nb,2\n", 2, "units"),
        ("day,price\n(date),(EUR)\n2024-01-01,1\n", 2, "units"),
        ("a,b\nx,y\na,b\nz,w\n", 3, "repeats the header"),
        ("a,b\nx,y\n\ufeffa,b\nz,w\n", 3, "repeats the header"),
        ("a,b,\n" + "1,2,\n" * 40 + "1,2,3\n", 42, "no header"),
    ],
)
def test_rows_that_are_layout_become_bad_rows(content, line, said):
    read = Read(content, on_error="continue")
    assert [(row.line, row.raw) for row in read.bad] == [(line, content.splitlines()[line - 1])]
    assert said in read.bad[0].reason
    assert line not in read.lines


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ("company,n\nShell,10\nBP,20\nTotal,15\n", {}),
        ("company,n\nShell,10\nBP,20\nTotal,30\n", {"totals": "keep"}),
        ("name,size\na,m\nb,1\nc,2\n", {"columns": {"size": "text"}}),
        ("n,m\n16a,n/a\n1,2\n3,4\n", {}),
        ("n,m\n1,2\n3,4\n16a,\n", {}),
        ("name,n\na,1\nb,2\nAnn Lee,\n", {}),
        ("name\nx\nname\ny\n", {}),
        ("country,2023,2024\nFR,1,2\nDE,3,4\nIT,5,6\n", {}),
        (",n\n0,5\n1,6\n2,7\n", {}),
    ],
)
def test_ordinary_rows_are_not_taken_for_layout(content, keys):
    read = Read(content, **keys)
    assert (read.lines, read.bad) == ([2, 3, 4], [])


def test_keys_settle_what_the_file_does_not():
    read = Read(
        'A "title\nx\n1~año\n2~€\n'.encode("cp1252"), encoding="cp1252", delimiter="~", header=False, skip_rows=2
    )
    assert (read.names, read.rows, read.lines) == (["column_1", "column_2"], [("1", "año"), ("2", "€")], [3, 4])
    assert read.understood == {"encoding": "cp1252", "delimiter": "~", "header line": "none"}
    assert Read("1,2\n3,4\n", skip_rows=0).names == ["1", "2"]


def test_bytes_outside_the_named_encoding_are_refused_with_their_line():
    with pytest.raises(MilkrunError, match=r"a.csv:3: this is not cp1252 text; .* `encoding: latin-1`"):
        Read(b"a,b\r\n1,2\r\n3,\x81\r\n", encoding="cp1252")


@pytest.mark.parametrize(
    ("start", "unit", "times", "said"),
    [
        (b"", b"x", 40_000_000, "a.csv:1: the row is longer"),
        (b'a,b\n1,"', b"x\n", 20_000_000, "a.csv:2: the row is longer"),
        (b"", b"x,", 10_001, "a.csv:1: the row has more columns"),
    ],
)
def test_input_past_a_limit_is_refused(start, unit, times, said):
    with pytest.raises(MilkrunError, match=said):
        Read(start + unit * times)


@settings(max_examples=3000)
@given(st.text('""",a\n\r', max_size=10))
def test_the_quick_look_at_quotes_accepts_only_what_the_grammar_does(text):
    grammar, data = grammar_of(","), text.encode() + b"\n"
    is_quick = grammar.quotes_stand_at_field_ends(data)
    assert grammar.accepts(data) or not is_quick
    assert is_quick or not grammar.accepts(data) or b'a"' in data
