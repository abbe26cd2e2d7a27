import json
import re
import subprocess
import sys
from html import unescape

import pytest
from support.mail import attachments
from support.pictures import FIRST_COLOUR, pixels

from milkrun.core.formats import formatted


def mail_of(project, body=None, params=None, **report):
    send = {"to": "a@example.com", **({"body": body} if body else {})}
    report = {"query": "select 1 as n", "send": send, **report}
    project.pipeline(json.dumps({"params": params or {}, "tasks": {"r": {"report": report}}}))
    project.run()
    (mail,) = project.outbox()
    assert not any(part.defects for part in mail.walk())
    return mail


def text(mail):
    return mail.get_body(["plain"]).get_content().replace("\r\n", "\n")


def html(mail):
    return mail.get_body(["html"]).get_content()


def visible(mail):
    return unescape(re.sub(r"<[^>]*>", "", html(mail)))


def test_the_default_mail_names_the_report_its_period_and_its_rows(project):
    project.pipeline("""
        schedule: "0 6 * * *"
        tasks: {sales: {report: {query: "from range(1200)", send: {to: a@example.com}}}}
    """)
    project.run("--date", "2024-06-02")
    (mail,) = project.outbox()
    for said in (mail["Subject"], text(mail), visible(mail)):
        assert "sales" in said and "2024-06-01" in said and "1,200 rows" in said


def test_markdown_is_sent_as_html_and_as_readable_text(project):
    body = "# Hello\n\nSee **this** and [that](https://example.com/a).\n\n1. one\n2. two\n\n<script>x</script>"
    mail = mail_of(project, body + "\n\n| a | b |\n|---|--:|\n| x | 100 |")
    assert "<strong>this</strong>" in html(mail) and 'href="https://example.com/a"' in html(mail)
    assert "<script" not in html(mail)
    assert text(mail) == (
        "Hello\n\nSee this and that (https://example.com/a).\n\n1. one\n2. two\n\n<script>x</script>"
        "\n\na    b\n-  ---\nx  100\n"
    )


@pytest.mark.parametrize("place", ["{}", "**{}**", "`{}`", "- {}", "```\n{}\n```", "| a |\n|---|\n| {} |"])
def test_a_value_in_the_body_stays_text(project, place):
    name = "*A_B* <b> [x](http://e) | `&amp; \\"
    mail = mail_of(project, place.format("{{ params.name }}"), {"name": name})
    assert name in text(mail) and name in visible(mail)
    assert not re.search("<(b|em|a)[ >]", html(mail))


def test_a_value_can_be_a_link_or_a_piece_of_one_but_not_a_script(project):
    body = "[a]({{ params.whole }}) [b](https://example.com/?p={{ params.piece }}) [c]({{ params.bad }})"
    params = {"whole": "https://example.com/x?a=1&b=2", "piece": 'a&b="c', "bad": "javascript:alert(1)"}
    targets = re.findall('href="([^"]*)"', html(mail_of(project, body, params)))
    assert list(map(unescape, targets)) == [params["whole"], "https://example.com/?p=a%26b%3D%22c"]


def test_an_inline_sheet_shows_as_a_table_and_a_chart_and_states_its_cut(project):
    more = ", ".join(f"0 as extra_{n}" for n in range(7))
    query = f"select '<i>' || range as week, range / 8 as ratio, {more} from range(30)"
    mail = mail_of(project, query=query, inline=True, chart={"x": "week", "y": "ratio"}, formats={"RATIO": "0.0%"})
    for said in (text(mail), visible(mail)):
        assert "<i>19" in said and "237.5%" in said and "<i>20" not in said
        assert "the first 20 of 30 rows and the first 8 of 9 columns" in said
    (related,) = (part for part in mail.walk() if part.get_content_type() == "multipart/related")
    _, picture = related.iter_parts()
    assert f'src="cid:{picture["Content-ID"].strip("<>")}"' in html(mail)
    assert pixels(picture.get_content(), FIRST_COLOUR)
    assert list(attachments(mail)) == ["r.csv"]


def test_an_empty_inline_sheet_says_so_and_has_no_picture(project):
    mail = mail_of(project, query="select 1 as a, 2 as b where false", inline=True, chart={"x": "a", "y": "b"})
    assert "No rows." in visible(mail) and "cid:" not in html(mail)


@pytest.mark.parametrize("name", ["Año €", "a; b=c", "=_ x"])
def test_a_file_keeps_its_name(project, name):
    assert list(attachments(mail_of(project, name=name))) == [f"{name}.csv"]


def test_long_headers_are_folded_and_read_back_whole(project):
    subject, to = "Año € " * 40 + "end", [f"partner{number}@example.com" for number in range(50)]
    mail = mail_of(project, send={"to": to, "subject": subject})
    assert mail["Subject"] == subject and [each.addr_spec for each in mail["To"].addresses] == to
    (path,) = (project.root / "outbox").iterdir()
    assert max(map(len, path.read_bytes().split(b"\r\n"))) < 100


def test_an_alert_is_shown_as_it_is_and_not_as_markdown(project):
    project.settings("on_failure: {to: owner@example.com}")
    project.pipeline("""tasks: {t: {sql: "select error('*a* <b>')"}}""")
    project.run(code=1)
    (mail,) = project.outbox()
    assert "*a* <b>" in text(mail) and "*a* <b>" in visible(mail)


def test_a_default_mail_imports_neither_markdown_nor_pillow(project):
    project.pipeline("tasks: {r: {report: {query: select 1, send: {to: a@example.com}}}}")
    command = [sys.executable, "-X", "importtime", "-m", "milkrun", "run", "p", "--json"]
    imports = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True).stderr
    assert "render.page" in imports and "markdown_it" not in imports and "PIL" not in imports


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        ("0.1235", "0.0%", "12.4%"),
        ("2.5", "0", "3"),
        ("-1234567.005", "#,##0.00", "-1,234,567.01"),
        ("-5", "$#,##0.00", "-$5.00"),
        ("-5", "#,##0_);[Red](#,##0)", "(5)"),
        ("-5", "0;[Red]0", "-5"),
        ("-0.001", "0.00", "0.00"),
        ("5", "#,##0.00 [$€-407]", "5.00 €"),
        ("5", '0"%"', "5%"),
        ("501", "00000", "00501"),
        ("1.5", "0.0##", "1.5"),
        ("12345678901234567890123456789012345678", "0", "12345678901234567890123456789012345678"),
        ("nan", "0.0", "nan"),
        *(("1234.5", code, "1,234.5") for code in ("##0.0E+0", "# ?/?", "[>9999]0%", "yyyy")),
    ],
)
def test_a_number_is_shown_in_its_format_or_else_as_it_is(value, code, shown):
    assert formatted(value, "decimal", code) == shown


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("dd/mm/yyyy hh:mm", "02/06/2024 17:05"),
        ("ddd d mmm yy", "Sun 2 Jun 24"),
        ("h:mm AM/PM", "5:05 PM"),
        ("mm:ss", "05:09"),
        ("[h]:mm", "2024-06-02 17:05:09+05:30"),
    ],
)
def test_a_time_is_shown_in_its_format_or_else_as_it_is(code, shown):
    assert formatted("2024-06-02 17:05:09+05:30", "timestamptz", code) == shown


def test_the_plain_text_can_be_read_in_the_raw_mail(project):
    mail = mail_of(project, "All is well.\n\n.\n\n" + "é=" * 200)
    (file,) = (project.root / "outbox").iterdir()
    assert b"\r\nAll is well.\r\n" in file.read_bytes()
    assert text(mail).splitlines() == ["All is well.", "", ".", "", "é=" * 200]


def test_a_body_cannot_grow_without_bound_through_macros(project):
    body = "{% macro twice(n) %}{% if n %}{% set half = twice(n - 1) %}{{ half }}{{ half }}{% else %}x{% endif %}"
    send = {"to": "a@example.com", "body": body + "{% endmacro %}{{ twice(26) }}"}
    project.pipeline(json.dumps({"tasks": {"r": {"report": {"query": "select 1", "send": send}}}}))
    assert "10,000,000 characters" in project.run(code=1).text


def test_a_name_in_quotes_may_hold_commas_and_brackets(project):
    mail = mail_of(project, params={"name": "Acme, Inc. <EU>"}, send={"to": '"{{ params.name }}" <a@example.com>'})
    assert [(each.display_name, each.addr_spec) for each in mail["To"].addresses] == [
        ("Acme, Inc. <EU>", "a@example.com")
    ]
