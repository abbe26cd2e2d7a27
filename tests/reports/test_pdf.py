"""The default layout."""

import io
import itertools
import json
import random
import re
import sys
from collections import Counter

import pytest
import typst
from fontTools.ttLib import TTFont
from PIL import Image
from pypdf.errors import FileNotDecryptedError, WrongPasswordError
from support.pdfs import attached_pdfs, everything_in, only_pdf, pages_of, placed_words, reader_of, text_of

from milkrun.tasks.report.writers.pdf.widths import FONT_FOLDER, MEASURED, widths_of

# Unassigned, so that no font has it.
NO_GLYPH = "\u0378"


def report(project, query=None, **keys):
    keys = {"format": "pdf", **({"query": query} if query else {}), **keys}
    project.pipeline(json.dumps({"tasks": {"monthly_statement": {"report": keys}}}, ensure_ascii=False))


def built(project, query=None, **keys):
    report(project, query, **keys)
    project.run()
    return only_pdf(project)


def refused(project, query=None, **keys):
    report(project, query, send={"to": "a@example.com"}, **keys)
    error = project.run(code=1).json["tasks"]["monthly_statement"]
    assert not [mail for mail in project.outbox() if mail["To"] == "a@example.com"]
    return json.dumps(error, ensure_ascii=False).replace('\\"', '"')


def test_a_statement_has_its_brand_headings_rows_total_and_page_numbers(project):
    Image.new("RGBA", (3000, 600), (200, 0, 0, 128)).save(logo := io.BytesIO(), "PNG")
    project.write("logo.png", logo.getvalue())
    project.settings('brand: {name: Acme, logo: logo.png, color: "#0b5cad", footer: "Ask us (any time)"}')
    query = """select 'C' || range as claim_id, date '2026-01-01' + range::int as paid_on, range * 100.5 as paid
        from range(130)"""
    pdf = built(project, query, totals=["paid"], kpis=["paid"], formats={"paid_on": "dd/mm/yyyy"})

    pages = pages_of(pdf)
    assert len(pages) > 2
    for number, page in enumerate(pages, 1):
        assert "Claim ID Paid on Paid" in page and "Ask us (any time)" in page and "Monthly statement" in page
        assert f"Page {number} of {len(pages)}" in page
    rows = re.findall(r"C(\d+) \d\d/\d\d/2026 ([\d,.]+)", " ".join(pages))
    assert rows == [(str(number), f"{number * 100.5:,}") for number in range(130)]
    assert "Paid 842,692.5" in pages[0] and "Total 842,692.5" in pages[-1]
    reader = reader_of(pdf)
    assert (reader.metadata.title, reader.metadata.author) == ("Monthly statement", "Acme")
    assert [image.image.size for image in reader.pages[0].images] == [(1020, 204)]


def test_sheets_have_headings_an_outline_and_charts_that_are_no_pictures(project):
    charts = [
        {"type": kind, "x": "n", "y": "v", "title": f"A {kind} chart"} for kind in ("line", "bar", "pie", "scatter")
    ]
    sheets = {
        "Trend": {"query": "select range as n, range * 2 + 1 as v from range(5)", "charts": charts},
        "Nothing": {"query": "select 1 as n, 2 as v where false", "chart": charts[0], "totals": ["v"]},
        "Blank": {"query": "select 1 as n, null::int as v", "chart": charts[0]},
    }
    pdf = built(project, sheets=sheets)
    text, reader = text_of(pdf), reader_of(pdf)
    assert all(chart["title"] in text for chart in charts)
    assert "Nothing N V No rows. Total 0" in text and "there is no value to draw" in text
    assert [item.title for item in reader.outline] == list(sheets)
    assert not any(page.images for page in reader.pages)


def test_number_formats_and_totals_that_are_no_sums(project):
    query = "select * from (values ('a', -1234.5, 2500000, time '17:05:09'), ('b', 0, 500000, null)) t(k, x, y, at_)"
    formats = {"x": '_(* #,##0.00_);_(* (#,##0.00);_(* "-"??_);_(@_)', "y": '0.0,,"M"', "at_": "h:mm AM/PM"}
    text = text_of(built(project, query, formats=formats, totals={"x": "sum", "y": "avg"}))
    assert "a (1,234.50) 2.5M 5:05 PM b - 0.5M Total (1,234.50) avg 1.5M" in text


def test_rows_and_cells_take_their_colours_with_ink_that_can_be_read(project):
    rules = [{"when": "secret = 1", "color": "#000080"}, {"when": "secret = 2", "color": "#ffff00", "columns": "v"}]
    query = "select 'r' || range as k, range as v, range as secret from range(4)"
    pdf = built(project, query, highlight=rules, hide=["secret"])
    inside = everything_in(pdf.read_bytes())
    assert re.search(r"0 0 0\.50\d* scn", inside) and "1 1 0 scn" in inside
    assert re.search(r"1.000 1.000 1.000 rg[^\]]*\(r1\)", inside)
    assert "r0 0 r1 1 r2 2 r3 3" in text_of(pdf)


@pytest.mark.parametrize("letter", ["é", "Ж", "→", "é\n"], ids=["strip", "run", "box", "cells"])
def test_text_that_looks_like_typst_or_pdf_stays_text(project, letter):
    values = ['#panic("x")', "*bold* $x$ @ref <a>", ") Tj (", "back\\slash\\", "\\000\\000", "// gone", "a--b 'q'"]
    project.write("rows.json", json.dumps([{"text": letter + each} for each in values]))
    text = text_of(built(project, f"select text from '{project.root}/rows.json'", title="#panic() *T*"))
    assert " ".join(letter[0] + each for each in values) in text.replace(f"{letter[0]} ", letter[0])
    assert "#panic() *T*" in text


def test_control_characters_are_marked(project):
    text = text_of(built(project, "select 'a' || chr(9) || 'b' || chr(1) || 'c' || chr(13) || chr(10) || 'd' as v"))
    assert "a b\ufffdc d" in text


def test_every_measured_character_is_in_the_font_with_that_width():
    characters = re.findall(f"[{MEASURED}]", "".join(map(chr, range(0x2300))))
    for weight in ("Regular", "Bold"):
        font = TTFont(FONT_FOLDER / f"Roboto-{weight}.ttf")
        glyphs = font.getBestCmap()
        expected = [font["hmtx"][glyphs[ord(each)]][0] / 2048 for each in characters]
        assert widths_of(characters, bold=weight == "Bold") == expected


def test_numbers_line_up_however_their_row_is_drawn(project):
    query = "select * from (values ('plain', 1), ('Жук', 1000), ('→', 10), ('two' || chr(10) || 'x', 100)) t(k, amount)"
    ((_, words),) = placed_words(built(project, query, totals=["amount"], formats={"amount": "#,##0"}))
    edges = [word.right for word in words if word.text in ("Amount", "1,000", "10", "100", "1,111")]
    assert len(edges) == 5 and max(edges) - min(edges) < 0.1


@pytest.mark.parametrize("letter", ["a", "Ж", "→"])
def test_a_row_of_nulls_keeps_its_height(project, letter):
    query = f"select * from (values ('{letter}', 11), ('{letter}', 22), (null, null), ('{letter}', 44)) t(k, n)"
    ((_, words),) = placed_words(built(project, query))
    first, second, fourth = (word.top for word in words if word.text in ("11", "22", "44"))
    assert (second - first, fourth - second) == pytest.approx((15.3, 30.6), abs=0.1)


def _cell(rng, kind):
    match kind:
        case "number":
            return str(rng.randrange(10 ** rng.randrange(1, 30)))
        case "words":
            return " ".join("".join(rng.choices("abcWMé", k=rng.randrange(1, 12))) for _ in range(rng.randrange(25)))
        case "word":
            return rng.choice(["W", "Ж", ")", ". ", "( ", "‰", "Œ", "Ǆ"]) * rng.randrange(rng.choice([12, 150]))
    return "x" * rng.randrange(6)


@pytest.mark.parametrize(
    ("seed", "width", "orientation"),
    [(1, 1, "auto"), (2, 4, "auto"), (3, 9, "auto"), (4, 20, "auto"), (5, 12, "portrait")],
)
def test_no_value_is_cut_or_overlaps_another(project, seed, width, orientation):
    rng = random.Random(seed)
    kinds = ["word", *rng.choices(["number", "words", "word", "short"], k=width - 1)]
    rows = [[_cell(rng, kind) for kind in kinds] for _ in range(7)]
    spelled = (
        [f"{v}::hugeint" if k == "number" else f"'{v}'" for v, k in zip(row, kinds, strict=True)] for row in rows
    )
    query = "select * from (values " + ", ".join(f"({', '.join(row)})" for row in spelled) + ")"
    pages = placed_words(built(project, query, print={"orientation": orientation}))

    for page_width, words in pages:
        assert all(word.left > 47 and word.right < page_width - 47 for word in words)
        for a, b in itertools.combinations(words, 2):
            across, down = min(a.right, b.right) - max(a.left, b.left), min(a.bottom, b.bottom) - max(a.top, b.top)
            assert across < 0.2 or down < 1, (a, b)
    wanted = Counter("".join(itertools.chain(*rows)).replace(" ", ""))
    assert not wanted - Counter("".join(word.text for _, words in pages for word in words))


@pytest.mark.parametrize(("columns", "is_turned", "bands"), [(6, False, 0), (12, True, 0), (40, True, 4)])
def test_a_wide_table_turns_the_page_and_then_is_cut_into_bands(project, columns, is_turned, bands):
    amounts = ", ".join(f"1000000.25 + {at} as m{at}" for at in range(columns))
    pdf = built(project, f"select 'Leeds' as branch, {amounts}")
    (page,), text = reader_of(pdf).pages, text_of(pdf)
    assert (page.mediabox.width > page.mediabox.height, text.count("Columns, part")) == (is_turned, bands)
    assert text.count(" 1 Leeds") == bands
    assert all(text.count(f"1,000,{at:03}.25") == 1 for at in range(columns))


def test_a_value_longer_than_a_page_goes_on_over_it(project):
    pdf = built(project, "select 'first' as k, string_agg('w' || range, ' ' order by range) as v from range(4000)")
    assert len(pages_of(pdf)) > 1
    assert re.findall(r"w(\d+)", text_of(pdf)) == list(map(str, range(4000)))


@pytest.mark.parametrize(
    ("family", "word"),
    [("CJK SC", "对账单"), ("CJK SC", "ありがとう"), ("Arabic", "مرحبا"), ("Hebrew", "שלום"), ("Devanagari", "नमस्ते")],
)
def test_other_scripts_come_from_the_machines_fonts(project, family, word):
    if f"Noto Sans {family}" not in typst.Fonts().families():
        pytest.skip(f"Noto Sans {family} is not installed")
    pdf = built(project, f"select '{word}' as v")
    assert f"NotoSans{family.replace(' SC', 'sc')}" in everything_in(pdf.read_bytes())
    assert set(word) <= set("".join(each.text for _, words in placed_words(pdf) for each in words))


@pytest.mark.parametrize(
    "keys",
    [
        {"query": f"select unnest(['plain', 'a{NO_GLYPH}b']) as v"},
        {"query": "select 1 as v", "labels": {"v": NO_GLYPH}},
        {"query": "select 1 as v", "title": f"T {NO_GLYPH}"},
        {"query": f"select 'a{NO_GLYPH}' as k, 1 as v", "hide": ["k"], "chart": {"type": "bar", "x": "k", "y": "v"}},
    ],
    ids=["value", "heading", "title", "chart"],
)
def test_a_character_that_no_font_has_is_named(project, keys):
    assert re.search(r"no font has the character .*U\+0378", refused(project, **keys))


def _changed_roboto(change):
    font = TTFont(FONT_FOLDER / "Roboto-Regular.ttf")
    change(font)
    font.save(file := io.BytesIO())
    return file.getvalue()


def test_a_font_in_the_project_supplies_a_character(project):
    def change(font):
        for table in font["cmap"].tables:
            if table.isUnicode():
                table.cmap[ord(NO_GLYPH)] = table.cmap[ord("Q")]
        for name in font["name"].names:
            name.string = name.toUnicode().replace("Roboto", "House")

    project.write("fonts/house.ttf", _changed_roboto(change))
    assert NO_GLYPH in text_of(built(project, f"select 'a{NO_GLYPH}' as v"))


def test_another_roboto_on_the_machine_does_not_move_the_columns(project, tmp_path, monkeypatch):
    def change(font):
        font["hmtx"].metrics.update({name: (2 * width, side) for name, (width, side) in font["hmtx"].metrics.items()})

    (folder := tmp_path / "system").mkdir()
    (folder / "Roboto-Regular.ttf").write_bytes(_changed_roboto(change))
    (tmp_path / "fonts.conf").write_text(f"<fontconfig><dir>{folder}</dir></fontconfig>")
    with monkeypatch.context() as patch:
        patch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
        if "Roboto" not in typst.Fonts().families():
            pytest.skip("this system does not use fontconfig")
        pdf = built(project, "select * from (values ('plain', 100), ('Жук', 1000)) t(k, n)")
    ((_, words),) = placed_words(pdf)
    first, second = (word.right for word in words if word.text in ("100", "1000"))
    assert first == pytest.approx(second, abs=0.1)


def test_a_password_encrypts_all_of_the_file_with_aes_256(project, monkeypatch):
    monkeypatch.setenv("PIN", "pässwörd 1")
    pdf = built(project, "select 'Confidential' as v", title="Merger", password="${PIN}").read_bytes()
    assert "Confidential" in text_of(pdf, "pässwörd 1".encode()) and b"Merger" not in pdf
    encryption = reader_of(pdf).trailer["/Encrypt"]
    assert (encryption["/R"], encryption["/CF"]["/StdCF"]["/CFM"]) == (6, "/AESV3")
    with pytest.raises(WrongPasswordError):
        text_of(pdf, "password")
    with pytest.raises(FileNotDecryptedError):
        text_of(pdf)


def test_a_password_that_readers_would_refuse_is_refused(project, monkeypatch):
    monkeypatch.setenv("PIN", "abc\x07def")
    error = refused(project, "select 1 as v", password="${PIN}")
    assert "choose another" in error and "0007" not in error


@pytest.mark.parametrize(
    ("keys", "limit"),
    [
        ({"query": "select * from range(10000000000)"}, "20,000 rows"),
        ({"query": f"select {', '.join(f'{at} as c{at}' for at in range(50))} from range(4001)"}, "200,000 values"),
        ({"query": "select repeat('x', 1000000) as v from range(11)"}, "10,000,000 bytes"),
        ({"sheets": {"A": "from range(15000)", "B": "from range(15000)"}}, "20,000 rows"),
    ],
)
def test_too_much_for_one_file_is_refused(project, keys, limit):
    error = refused(project, **keys)
    assert f"over {limit} in one PDF file" in error and "split_rows" in error


def test_too_many_values_that_wrap_are_refused(project):
    error = refused(project, "select repeat('many words ', 20) as v from range(10000)")
    assert "10,000 that wrap" in error and "split_rows" in error


def test_split_files_hold_each_row_once_and_end_with_the_total_of_all(project):
    report(project, "select 'r' || range as k, range as v from range(25)", split_rows=10, totals=["v"], kpis=["v"])
    project.run()
    texts = [text_of(project.root / "reports" / name) for name in project.files()]
    assert re.findall(r"r(\d+)", " ".join(texts)) == list(map(str, range(25)))
    assert [text.count("300") for text in texts] == [1, 0, 1] and "Total of all parts 300" in texts[2]
    assert "Part 2 of 3" in texts[1]


def test_a_rerun_sends_nothing_again(project):
    report(project, "select 1 as v", send={"to": "a@example.com"})
    project.run("--date", "2026-03-02")
    project.run("--date", "2026-03-02", code=None)
    assert len(project.outbox()) == 1 and list(attached_pdfs(project)) == ["a@example.com"]


def test_without_the_extra_a_run_and_doctor_name_it(project, monkeypatch):
    report(project, "select 1 as v")
    assert "font families" in project.cli("doctor").text
    for name in [name for name in sys.modules if name.startswith("milkrun.tasks.report.writers.pdf.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "typst", None)
    for command in (["run", "p"], ["doctor"]):
        assert 'pip install "milkrun[pdf]"' in " ".join(project.cli(*command, code=1).text.split())


@pytest.mark.parametrize(("orientation", "height"), [("portrait", 842), ("landscape", 595)])
def test_a_tall_chart_and_a_long_kpi_stay_on_their_pages(project, orientation, height):
    bars = "select 'Name' || range as x, range as a, 1 as b, 2 as c, 3 as d from range(30)"
    sheets = {
        "Bars": {"query": bars, "chart": {"type": "bar", "x": "x", "y": list("abcd")}},
        "Words": {"query": "select repeat('word ', 900) as s, 1 as n", "kpis": "s", "hide": "s"},
    }
    pages = placed_words(built(project, sheets=sheets, print={"orientation": orientation}))
    above_footer = [word.text for _, words in pages for word in words if word.bottom < height - 48]
    assert above_footer.count("word") == 900
    assert re.search(r"Only the first \d+ of 30 rows are drawn", " ".join(above_footer))


def test_totals_stand_only_where_there_are_some(project):
    wide = "select 'a' as name, " + ", ".join(f"1234567.25 as c{at}" for at in range(30))
    sheets = {
        "Wide": {"query": wide, "totals": "c29"},
        "Nulls": {"query": "select null::int as n", "totals": {"n": "max"}},
    }
    text = text_of(built(project, sheets=sheets))
    assert "part 2 of" in text and text.count("Total") == 1 and "max –" in text


def test_a_title_that_reads_from_the_right_leaves_the_period_alone(project):
    if "Noto Sans Arabic" not in typst.Fonts().families():
        pytest.skip("there is no Arabic font")
    _, words = placed_words(built(project, "from range(99)", title="Statement كشف"))[1]
    header = sorted((word for word in words if word.bottom < 48), key=lambda word: word.left)
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", header[-1].text)
