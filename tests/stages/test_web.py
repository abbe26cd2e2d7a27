"""Waits and loads from web servers on loopback."""

import gzip
import json
from base64 import b64encode
from contextlib import ExitStack
from urllib.parse import parse_qsl

import pytest
from faults.planting import all_that_is_kept
from support.http import HttpServer

TOKEN = "t0ken-of-the-feed-4711"
CSV = b"n\n1\n2\n"


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("milkrun.stages.web.FIRST_DELAY", 0)
    monkeypatch.setenv("TOKEN", TOKEN)


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield lambda *arguments, **keys: stack.enter_context(HttpServer(*arguments, **keys))


@pytest.fixture
def server(servers):
    return servers(lambda _: (200, CSV))


def prepare(project, url, stage=None, kind="load", timeout=None, **keys):
    project.settings(json.dumps({"stages": {"web": {"url": url, **(stage or {})}}}))
    keys = {"stage": "web", "pattern": "a.csv"} | ({"table": "t"} if kind == "load" else {}) | keys
    project.pipeline(json.dumps({"tasks": {kind: {kind: keys} | ({"timeout": timeout} if timeout else {})}}))


def numbers(project):
    return [n for (n,) in project.sql("select n from t order by n")]


def test_a_file_is_downloaded_by_its_name_and_loaded_once(project, server):
    prepare(project, f"{server.url}/exports/", {"headers": {"X-Key": "${TOKEN}"}}, pattern="é #{{ run.date }}.csv")

    project.run("--date", "2026-03-02")

    (request,) = server.requests
    assert (request.path, request.headers["X-Key"]) == ("/exports/%C3%A9%20%232026-03-02.csv", TOKEN)
    assert "nothing new" in project.run("--date", "2026-03-02").text
    assert numbers(project) == [1, 2]


def test_a_value_in_the_query_reaches_the_server_as_it_is(project, server):
    query = "shop={{ params.shop }}&at=T{{- run.at }}&once={{ params.shop | urlencode }}&{{ params.more }}"
    prepare(project, server.url)
    task = {"load": {"stage": "web", "pattern": f"a.csv?{query}", "table": "t"}}
    params = {"shop": "AT&T + 5%41", "more": "a=1&b=2"}
    project.pipeline(json.dumps({"timezone": "Europe/Berlin", "params": params, "tasks": {"load": task}}))

    project.run("--at", "2026-03-02T06:00:00+01:00")

    asked = dict(parse_qsl(server.requests[0].path.partition("?")[2]))
    assert asked == {
        "shop": "AT&T + 5%41",
        "at": "T2026-03-02T06:00:00+01:00",
        "once": "AT&T + 5%41",
        "a": "1",
        "b": "2",
    }


def test_a_pattern_may_have_a_query(project, servers):
    server = servers(lambda request: (200, f'[{{"n": {request.path[-1]}}}]'.encode()))
    prepare(project, f"{server.url}?key=${{TOKEN}}", pattern="rates.json?day={{ run.date }}")
    for day in (1, 2):
        project.run("--date", f"2026-03-0{day}")

    assert server.requests[0].path == f"/rates.json?key={TOKEN}&day=2026-03-01"
    assert project.sql("from t order by n") == [(day, f"day=2026-03-0{day}/rates.json") for day in (1, 2)]


def test_404_is_a_missing_file_for_which_a_wait_waits(project, server):
    prepare(project, server.url, if_missing="skip")
    server.planned = [(404, b"<html>")]
    assert project.run().statuses == {"load": "skipped"}

    prepare(project, server.url, kind="wait", timeout="1m", interval="0.01s")
    server.planned = [(404, b""), (202, b"soon")]
    assert "found a.csv" in project.run().text and not server.planned


@pytest.mark.parametrize(("pattern", "code"), [("a.csv", 1), ("{{ run.date }}.csv", 0)])
def test_a_loaded_file_that_has_gone_is_missing_unless_it_is_the_runs_own(project, server, pattern, code):
    prepare(project, server.url, pattern=pattern)
    project.run("--date", "2026-03-02")
    server.planned = [(404, b"")]

    project.run("--date", "2026-03-02", code=code)
    assert not server.planned


def test_stages_that_differ_in_their_query_hold_different_files(project, servers):
    server = servers(lambda request: (200, f"n\n{request.path[-1]}\n".encode()))
    for shop in (1, 2):
        prepare(project, f"{server.url}?shop={shop}", on_change="replace")
        project.run()

    assert numbers(project) == [1, 2]


@pytest.mark.parametrize("headers", [{}, {"ETag": '"same"', "Last-Modified": "Mon, 02 Mar 2026 06:00:00 GMT"}])
def test_new_contents_under_one_url_are_noticed_whatever_the_headers_say(project, server, headers):
    prepare(project, server.url)
    server.usual = lambda _: (200, b"n\n1\n", headers)
    project.run("--date", "2026-03-01")
    server.usual = lambda _: (200, b"n\n2\n", headers)

    assert "has changed since it was loaded" in project.run("--date", "2026-03-02", code=1).text
    prepare(project, server.url, on_change="append")
    project.run("--date", "2026-03-02")
    assert numbers(project) == [1, 2]


def test_a_new_etag_on_the_same_contents_is_no_new_file(project, server):
    prepare(project, server.url, kind="wait")
    server.usual = lambda _: (200, CSV, {"ETag": f'"{len(server.requests)}"'})
    project.run("--date", "2026-03-01")

    assert "no new file" in project.run("--date", "2026-03-02", code=1).text


def test_a_load_after_a_wait_does_not_download_an_unchanged_file_again(project, servers):
    server = servers(lambda request: (304, b"") if request.headers["If-None-Match"] else (200, CSV, {"ETag": '"1"'}))
    prepare(project, server.url)
    project.pipeline("""
        tasks:
          wait: {wait: {stage: web, pattern: a.csv}}
          load: {after: wait, load: {stage: web, pattern: a.csv, table: t}}
    """)
    project.run()

    assert numbers(project) == [1, 2] and [each.headers["If-None-Match"] for each in server.requests] == [None, '"1"']


def test_a_file_that_changes_before_its_marker_is_seen_is_not_taken(project, server):
    prepare(project, server.url, ready="{name}.done")
    server.planned = [(200, b"n\n1\n")]

    assert "lacks a new a.csv.done" in project.run(code=1).text
    project.run()
    assert numbers(project) == [1, 2]


CLOSE = {"Connection": "close"}
CUTS = {
    "length": (200, CSV[:4], {"Content-Length": len(CSV), **CLOSE}),
    "chunks": (200, b"4\r\nn\n1\n\r\n", {"Content-Length": None, "Transfer-Encoding": "chunked", **CLOSE}),
    "gzip": (200, gzip.compress(CSV)[:-8], {"Content-Encoding": "gzip"}),
    "unmarked end": (200, CSV[:4], {"Content-Length": None, **CLOSE}),
    "busy": (503, b""),
}


@pytest.mark.parametrize("cut", CUTS)
def test_a_download_that_is_cut_off_is_made_again(project, server, cut):
    prepare(project, server.url)
    server.planned = [CUTS[cut]]

    project.run()

    assert numbers(project) == [1, 2] and len(server.requests) > 1


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_content_encoding_is_undone_once(project, server, name):
    prepare(project, server.url, pattern=name)
    server.planned = [(200, gzip.compress(CSV), {"Content-Encoding": "gzip", "Content-Type": "text/html"})]

    project.run()

    assert numbers(project) == [1, 2]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (CUTS["length"], "the download was cut off"),
        ((200, b"\n<!DOCTYPE html>\n<p>Sign in", {"Content-Type": "text/csv"}), "a web page in place of the file"),
        ((200, b"<div>\nSign in", {"Content-Type": "text/html"}), "a web page in place of the file"),
        ((200, {"error": "expired"}, {"Content-Type": "application/json"}), "a message in JSON in place of the file"),
        ((206, CSV), "206 Partial Content"),
        ((401, CSV), "401 Unauthorized; check the credentials"),
        ((302, b"", {"Location": "/again"}), "redirects more than 10 times"),
        ((302, b"", {"Location": "http://["}), "is not valid"),
        ((302, b"", {"Location": "file:///a.csv"}), "which is not encrypted"),
        ((200, CSV * 1000), "it is larger than 1"),
        ((200, gzip.compress(CSV * 1000), {"Content-Encoding": "gzip"}), "it is larger than 1"),
    ],
)
def test_what_is_not_the_file_leaves_the_table_as_it_was(project, server, answer, message):
    prepare(project, server.url, {"max_size": "1KB"}, mode="replace")
    project.run("--date", "2026-03-01")
    server.usual = lambda _: answer

    assert message in project.run("--date", "2026-03-02", code=1).text
    assert numbers(project) == [1, 2]


@pytest.mark.parametrize("other_host", ["127.0.0.1", "localhost"])
def test_credentials_follow_a_redirect_only_on_their_own_server(project, servers, other_host, monkeypatch):
    monkeypatch.setenv("NETRC", str(project.write("../netrc", "default login me password from-netrc")))
    home, other = servers(lambda _: (200, CSV)), servers(lambda _: (302, b"", {"Location": f"{home.url}/back"}))
    away = f"{other.url.replace('127.0.0.1', other_host)}/signed?sig=1"
    home.planned = [(302, b"", {"Location": "/moved", "Set-Cookie": "id=1"}), (307, b"", {"Location": away})]
    stage = {"headers": {"X-Key": "${TOKEN}"}, "user": "me", "password": "pass wörd"}
    prepare(project, f"{home.url}?key=${{TOKEN}}", stage)

    project.run()

    def credentials(request):
        return [request.headers[name] for name in ("X-Key", "Authorization", "Cookie", "Referer")]

    login = "Basic " + b64encode("me:pass wörd".encode()).decode()
    assert credentials(home.requests[1]) == [TOKEN, login, "id=1", None]
    assert credentials(other.requests[0]) == credentials(home.requests[2]) == [None] * 4
    assert other.requests[0].path == "/signed?sig=1" and numbers(project) == [1, 2]


@pytest.mark.parametrize("secret", ["?key=${TOKEN}", "?k=short", "/${TOKEN}"])
def test_a_redirect_that_would_take_a_token_in_the_url_elsewhere_is_refused(project, servers, server, secret):
    home = servers(lambda request: (301, b"", {"Location": server.url + request.path}))
    prepare(project, home.url + secret)

    assert "with the query or a token" in project.run(code=1).text
    assert not server.requests


def test_https_is_verified_and_never_left_for_http(project, servers, server, tmp_path):
    secure = servers(lambda _: (200, CSV), ca_file=tmp_path / "ca.pem")
    prepare(project, secure.url)
    assert "its certificate is not trusted" in project.run(code=1).text

    prepare(project, secure.url, {"ca_file": str(tmp_path / "ca.pem")})
    secure.planned = [(302, b"", {"Location": f"{server.url}/a.csv"})]
    assert "which is not encrypted" in project.run(code=1).text and not server.requests
    project.run()


@pytest.mark.parametrize("url", ["{}/${{TOKEN}}/in", "{}/in?key=${{TOKEN}}", "{}?x=" + TOKEN, "${{URL}}"])
def test_a_token_in_the_url_is_neither_shown_nor_stored_and_can_be_renewed(project, server, url, monkeypatch):
    prepare(project, url.format(server.url))
    monkeypatch.setenv("URL", f"{server.url}/{TOKEN}?key={TOKEN}")
    server.planned = [(404, b""), (403, b"")]
    said = [project.run(code=1).text, project.run(code=1).text, project.run().text, project.cli("doctor").text]

    assert TOKEN in server.requests[0].path
    assert TOKEN not in str([said, all_that_is_kept(project.root), project.sql("from milkrun.loads")])
    monkeypatch.setenv("TOKEN", "another")
    monkeypatch.setenv("URL", f"{server.url}/another?key=another")
    assert "nothing new" in project.run("--date", "2026-03-02").text


def test_doctor_fails_for_a_refused_login_but_not_for_a_folder_that_cannot_be_listed(project, server):
    prepare(project, server.url)
    server.planned = [(404, b""), (401, b"")]

    assert "404 Not Found" in " ".join(project.cli("doctor").text.split())
    assert "401 Unauthorized" in " ".join(project.cli("doctor", code=1).text.split())


def test_a_glob_that_a_template_gives_is_refused(project, server):
    prepare(project, server.url, pattern="{{ '*' }}.csv")

    assert "a web server lists no files" in project.run(code=1).text and not server.requests
