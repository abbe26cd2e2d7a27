"""The brand, figures, stored templates, reply_to and attachments of a message."""

import hashlib
import io
import json
import re
import sqlite3
import zipfile
from html import unescape

import pytest
from PIL import Image
from support.mail import attachments
from support.pictures import FIRST_COLOUR, picture, pixels
from support.snowflake_scripting import OFFLINE

BRAND = 'brand: {name: Acme & Co, logo: assets/logo.png, color: "#7a1f5c", footer: "Acme <Ltd>, 1 High St"}'
DAY = ("--date", "2024-06-02")
CLAIMS = "from (values ('north', 100.5, 90), ('south', 1200.25, 1300), ('east', 7.0, 7)) v(region, paid, claimed)"


def define(project, send=None, task=None, **report):
    report = {"query": "select 1 as n", "send": {"to": "a@example.com", **(send or {})}, **report}
    project.pipeline(json.dumps({"schedule": "0 6 * * *", "tasks": {"r": {"report": report, **(task or {})}}}))


def sent(project, send=None, task=None, **report):
    define(project, send, task, **report)
    project.run(*DAY)
    return project.outbox()[-1]


def from_row(project, row, send, **report):
    columns = ", ".join(f"{value} as {name}" for name, value in row.items())
    project.sql(f"create or replace table list as select 'one' as id, {columns}")
    return sent(project, send, {"for_each": "from list"}, name="{{ row.id }}", **report)


def quoted(text):
    """As SQL, in a form that `milkrun sql` does not take for a template."""
    return f"decode(from_hex('{text.encode().hex()}'))"


def text(mail):
    return mail.get_body(["plain"]).get_content().replace("\r\n", "\n")


def html(mail):
    return mail.get_body(["html"]).get_content()


def visible(mail):
    return unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", html(mail), flags=re.DOTALL))


def pictures(mail):
    """Those that the HTML shows, in its order."""
    parts = {part["Content-ID"].strip("<>"): part for part in mail.walk() if part["Content-ID"]}
    return [parts[name].get_content() for name in re.findall('src="cid:([^"]*)"', html(mail))]


def branded(project):
    project.settings(BRAND)
    return project.write("assets/logo.png", picture()).read_bytes()


@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("P", "PNG"), ("L", "JPEG"), ("CMYK", "JPEG")])
def test_a_large_logo_is_scaled_down_for_the_mail(project, mode, kind):
    branded(project)
    Image.effect_noise((1000, 200), 60).convert(mode).save(project.root / "assets/logo.png", kind)
    mail = sent(project, query=CLAIMS)
    assert Image.open(io.BytesIO(pictures(mail)[0])).size == (400, 80) and 'width="200" height="40"' in html(mail)


def test_a_mail_has_the_logo_the_colour_and_the_footer(project):
    logo = branded(project)
    mail = sent(project, query=CLAIMS, inline=True, chart={"type": "bar", "x": "region", "y": "paid"})
    shown_logo, chart = pictures(mail)
    assert shown_logo == logo and 'alt="Acme &amp; Co" width="200" height="40"' in html(mail)
    assert pixels(chart, (0x7A, 0x1F, 0x5C)) and "#7a1f5c" in html(mail) and "#1d5fb8" not in html(mail)
    assert "Acme <Ltd>, 1 High St" in visible(mail) and text(mail).endswith("-- \nAcme <Ltd>, 1 High St\n")
    assert list(attachments(mail)) == ["r.csv"] and len(project.files()) == 1


def test_a_resend_looks_as_the_report_did_when_it_was_built(project):
    logo = branded(project)
    first = sent(project)
    project.settings("brand: {name: Newco}")
    (project.root / "assets/logo.png").unlink()
    project.cli("send", "p", *DAY, "--all")
    assert html(project.outbox()[-1]) == html(first) and pictures(project.outbox()[-1]) == [logo]
    project.run(*DAY)
    assert len(project.outbox()) == 2
    project.cli("send", "p", *DAY, "--all")
    assert "Newco" in visible(project.outbox()[-1]) and "Correction" not in project.outbox()[-1]["Subject"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "no file"),
        (b"<svg/>", "no PNG or JPEG"),
        (picture(kind="GIF"), "no PNG or JPEG"),
        (picture()[:60], "no PNG or JPEG"),
        (picture() + bytes(1_000_000), "make it smaller"),
    ],
    ids=["missing", "svg", "gif", "cut", "large"],
)
def test_a_bad_logo_is_reported_by_validate_and_stops_the_report(project, content, problem):
    project.settings(BRAND)
    if content:
        project.write("assets/logo.png", content)
    define(project)
    assert re.search(f"milkrun.yml:1.*{problem}", project.cli("validate", code=2).text)
    assert problem in project.run(*DAY, code=1).text and not project.outbox() and not project.files()


def test_kpis_totals_highlights_and_several_charts_are_in_the_html_and_the_text(project):
    mail = sent(
        project,
        query=CLAIMS,
        inline=True,
        kpis={"paid": "sum", "ratio": "sum(paid) / sum(claimed)"},
        formats={"ratio": "0.0%"},
        labels={"ratio": "Payout <ratio>"},
        totals={"paid": "sum", "claimed": "max"},
        highlight={"when": "paid > claimed", "color": "red"},
        charts=[{"x": "region", "y": "paid"}, {"type": "pie", "x": "region", "y": "claimed"}],
    )
    assert "Paid: 1,307.75\nPayout <ratio>: 93.6%" in text(mail) and "Payout <ratio>93.6%" in visible(mail)
    assert re.search(r"north +100.50 +90 +\*\nsouth +1,200.25 +1,300\n", text(mail))
    assert re.search(r"Total +1,307.75 +max 1,300", text(mail))
    assert ["#fbd9d9" in row for row in html(mail).split("<tr") if "north" in row or "south" in row] == [True, False]
    assert len(set(pictures(mail))) == 2


def test_totals_below_a_cut_table_are_those_of_all_rows_and_say_so(project):
    mail = sent(project, query="select 'x' as name, range as n from range(100)", inline=True, totals=["n"])
    assert re.search("Total +4,950", text(mail)) and "The totals are those of all rows." in visible(mail)


def test_a_single_row_that_is_all_kpis_is_not_shown_twice(project):
    mail = sent(project, query="select 4321.5 as paid", inline=True, kpis=["paid"])
    assert text(mail).count("4,321.5") == visible(mail).count("4,321.5") == 1


def test_a_chart_that_an_earlier_milkrun_stored_is_drawn_on_a_resend(project):
    sent(project, query=CLAIMS, inline=True)
    (path,) = project.root.glob(".milkrun/*/state.sqlite")
    with sqlite3.connect(path) as state:
        old = json.dumps({"type": "column", "x": "region", "y": ["paid"], "title": None})
        state.execute("update report_versions set contents = json_set(contents, '$.excerpts[0].chart', json(?))", [old])
    state.close()
    project.cli("send", "p", *DAY, "--all")
    (chart,) = pictures(project.outbox()[-1])
    assert pixels(chart, FIRST_COLOUR)


def test_the_title_is_the_default_subject_and_heading(project):
    mail = sent(project, {"body": "Hello"}, title="Paid <{{ values.paid }}>", values="select 1514 / 9 as paid")
    assert mail["Subject"] == "Paid <168.22>" and re.search("<h1[^>]*>Paid &lt;168.22&gt;</h1>", html(mail))


@pytest.mark.parametrize(
    ("value", "written", "shown"),
    [
        ("1514 / 9", "v", "168.22"),
        ("1 / 300", "v", "0.00333"),
        ("0.1::double + 0.2::double", "v", "0.3"),
        ("0.125::double", "v", "0.125"),
        ("1514 / 9", "v | round(4)", "168.2222"),
        ("1514 / 9", "v ~ '!'", "168.22!"),
        ("1234567.5", "v | format_number('#,##0')", "1,234,568"),
        ("2.675::double", "v | format_number('0.00')", "2.68"),
        ("-0.125", "v | format_number('0.0%;(0.0%)')", "(12.5%)"),
        ("1234.5", "v | format_number('#,##0.0000')", "1,234.5000"),
        ("1234567", "v | format_number", "1,234,567"),
        ("null", "v | format_number('0') or 'n/a'", "n/a"),
        ("date '2024-06-02'", "v | format_date('d mmmm yyyy')", "2 June 2024"),
    ],
)
def test_values_are_readable_in_subjects_and_bodies(project, value, written, shown):
    template = f"Is {{{{ values.{written} }}}}"
    mail = sent(project, {"subject": template, "body": template}, values=f"select {value} as v")
    assert mail["Subject"] == text(mail).strip() == f"Is {shown}"


@pytest.mark.parametrize(
    ("send", "problem"),
    [
        ({"subject": "{{ 1 | format_number('%.2f') }}"}, "cannot show the format"),
        ({"body": "{{ run.date | format_date('%Y') }}"}, "cannot show the format"),
        ({"subject": "{{ 'a' | markdown }}"}, "for a message's body"),
        ({"to": "{{ 'a' | template }}"}, "for a title, a subject or a body"),
        ({"subject": "{{ values.paid }}"}, 'a report with "values"'),
        ({"attachments": "gone.pdf"}, 'no file "gone.pdf"'),
        ({"attachments": "pipelines"}, "no file"),
        ({"attachments": ["a/x.pdf", "b/X.pdf"]}, "two attachments"),
        ({"attachments": "{{ run.date }}.pdf"}, "no template"),
    ],
)
def test_validate_reports_what_is_wrong_with_a_message(project, send, problem):
    define(project, send)
    assert problem in project.cli("validate", code=2).text


def test_a_text_is_not_formatted_as_a_number(project):
    define(project, {"subject": "{{ values.v | format_number('0') }}"}, values="select 'many' as v")
    assert "takes a number" in project.run(*DAY, code=1).text and not project.outbox()


def test_an_edited_send_does_not_put_new_values_beside_old_files(project):
    send, report = {"subject": "Is {{ values.n }}"}, {"query": "from t", "values": "from t"}
    project.sql("create table t as select 1 as n")
    sent(project, send, **report)
    project.sql("update t set n = 2")
    sent(project, {**send, "reply_to": "f@example.com"}, **report)
    project.cli("send", "p", *DAY, "--to", "a@example.com")
    mail = project.outbox()[-1]
    assert (mail["Subject"], mail["Reply-To"]) == ("Is 1", "f@example.com")


STORED = {
    "name": quoted("*A* [x](https://e.example) {{ run.id }}"),
    "subject": quoted("For {{ row.name }} on {{ run.date }}"),
    "body": quoted("**Dear** {{ row.name }} <script>x</script> [bad](javascript:x)"),
}


@pytest.mark.parametrize("filters", ["template | markdown", "markdown | template", "template | trim | markdown"])
def test_a_stored_text_is_a_template_and_markdown_on_request_and_its_values_stay_text(project, filters):
    mail = from_row(
        project, STORED, {"subject": "{{ row.subject | template }}", "body": f"{{{{ row.body | {filters} }}}}"}
    )
    name = "*A* [x](https://e.example) {{ run.id }}"
    assert mail["Subject"] == f"For {name} on 2024-06-02" and f"Dear {name} <script>" in visible(mail)
    assert "<strong>Dear</strong>" in html(mail) and not re.search("<script|<em|href", html(mail))


@pytest.mark.parametrize(
    ("filters", "shown"),
    [("", "**Dear** {{ row.name }}"), ("| template", "**Dear** *A*"), ("| markdown", "Dear {{ row")],
)
def test_a_stored_text_is_only_what_was_asked_for(project, filters, shown):
    assert text(from_row(project, STORED, {"body": f"{{{{ row.body {filters} }}}}"})).startswith(shown)


def test_a_stored_template_is_filled_once_and_reads_no_variable(project, monkeypatch):
    monkeypatch.setenv("HIDDEN", "a-secret")
    stored = "${HIDDEN} {{ row.body | template }}"
    mail = from_row(project, {"body": quoted(stored)}, {"body": "{{ row.body | template | markdown }}"})
    assert text(mail).strip() == f"${{HIDDEN}} {stored}"


@pytest.mark.parametrize(
    ("stored", "problem"),
    [("{{ row.nme }}", "unknown name"), ("{{ oops", "in the template"), ("{{ 'x' * 10**9 }}", "10,000,000")],
)
def test_a_faulty_stored_template_fails_its_own_row(project, stored, problem):
    project.sql(f"create table list as from (values ('bad', {quoted(stored)}), ('good', 'Hi')) v(id, body)")
    define(project, {"body": "{{ row.body | template | markdown }}"}, {"for_each": "from list"}, name="{{ row.id }}")
    assert problem in project.run(*DAY, code=1).text and [text(mail) for mail in project.outbox()] == ["Hi\n"]


@pytest.mark.parametrize("sender", ["{{ row.nothing }}", "Team <{{ row.nothing }}>"])
def test_null_stands_for_the_defaults(project, sender):
    project.settings("channels: {email: {type: outbox, from: usual@example.com}}")
    null = "{{ row.nothing | template }}"
    send = {"from": sender, "reply_to": "{{ row.nothing }}", "subject": null, "body": null}
    mail = from_row(project, {"nothing": "null::text"}, send)
    assert (mail["From"], mail["Reply-To"]) == ("usual@example.com", None)
    assert mail["Subject"] == "one: 2024-06-01 (1 row)" and "has 1 row" in text(mail)


def test_a_stored_path_may_begin_with_a_slash(project):
    project.settings("stages: {out: {url: out}}")
    project.sql("create table list as select '/finance/daily' as path")
    send = {"stage": "out", "path": "in/{{ row.path }}"}
    report = {"query": "select 1", "path": "{{ row.path }}/", "send": send}
    project.pipeline(json.dumps({"tasks": {"r": {"for_each": "from list", "report": report}}}))
    project.run()
    assert project.files()[0].startswith("finance/daily/yyyy=") and project.files("out") == ["in/finance/daily/r.csv"]


@pytest.mark.parametrize(("value", "path"), [("'/../up'", "{{ row.path }}"), ("null", "{{ row.path }}/daily")])
def test_a_stored_path_still_cannot_leave_its_stage(project, value, path):
    define(project, None, {"for_each": f"select 1 as id, {value} as path"}, path=path)
    assert "leaves its stage" in project.run(*DAY, code=1).text and not project.files()


def test_replies_go_to_reply_to_who_gets_no_copy(project, smtp):
    project.settings(smtp.settings())
    define(project, {"reply_to": ["Año <f@example.com>", "g@example.com"]})
    project.run(*DAY)
    ((addresses, mail),) = smtp.received
    assert addresses == ["a@example.com"] and mail["Reply-To"] == "Año <f@example.com>, g@example.com"


def test_a_faulty_reply_to_fails_the_delivery(project):
    define(project, {"reply_to": "f@example.com\nBcc: x@example.com"})
    assert "not a mail address" in project.run(*DAY, code=1).text and not project.outbox()


def test_an_attachment_is_frozen_with_the_version(project):
    project.write("assets/terms.pdf", b"first")
    mail = sent(project, {"attachments": "assets/terms.pdf"})
    assert attachments(mail)["terms.pdf"] == b"first" and list(attachments(mail)) == ["r.csv", "terms.pdf"]
    project.write("assets/terms.pdf", b"other")
    project.cli("send", "p", *DAY, "--all")
    (project.root / "assets/terms.pdf").unlink()
    project.cli("send", "p", *DAY, "--all")
    assert [attachments(each)["terms.pdf"] for each in project.outbox()] == [b"first"] * 3
    next(project.root.glob("reports/_attachments/*/terms.pdf")).write_bytes(b"false")
    assert "was changed after it was built" in project.cli("send", "p", *DAY, "--all", code=1).text


def test_attachments_go_also_without_the_reports_files(project):
    project.write("terms.pdf", b"x")
    assert attachments(sent(project, {"attachments": "terms.pdf", "attach": "none"})) == {"terms.pdf": b"x"}


def test_a_large_attachment_is_zipped_or_linked_like_any_file(project):
    project.settings("channels: {email: {type: outbox, max_size: 50KB}}", "serve: {base_url: 'http://127.0.0.1:1'}")
    project.write("terms.txt", bytes(100_000))
    zipped = attachments(sent(project, {"attachments": "terms.txt"}))["r.zip"]
    assert zipfile.ZipFile(io.BytesIO(zipped)).namelist() == ["r.csv", "terms.txt"]
    project.write("terms.txt", hashlib.shake_128().digest(100_000))
    project.run(*DAY, "--resend", "all")
    assert re.search(r"/files/\S+/terms.txt", text(project.outbox()[-1]))


@pytest.mark.parametrize("how", ["relative", "absolute", "link"])
def test_a_file_outside_the_project_is_never_attached(project, how):
    outside = project.root.parent / "outside.txt"
    outside.write_text("private")
    (project.root / "link.txt").symlink_to(outside)
    define(project, {"attachments": {"relative": "../outside.txt", "absolute": str(outside), "link": "link.txt"}[how]})
    assert "outside the project" in project.cli("validate", code=2).text
    assert "outside the project" in project.run(*DAY, code=1).text and not project.outbox() and not project.files()


def test_a_send_without_the_new_keys_keeps_its_digest(project):
    sent(project)
    (path,) = project.root.glob(".milkrun/*/state.sqlite")
    state = sqlite3.connect(path)
    assert state.execute("select contents ->> 'send_digest' from report_builds").fetchall() == [("4e34eefad7f12f1c",)]
    state.close()


WIDE = """select date '2024-05-01' + range::int as paid_on, 'Consolidated Partners ' || range as partner,
    repeat('reference', 6) as reference, range * 1234567.89 as claimed, range * 234567.8 as paid,
    range * 34567.1 as reserved, range / 7 as ratio, range * 1000 as policies from range(6)"""


def test_nothing_is_wider_than_the_screen(project, tab):
    branded(project)
    chart = {"type": "column", "x": "paid_on", "y": "paid", "y2": "ratio"}
    sheets = {
        "Wide": {
            "query": WIDE,
            "inline": True,
            "totals": ["claimed", "paid"],
            "kpis": ["claimed", "paid"],
            "chart": chart,
        },
        "Narrow": {"query": CLAIMS, "inline": True},
    }
    define(project, {"body": "https://example.com/" + "long" * 40}, query=None, sheets=sheets, title="W" * 60)
    (message,) = project.cli("preview", "p", "--json").json["messages"]
    tab.goto((project.root / message["page"]).as_uri())
    for width in (320, 360, 414, 530, 768, 1280):
        tab.set_viewport_size({"width": width, "height": 800})
        too_wide = (
            "[...document.querySelectorAll('html, div')].filter(it => it.scrollWidth > it.clientWidth + 1).length"
        )
        assert tab.evaluate(too_wide) == 0, width
        assert (
            tab.locator(".t0 th").first.is_visible() == (width == 1280) != tab.locator(".t0 small").first.is_visible()
        )
        assert tab.locator(".t1 th").first.is_visible()
    assert tab.evaluate("[...document.images].map(it => it.naturalWidth)") == [300, 1200]


def test_snowflake_compile_refuses_attachments_and_leaves_reply_to_to_the_handler(project):
    project.settings(
        OFFLINE,
        "stages: {reports: {url: '@s/out'}}",
        "channels: {email: {type: ses, from: r@example.com}}",
    )
    define(project, {"reply_to": "f@example.com"})
    project.cli("snowflake", "compile", "p")
    define(project, {"attachments": "milkrun.yml"})
    assert 'cannot honour "attachments"' in project.cli("snowflake", "compile", "p", code=2).err
