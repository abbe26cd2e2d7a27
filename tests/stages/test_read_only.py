"""What `validate` and the exports refuse of a mailbox and a web server. Also what the two do alike."""

import socketserver

import pytest
from faults.echoes import listening
from support.http import HttpServer

STAGES = """
stages:
  mail: {url: "imaps://feeds@127.0.0.1/INBOX", senders: ["*@bank.example"], password: "${MAIL}"}
  web: {url: "https://127.0.0.1/exports"}
"""


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("report: {query: select 1 as n, stage: web}", 'milkrun only reads the https:// stage "web"'),
        ("report: {query: select 1 as n, send: {stage: mail}}", 'milkrun only reads the imaps:// stage "mail"'),
        ("load: {stage: web, pattern: 'a_*.csv', table: t}", "this glob cannot be matched"),
        ("wait: {stage: web, pattern: [a.csv, 'b?.csv']}", "this glob cannot be matched"),
        ("load: {stage: web, regex: a, table: t}", 'name the one file with "pattern"'),
        ("wait: {stage: web, pattern: a.csv, ignore_case: true}", "the name must be exact"),
        ("load: {stage: web, pattern: a.csv, table: t, purge: true}", "deletes nothing from a web server"),
        ("load: {stage: mail, pattern: in/a.csv, table: t}", "matches an attachment's name"),
    ],
)
def test_a_task_that_the_stage_cannot_serve_is_refused(project, task, message):
    project.settings(STAGES)
    project.pipeline(f"tasks:\n  t:\n    {task}")

    said = project.cli("validate", code=2).text

    assert "p.yml:3: " in said and message in said


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("url: 'imaps://u@127.0.0.1', password: x", "say whose files count"),
        ("url: 'imaps://u@127.0.0.1', password: x, senders: [bank.example]", "is not an address"),
        ("url: 'imaps://u@127.0.0.1', senders: [a@b]", "needs a login"),
        ("url: 'imaps://127.0.0.1', password: x, senders: [a@b]", "imaps://user@host/folder"),
        ("url: 'imaps://u:hunter22@127.0.0.1', senders: [a@b]", "cannot hold a password"),
        ("url: 'https://u:hunter22@127.0.0.1'", "cannot hold a password"),
        ("url: 'https://hunter22@127.0.0.1'", 'a login goes into "user"'),
        ("url: 'https://127.0.0.1', user: u", 'needs both "user" and "password"'),
        ("url: 'https://127.0.0.1', headers: {Range: bytes=0-9}", "itself; remove it"),
    ],
)
def test_a_stage_that_is_written_wrongly_is_refused(project, keys, message):
    project.settings(f"stages: {{s: {{{keys}}}}}")
    project.pipeline("tasks: {s: {sql: select 1}}")

    said = project.cli("validate", code=2).text

    assert message in said and "hunter22" not in said


@pytest.fixture
def snowflake():
    """The settings of a warehouse that is on loopback, and that nothing may ask."""
    with HttpServer(lambda _: (400, {})) as server:
        place = f"host: 127.0.0.1, port: {server.host.partition(':')[2]}, protocol: http"
        yield f"warehouses: {{default: {{type: snowflake, account: a, user: u, database: d, password: x, {place}}}}}"
    assert not server.requests


@pytest.mark.parametrize("stage", ["mail", "web"])
def test_snowflake_is_not_asked_to_read_them_itself(project, snowflake, stage):
    project.settings(STAGES, snowflake)
    load = f"stage: {stage}, pattern: a.csv, table: t, columns: {{n: integer}}"
    project.pipeline(f"tasks: {{t: {{load: {{{load}, native: true}}}}}}")
    assert f'cannot reach the stage "{stage}" by itself' in project.cli("validate", code=2).text

    for task in (f"load: {{{load}}}", f"wait: {{stage: {stage}, pattern: a.csv, fresh: false}}"):
        project.pipeline(f"tasks: {{t: {{{task}}}}}")
        assert f'cannot reach the stage "{stage}"' in project.cli("snowflake", "compile", "p", code=None).text


class Silent(socketserver.StreamRequestHandler):
    def handle(self):
        self.rfile.read()


@pytest.mark.parametrize("keys", ["url: 'http://{}'", "url: 'imap://u@{}', password: word, senders: [a@b]"])
def test_a_timeout_ends_the_wait_for_a_silent_server(project, keys):
    project.pipeline("tasks: {t: {timeout: 0.2s, load: {stage: s, pattern: a.csv, table: t}}}")
    with listening(Silent) as port:
        project.settings(f"stages: {{s: {{{keys.format(f'127.0.0.1:{port}')}}}}}")

        assert "timed out after" in project.run(code=1).text
