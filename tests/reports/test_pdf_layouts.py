"""Layouts that users write, and what a burst's files give away."""

import json
import re
import socket
import subprocess
from pathlib import Path

import pytest
from support.pdfs import attached_pdfs, everything_in, only_pdf, reader_of, text_of

PAGE = Path(__file__).parents[2] / "docs/how-to/pdf.md"
DATA = '#import "/milkrun.typ": *\n'
SECRET = "Zanzibar"


def laid_out(project, source, code=0, query="select 1 as v", **keys):
    project.write("layouts/own.typ", source)
    keys = {"format": "pdf", "template": "layouts/own.typ", "query": query, **keys}
    project.pipeline(json.dumps({"tasks": {"r": {"report": keys}}}))
    outcome = project.cli("run", "p", code=code)
    return " ".join(outcome.text.split()) if code else text_of(only_pdf(project))


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ("statements", ["Statement for North", "A2 2026-03-03 50.00 0.00 Total 1,250.00 900.00", "Page 1 of 1"]),
        ("letters", ["Dear North, We have paid 900.00, and 350.00 is still open.", "Claim A2 has not been paid."]),
    ],
)
def test_the_examples_of_the_docs(project, pipeline, expected):
    for name, content in re.findall(r"```(?:yaml|typst)\n(?:#|//) (\S+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        project.write(name, content)
    project.pipeline("""
        tasks:
          fill:
            sql: |
              create table partners as select 1 as partner_id, 'North' as name, 'n@example.com' as email;
              create table claims as from (values
                (1, 'A1', date '2026-03-02', 1200.00, 900.00), (1, 'A2', date '2026-03-03', 50.00, 0.00)
              ) t(partner_id, claim, paid_on, claimed, paid)
        """)
    project.run()
    project.cli("run", pipeline)
    text = text_of(attached_pdfs(project)["n@example.com"])
    assert all(each in text for each in expected), text


@pytest.mark.parametrize("password", [None, "{{ row.pin }}"])
@pytest.mark.parametrize(
    "layout",
    [None, DATA + '#statement(data, body: [#repr(data)])\n#pdf.attach("all.json", bytes(json.encode(data)))'],
    ids=["default", "all-of-its-data"],
)
def test_no_part_of_a_file_holds_another_recipients_values_or_a_hidden_column(project, layout, password):
    # More than there are compilers, so that each is used again. The last has no rows.
    names = ["Alpha", "Bravo", "Charlie", "Delta", "Echo", "Foxtrot", "Golf", "Hotel", "India", "Juliett"]
    partners = f"(select range as id, {names}[range + 1] as name from range({len(names)}))"
    sheet = {
        "query": f"""select id, name || 'Row' || range || ['', 'Ж', '→'][range + 1] as item, name || 'Kind' as kind,
            (id + 11) * 1010101 as amount, '{SECRET}' as margin from {partners}, range(3) where id < 9""",
        "hide": ["id", "margin"],
        "totals": ["amount"],
        "formats": {"amount": "0"},
        "kpis": ["amount", "note"],
        "highlight": {"when": f"margin = '{SECRET}' and item like '%0'"},
        "chart": {"type": "column", "x": "item", "y": "amount", "series": "kind"},
    }
    recipients = f"select *, name || '@example.com' as email, 'pin' || name as pin from {partners}"
    keys = {
        "format": "pdf",
        "title": "For {{ row.name }}Title",
        "values": f"select id, name || 'Note' as note from {partners}",
        "sheets": {"Own": sheet, "Terms": {"query": "select 'Everybody' as v", "shared": True}},
        "burst": {"by": "id", "recipients": recipients},
        "send": {"to": "{{ row.email }}"},
        **({"password": password} if password else {}),
        **({"template": "own.typ"} if layout else {}),
    }
    project.write("own.typ", layout or "")
    project.pipeline(json.dumps({"tasks": {"r": {"report": keys}}}, ensure_ascii=False))
    project.run()

    def marks(name):
        amount = (names.index(name) + 11) * 1010101
        return [f"{name}Title", f"{name}Note", f"{name}Row", f"{name}Kind", str(amount), str(3 * amount)]

    pdfs = attached_pdfs(project)
    assert len(pdfs) == len(names)
    for name in names:
        pdf, pin = pdfs[f"{name}@example.com"], password and f"pin{name}"
        inside = everything_in(pdf, pin)
        assert all(mark in inside for mark in ["Everybody", *marks(name)[: 2 if name == "Juliett" else None]])
        assert reader_of(pdf, pin).metadata.title == f"For {name}Title" and "'/Title': 'Own'" in inside
        others = [mark for other in names if other != name for mark in (*marks(other), f"{other}@", f"pin{other}")]
        assert not [mark for mark in [*others, SECRET] if mark in inside]
        assert layout or not (f"{name}@" in inside or f"pin{name}" in inside)


def test_a_layout_gets_formatted_and_raw_values_and_the_parts_of_the_default(project):
    source = """
        #import "/milkrun.typ": *
        #set page(width: 300pt)
        #let sheet = data.sheets.at("")
        #sheet.columns.map(each => each.heading).join("|")
        #sheet.rows.first().values().join("|")
        #sheet.raw_rows.first().values().map(repr).join("|")
        #sheet.fills.first() #data.raw_values.big
        #kpi-tiles(sheet) #chart(sheet.charts.first(), width: 100%) #sheet-table(sheet)
        """
    keys = {
        "values": "select 12345678901234567890123::hugeint as big",
        "kpis": ["net_paid"],
        "highlight": {"when": "true", "color": "#112233"},
        "chart": {"x": "k", "y": "net_paid", "title": "Drawn"},
    }
    text = laid_out(project, source, query="select '#panic()' as k, 1234.50 as net_paid, null as z", **keys)
    assert 'K|Net paid|Z #panic()|1,234.50| "#panic()"|"1234.50"|' in text
    assert "none #112233 12345678901234567890123" in text
    assert "Net paid 1,234.50" in text and "Drawn" in text and "#panic() 1,234.50" in text


def test_a_layout_reads_the_projects_files_and_a_change_in_one_is_a_new_version(project):
    project.write("layouts/parts/words.typ", '#let words = read("/texts/terms (new).txt")')
    project.write("layouts/1.txt", "computed")
    source = DATA + '#import "parts/words.typ": words\n#words #read(data.sheets.at("").rows.first().v + ".txt")'
    project.write("layouts/own.typ", source)
    project.pipeline("""
        tasks:
          r: {report: {format: pdf, template: layouts/own.typ, query: select 1 as v, send: {to: a@example.com}}}
        """)
    for terms in ("Old terms", "Old terms", "New terms"):
        project.write("texts/terms (new).txt", terms)
        project.run("--date", "2026-03-02", code=None)
    assert [text_of(project.root / "reports" / name) for name in project.files()] == [
        "Old terms computed",
        "New terms computed",
    ]


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("../../outside.txt", "outside the project folder"),
        ("/link.txt", "outside the project folder"),
        ("/linked/outside.txt", "outside the project folder"),
        ("/.env.old", "is hidden"),
        ("/reports/notes.txt", "other recipients'"),
        ("/to_reports/notes.txt", "other recipients'"),
        ("/outbox/notes.txt", "other recipients'"),
        ("/test_drops/notes.txt", "other recipients'"),
        ("/old/yyyy=2026/notes.txt", "other recipients'"),
        ("/missing.txt", 'no file "missing.txt"'),
    ],
)
def test_a_layout_is_refused_what_is_not_its_own(project, tmp_path_factory, path, reason):
    outside = tmp_path_factory.mktemp("elsewhere") / "outside.txt"
    outside.write_text(SECRET)
    project.settings("environments: {test: {stages: {drops: {url: test_drops}}}}")
    for name in (".env.old", *(f"{each}/notes.txt" for each in ("reports", "outbox", "test_drops", "old/yyyy=2026"))):
        project.write(name, SECRET)
    for name, target in (("link.txt", outside), ("linked", outside.parent), ("to_reports", project.root / "reports")):
        (project.root / name).symlink_to(target)
    said = laid_out(project, f'Text\n#read("{path}")', code=1)
    assert "layouts/own.typ:2: " in said and reason in said and SECRET not in said


def test_a_drawing_cannot_bring_in_a_file_from_outside(project, tmp_path_factory):
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="99" height="99">{}</svg>'
    outside = tmp_path_factory.mktemp("elsewhere") / "outside.svg"
    outside.write_text(svg.format(f'<text y="20" font-family="Roboto">{SECRET}</text>'))
    project.write("layouts/a.svg", svg.format(f'<image href="{outside}" width="99" height="99"/>'))
    assert SECRET not in laid_out(project, '#image("a.svg")', code=1)


@pytest.mark.parametrize(("name", "code"), [('"@local/house:1.0.0"', 2), ('("@lo" + "cal/house:1.0.0")', 1)])
def test_a_layout_cannot_use_a_package(project, tmp_path_factory, monkeypatch, name, code):
    home = tmp_path_factory.mktemp("data")
    (package := home / "typst/packages/local/house/1.0.0").mkdir(parents=True)
    (package / "typst.toml").write_text('[package]\nname = "house"\nversion = "1.0.0"\nentrypoint = "lib.typ"')
    (package / "lib.typ").write_text("#let words = [installed]")
    monkeypatch.setenv("XDG_DATA_HOME", str(home))
    assert "cannot use packages" in laid_out(project, f"#import {name}: words\n#words", code=code)


@pytest.fixture
def compilers(monkeypatch):
    """Each process that compiles a layout, with its variables and whether its proxy refused a connection."""
    started = []

    class Watched(subprocess.Popen):
        def __init__(self, command, **options):
            super().__init__(command, **options)
            if any(str(word).endswith("engine.py") for word in command):
                port = int(options["env"]["https_proxy"].removeprefix("http://127.0.0.1:"))
                with socket.socket() as client:
                    client.settimeout(2)
                    started.append((self, options["env"], client.connect_ex(("127.0.0.1", port)) != 0))

    monkeypatch.setattr(subprocess, "Popen", Watched)
    return started


def test_a_layouts_process_has_only_a_dead_proxy_and_ends_with_the_task(project, monkeypatch, compilers):
    monkeypatch.setenv("NO_PROXY", "*")
    assert laid_out(project, "Hello") == "Hello"
    ((process, variables, was_refused),) = compilers
    assert {name for name in variables if name.lower().endswith("_proxy")} == {"https_proxy", "HTTPS_PROXY"}
    assert was_refused and process.returncode is not None


def test_a_timeout_ends_a_layout_that_never_would(project, compilers):
    project.write("own.typ", "#for a in range(100000) { for b in range(100000) { let c = a + b } }")
    project.pipeline("tasks: {r: {timeout: 3s, report: {format: pdf, template: own.typ, query: select 1}}}")
    assert "3s" in project.cli("run", "p", code=1).text
    assert all(process.returncode is not None for process, *_ in compilers)


def test_an_error_in_a_layout_says_where_and_for_whom(project):
    burst = {"by": "v", "recipients": "select 1 as v"}
    said = laid_out(project, DATA + "\n#data.row.nmae", code=1, burst=burst)
    assert 'for the v "1": layouts/own.typ:3: dictionary does not contain key "nmae"' in said


@pytest.mark.parametrize(
    "source", ["a\u0378", '#"\\u{378}"', '#set text(fallback: false)\n#set text(font: "Roboto")\n中']
)
def test_a_layout_never_shows_an_empty_box(project, source):
    assert re.search(r"no font has the character .*U\+(0378|4E2D)", laid_out(project, source, code=1))


def test_validate_finds_a_layout_that_is_missing(project):
    project.write("statement.typ", "")
    project.pipeline("tasks: {r: {report: {format: pdf, template: statment.typ, query: select 1}}}")
    assert 'did you mean "statement.typ"' in project.cli("validate", code=2).text
