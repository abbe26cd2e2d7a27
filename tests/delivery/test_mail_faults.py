"""What a report's texts say when they are wrong, and a KPI that is too long for its tile."""

import re

from delivery.test_branded_mail import DAY, define, html, quoted, sent


def test_a_stored_template_names_its_column_and_what_to_write(project):
    project.sql(f"create table list as select 'one' as id, {quoted('Hi {{ date }}')} as subject")
    define(project, {"subject": "{{ row.subject | template }}"}, {"for_each": "from list"}, name="{{ row.id }}")
    said = project.run(*DAY, code=1).json["tasks"]["r"]["error"]
    assert "row.subject" in said and "Hi {{ date }}" in said and "run.date" in said


def test_a_reply_to_that_is_no_address_is_seen_by_validate(project):
    define(project, {"reply_to": "nope"})
    assert '"nope" is not a mail address' in project.cli("validate", code=2).text


def test_an_empty_password_names_its_recipient(project):
    burst = {"by": "n", "recipients": "select 1 as n, null as pin"}
    define(project, format="xlsx", password="{{ row.pin }}", burst=burst)
    assert 'that of the n "1" has 0' in project.run(*DAY, code=1).json["tasks"]["r"]["error"]


def test_a_long_kpi_does_not_widen_the_others(project):
    query = "select 1 as a, 2 as b, repeat('word ', 10) as c, 4 as d, 5 as e"
    mail = sent(project, query=query, kpis=list("abcde"), inline=True)
    assert re.findall(r'<td[^>]* width="(\d+)%" valign', html(mail)) == ["50", "50", "100", "50", "50"]
