import json

import pytest
from support.project import shared_file

from milkrun.tasks.load import spool


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfid,x\n1,a\n2,b",
        b"id,x\r\n1,a\r2,b\n",
        b'\n"id", x \n\n1,a\n  \n,\n2,"b"\n\n',
        b"id;x\n1;a\n2;b\n\x1a",
        b"id\tx\n1\ta\n2\tb\n",
        b"sep=~\nid~x\n1~a\n2~b\n",
        b"Sales, 2024\n\nid;x\n1;a\n2;b\n",
        b"Sales,\nid,x\n1,a\n2,b\n",
        b'id, x\n1,"a"\n2, b\n',
        b"id,x,\n1,a,\n2,b,\n",
        b"id,x\n1,a,\n2,b,\n",
        b"id,x,\n1,a\n2,b\n",
        b",id,x\n,1,a\n,2,b\n",
        b'id, x\n1, a\n , \n2, "b"\n',
        "\xa0id\xa0|x\n1|a\n2|b\n".encode(),
        "\ufeffid,x\n1,a\n2,b\n".encode("utf-16-be"),
        "\ufeffid,x\n1,a\n2,b\n".encode("utf-16-le"),
    ],
)
def test_the_way_a_file_was_saved_changes_nothing(project, load, content):
    load(content)
    assert project.sql("select * exclude (_file) from t") == [(1, "a"), (2, "b")]


def test_only_an_empty_field_is_null(project, load):
    load('a,b,c,d\n"",,NULL, 5" nail \n')
    assert project.sql("select a, b, c, d from t") == [("", None, "NULL", ' 5" nail ')]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"a,b\n1,2\n3,4,5\n6,7", "a.csv:3: the row has 3 fields"),
        (b'a,b\n1,"two\nlines"\n\n3\n', "a.csv:5: the row has 1 field,"),
        (b'a,b\n1,"x"y\n', "a.csv:2: a quoted field"),
        (b'a,b\n1,2\n3,"x\n4,5\n', "a.csv:3: a quoted field"),
        (b'a,"b\n1,2\n', "a.csv:1: a quoted field"),
        (b"a,b\n1,a\xf1o\n", "a.csv:2: this is not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16-le"), "a.csv:1: this is not UTF-8"),
        (b"a,b;c\n1,2;3\n", '`delimiter: ";"`'),
        (b"a~b\n1~2\n", '`delimiter: "~"`'),
        (b"Sales,,\na,b,c\nd,e,f\n", "if the header is line 2, set `skip_rows: 1`"),
        (b"Sales\n\nn\n1\n2\n", "if the header is line 3, set `skip_rows: 2`"),
        (b"a\n1,2\n3,4\n", "a.csv:1: this line has fewer names"),
        (b"1,x\n2,y\n", "`header: false`"),
        (b"id,n\n1,1\n2,2\nTotal,4\n", "a.csv:4: the row looks like a total"),
        (b"Name,Amount\nfirst,net\na,1\nb,2\n", "a.csv:2: the row looks like units or a second header"),
        (b"", "a.csv is empty"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(project, load, content, said):
    assert said in load(content, code=1).err
    assert project.sql("show all tables") == []


def test_a_totals_row_is_refused_when_the_table_exists_too(project, load):
    load("name,n\na,1\n")
    assert "b.csv:4: the row looks like a total" in load("name,n\nb,1\nc,2\nTotal,3\n", name="b.csv", code=1).err
    assert project.sql("select name from t") == [("a",)]


def test_a_header_alone_loads_no_rows(project, load):
    assert load("a,b\n", "--json").json["rows"] == 0
    assert project.sql("select a, b from t") == []


def test_blank_repeated_and_reserved_names_are_made_distinct(load, types):
    load(',a,A,_file,"q""x"\n1,2,3,4,5\n')
    assert list(types()) == ["column_1", "a", "A_2", "_file_2", 'q"x', "_file"]


def test_csv_spectrum_gives_its_expected_values(project):
    for path in sorted(shared_file("csv-spectrum").glob("*.csv")):
        expected = json.loads(path.with_suffix(".json").read_text())
        if "crlf" in path.name:  # Git may have changed the line ends that these files are about.
            path = project.write(path.name, b"\r\n".join(path.read_bytes().splitlines()))
        as_text = [f"--column={name}=text" for name in expected[0]]
        project.cli("load", path, "--table", f"t_{path.stem}", *as_text)
        assert project.cli("sql", f"select * exclude (_file) from t_{path.stem}", "--json").json == expected


def test_rows_beyond_the_memory_budget_go_through_the_disk(project, load, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BUDGET", 0)
    load("n,text\n" + "".join(f"{n},{'x' * 100}\n" for n in range(100_000)) + "0.5,y\n")
    assert project.sql("select count(*), sum(n) from t") == [(100_001, "4999950000.5")]
