"""What a run's page, the trends and the profile page show, in Chromium."""

import json
import sys

import pytest


@pytest.fixture
def visit(serve, tab):
    def open_page(path):
        served = serve()
        served.sign_in(tab)
        tab.goto(served.url + path)
        return tab

    return open_page


def page_of_a_failed_run(project, visit):
    return visit(f"/pipelines/p/runs/{project.run(code=1).json['run_id']}")


def test_two_range_rules_on_one_column_have_a_trend_each(project, visit):
    project.sql("create table t as select range n from range(10)")
    project.pipeline("""
        schedule: daily
        tasks:
          c: {check: {table: t, severity: warn, rules: [range: {column: n, min: 2}, range: {column: n, max: 6}]}}
    """)
    project.cli("backfill", "p", "--from", "2024-01-01", "--to", "2024-01-02")
    assert visit("/pipelines/p").locator("#trends figcaption > *").all_inner_texts() == [
        *("c failures of range n [max: 6]", "3"),
        *("c failures of range n [min: 2]", "2"),
    ]


def test_bad_rows_show_their_spaces(project, visit):
    project.sql("""create table t as select ' a b ' a, 'a  b' b, '' c, null::text d, 'é' || chr(160) || '<i>' e,
                   'a' || chr(9) || chr(8203) || chr(10) f""")
    project.pipeline("tasks: {c: {check: {table: t, rules: [accepted_values: {column: a, values: [x]}]}}}")
    cells = page_of_a_failed_run(project, visit).locator(".sample td").all_inner_texts()
    assert cells == ["·a b·", "a··b", "empty", "NULL", "éU+00A0<i>", "a→U+200B↵"]


def test_a_sample_leads_to_all_the_failing_rows(project, visit):
    project.sql("create table t as select range n from range(1127)")
    project.pipeline("""
        tasks:
          c: {check: {table: t, rules: [range: {column: n, max: 0}, {range: {column: n, min: 9}, into: audit.low}]}}
    """)
    first, second = page_of_a_failed_run(project, visit).locator(".rule").all()
    assert first.locator("caption").inner_text() == "5 of 1,126"
    assert len(project.sql(first.locator("pre").inner_text())) == 1126
    assert "All failing rows are in the table audit.low" in second.inner_text()


def test_output_is_clean_and_says_that_it_is_cut(project, visit):
    script = r"[print(f'\x1b[31mline {n}\x1b[0m') for n in range(1, 251)]; exit(1)"
    project.pipeline(json.dumps({"tasks": {"tool": {"command": [sys.executable, "-c", script]}}}))
    tab = page_of_a_failed_run(project, visit)
    assert "the last 200 of 250 lines; to read from the start" in tab.locator("#task h3").inner_text()
    assert tab.locator("#task h3 + pre").inner_text().splitlines() == [f"line {n}" for n in range(51, 251)]
    tab.get_by_role("link", name="The whole log").click()
    assert len(tab.locator("pre").inner_text().splitlines()) >= 250


def test_the_graph_shows_each_name_whole_and_inside_its_box(project, visit):
    names = ["load_partner_statements_north", "load_partner_statements_south", "W" * 30, "mm_ww" * 6, "請求" * 9, "a"]
    tasks = {name: {"sql": "select 1", "after": names[: at // 2]} for at, name in enumerate(names)}
    project.pipeline(json.dumps({"tasks": tasks}, ensure_ascii=False))
    links = visit(f"/pipelines/p/runs/{project.run().json['run_id']}").locator(".graph a").all()
    assert sorted(link.locator("text").first.text_content() for link in links) == sorted(names)
    for link in links:
        box, name = (link.locator(tag).first.bounding_box() for tag in ("rect", "text"))
        assert name["x"] + name["width"] < box["x"] + box["width"]


def test_the_profile_page_says_what_is_special_about_a_value(project, tab):
    project.sql("create table t as select 1.50 amount, 'a-b' code")
    project.cli("profile", "t", "--html", project.root / "page.html")
    tab.goto((project.root / "page.html").as_uri())
    amount, code = (card.text_content() for card in tab.locator("section").all())
    assert "with a point or sign1" in amount and "special" not in amount.lower()
    assert "special characters1" in code and "Special is all but A–Z, 0–9 and the space" in code
