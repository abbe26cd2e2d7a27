"""A secret in every setting, and errors that quote it."""

import base64
import json
import re
import sys
from contextlib import ExitStack
from urllib.parse import quote

import pytest
import requests
from faults import echoes
from faults.planting import ODD, Secrets, all_that_is_kept, text_settings
from support.project import eventually
from support.servers import require_modules

# These are secret even when they are written straight into the file.
SECRET_BY_NAME = re.compile(r"password|passphrase|secret|token$|headers|^private_key$")
# Where in a URL a secret can stand. Each is tried as it is written, as a ${VAR} in the URL, and in a whole ${URL}.
# The user is called localhost, since a / in the password makes a host of the user's name.
URLS = {
    ("warehouses.postgres", "url"): ["postgresql://localhost:{}@{pg}/d", "postgresql://u@{pg}/d?password={}"],
    # A MySQL client waits to be greeted, as the mail server does.
    ("warehouses.mysql", "url"): ["mysql://localhost:{}@{smtp}/d"],
    ("warehouses.sqlalchemy", "url"): [
        "postgresql+psycopg://localhost:{}@{pg}/d",
        "postgresql+psycopg://u@{pg}/d?password={}",
    ],
    ("warehouses.snowflake", "oauth.token_url"): ["http://localhost:{}@{http}/token"],
    ("warehouses.bigquery", "endpoint"): ["http://localhost:{}@{http}"],
    ("stages", "endpoint"): ["http://localhost:{}@{http}"],
    ("stages.imap", "oauth.token_url"): ["http://localhost:{}@{http}/token"],
    ("channels.ses", "endpoint"): ["http://localhost:{}@{http}"],
    ("channels.smtp", "oauth.token_url"): ["http://localhost:{}@{http}/token"],
    ("channels.slack", "base_url"): ["http://localhost:{}@{http}/slack/"],
    ("channels.webhook", "url"): ["http://localhost:{}@{http}/", "http://{http}/hook/{}?key={}"],
    ("channels.apprise", "url"): ["json://localhost:{}@{http}/", "json://{http}/hook/{}?+key={}"],
}
# A host has to name a server of ours, and `validate` refuses a ${VAR} in the others.
CANNOT_HOLD_ONE = re.compile(
    r".*\.(host|allowed_domains|scopes)|stages\.(\w+\.)?warehouse|channels\.webhook\.redirect_to"
)
# What has to stand around a ${VAR} for the setting to be used at all.
AROUND = {
    ("stages", "url"): ["s3://bucket/{}", "sftp://{}@{sftp}/in", "sftp://u@{sftp}/{}", "milkrun.yml/{}"],
    ("warehouses.postgres", "url"): ["postgresql://{}@{pg}/d", "postgresql://u@{pg}/{}"],
    ("stages.imap", "url"): ["imap://{}@{imap}/INBOX", "imap://u@{imap}/{}"],
    ("stages.http", "url"): ["http://{http}/{}", "http://{http}/in?key={}"],
    ("warehouses.duckdb", "path"): ["milkrun.yml/{}.duckdb"],
    ("channels.outbox", "path"): ["milkrun.yml/{}"],
}
TASKS = {
    "warehouses": lambda name: {"sql": "select * from nowhere", "warehouse": name},
    "stages": lambda name: {"load": {"stage": name, "pattern": "a.csv", "table": name}},
    "channels": lambda name: {"report": {"query": "select 1 as n", "send": {"channel": name, "to": "a@example.com"}}},
}


def usual_keys(model, key, value, at):
    """The other keys that this one needs, all of which point at the servers `at`."""
    http, (host, smtp_port), port = f"http://{at['http']}", at["smtp"].split(":"), int(at["http"].split(":")[1])
    mail = {"from": "r@example.com"}
    fetched = {"token_url": f"{http}/token", "client_id": "c", "client_secret": "plain-word"}
    oauth = {"oauth": {} if key in ("oauth.token", "oauth.token_file") else fetched}
    match model:
        case "warehouses.snowflake":
            login = {
                **{own: {} for own in ("token", "private_key", "private_key_file")},
                "private_key_passphrase": {"private_key_file": "milkrun.yml"},
                "oauth": oauth,
                "workload_identity": {"workload_identity": {"provider": "oidc"}},  # The others ask a cloud.
            }.get(key.partition(".")[0], {"password": "plain-word"})
            return {
                "account": "a",
                "user": "u",
                "database": "d",
                "host": host,
                "port": port,
                "protocol": "http",
            } | login
        case "warehouses.bigquery":
            # The file is no key, so nothing is asked of Google.
            signs_in = key in ("credentials_file", "impersonate")
            login = {"credentials_file": "milkrun.yml"} if signs_in else {"anonymous": True}
            return {"dataset": "d", "project": "p", "endpoint": http, **login}
        case "warehouses.duckdb":
            return {"path": ":memory:"}
        case "stages" if key in ("region", "endpoint") or (key == "url" and value.startswith("s3")):
            return {"url": "s3://bucket/in", "endpoint": http}
        case "stages" if key != "url" or value.startswith("sftp"):
            trust = {} if key == "known_hosts" else {"host_key": at["host_key"]}
            login = {"private_key": "milkrun.yml"} if key == "passphrase" else {"password": "plain-word"}
            return {"url": f"sftp://u@{at['sftp']}/in", **trust, **login}
        case "stages.imap":
            login = oauth if "oauth" in key else {"password": "plain-word"}
            return {"url": f"imap://u@{at['imap']}/INBOX", "senders": "*@example.com", **login}
        case "stages.http":
            return {"url": http} | ({"user": "u", "password": "plain-word"} if key in ("user", "password") else {})
        case "channels.smtp":
            login = oauth if "oauth" in key else {"password": "plain-word"}
            tls = "starttls" if key == "ca_file" else "none"
            return {**mail, "host": host, "port": smtp_port, "tls": tls, "user": "u", **login}
        case "channels.ses":
            return {**mail, "endpoint": http, "feedback_to": "f@example.com"}
        case "channels.outbox":
            return {"path": "milkrun.yml/outbox"}
        case "channels.slack":
            return {"token": "plain-word", "base_url": f"{http}/slack/"}
        case "channels.webhook":
            return {"url": http}
        case "channels.apprise":
            return {"url": f"json://{at['http']}/{{to}}"}
    return {}


def ways_to_plant(model, key, secrets, at):
    """Each value for this key, with a new secret in it."""
    is_secret = SECRET_BY_NAME.search(key) and (model, key) != ("stages", "private_key")  # That one names a file.
    # Only a secret is split by a / without meaning to be.
    for spelling, middle in (("plain", "-"), ("odd", ODD + "/" * bool(is_secret or (model, key) in URLS))):

        def new(how, spelling=spelling, middle=middle):
            return secrets.new(f"{model}.{key}, {spelling}, {how}", middle)

        for form in URLS.get((model, key), ()):
            url = form.replace("{}", "{0}")
            yield url.format(quote(new(f"written in {form}"), safe=""), **at)
            yield secrets.variable(url.format(quote(new(f"all of {form} as a variable"), safe=""), **at))
            yield url.format(secrets.variable(new(f"a variable in {form}")), **at)
        for form in AROUND.get((model, key), () if (model, key) in URLS else ["{}"]):
            address = "@example.com" * (key in ("from", "redirect_to", "feedback_to"))
            yield form.format(secrets.variable(new(f"a variable in {form}") + address), **at)
        if is_secret:
            yield new("written")


def planted(model, secrets, at):
    """The settings of as many warehouses, stages or channels as there are ways to plant a secret in one."""
    for key in (
        key for each, key in text_settings() if each == model and not CANNOT_HOLD_ONE.fullmatch(f"{model}.{key}")
    ):
        for value in ways_to_plant(model, key, secrets, at):
            keys = usual_keys(model, key, value, at) | (
                {"type": model.split(".")[1]} if "." in model and "stages" not in model else {}
            )
            keys |= {"live": True} if model.startswith("channels") and key != "redirect_to" else {}
            outer, _, inner = key.partition(".")
            yield keys | {outer: {**keys.get(outer, {}), inner: value} if inner else value}


@pytest.fixture
def servers(request, sftp_server):
    with ExitStack() as stack:
        at = {"sftp": f"127.0.0.1:{sftp_server.port}", "host_key": sftp_server.host_key}
        for name, handler in {
            "http": echoes.Http,
            "smtp": echoes.Smtp,
            "imap": echoes.Imap,
            "pg": echoes.Postgres,
        }.items():
            server = echoes.listening(handler) if request.param == "echoing" else echoes.refusing()
            at[name] = f"127.0.0.1:{stack.enter_context(server)}"
        yield at if request.param == "echoing" else at | {"sftp": at["http"]}


def said_by_commands(forks, project, secrets, *commands):
    forks.run(project, "validate").expect(0)
    commands += ("list", "graph p", "history --json", "deliveries --json", "logs p --date 2026-03-02")
    return {each: forks.run(project, *each.split(), env=secrets.variables).text for each in commands}


def pages(project, forks, secrets, log):
    """Every page that can be reached from the first."""
    with log.open("w") as file:
        process = project.start("serve", "--port", 0, stdout=file, env=forks.environment | secrets.variables)

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"(http://127\.0\.0\.1:\d+)\s", log.read_text())

    url = eventually(address, 300)[1]
    texts, waiting = {}, ["/", "/metrics"]
    with requests.Session() as client:
        client.trust_env = False
        client.get(project.cli("sign-in").out.strip(), timeout=120).raise_for_status()
        while waiting:
            if (path := waiting.pop()) not in texts:
                texts[path] = client.get(url + path, timeout=120).text
                waiting += re.findall(r'href="(/[^"#]*)', texts[path].replace("&amp;", "&"))
    project.end_processes()
    return texts | {"the log of serve": log.read_text()}


def assert_no_secret(secrets, texts):
    found = secrets.found_in(texts)
    leaks = [f"{place} -> {where}" for place, where in found.items()]
    crashes = {
        crash for text in texts.values() for crash in re.findall("(?:a fault in milkrun|Traceback).{,200}", text)
    }
    if leaks or crashes:
        pytest.fail("\n".join([*leaks, *crashes]), pytrace=False)


# The clients of Snowflake and BigQuery go on trying a closed port for minutes, and the others need no server.
NOT_REFUSED = ("warehouses.snowflake", "warehouses.bigquery", "warehouses.duckdb", "channels.outbox")
CASES = [("echoing", model) for model in dict(text_settings())]
CASES += [("refusing", model) for _, model in CASES if model not in NOT_REFUSED]


@pytest.mark.parametrize(("servers", "model"), CASES, indirect=["servers"])
def test_a_secret_in_any_setting_stays_out_of_the_errors_that_it_causes(project, forks, servers, model):
    require_modules("psycopg", "snowflake", "google.cloud.bigquery", "boto3", "slack_sdk", "apprise")
    secrets, section = Secrets(), model.partition(".")[0]
    named = {f"n{number}": keys for number, keys in enumerate(planted(model, secrets, servers))}
    project.settings(json.dumps({section: named, "on_failure": {"to": "owner@example.com"}}))
    project.pipeline(json.dumps({"tasks": {name: TASKS[section](name) for name in named}}))

    said = said_by_commands(forks, project, secrets, "run p --date 2026-03-02 --json", "doctor")

    assert_no_secret(secrets, said | all_that_is_kept(project.root))
    failed = re.findall(r"^ +(n\d+): failed", said["run p --date 2026-03-02 --json"], re.MULTILINE)
    assert set(failed) == set(named) and project.outbox(), "each setting was to cause an error, and an alert"


@pytest.mark.parametrize("servers", ["echoing", "refusing"], indirect=True)
def test_the_password_of_a_postgres_state_stays_out_of_errors(project, forks, servers):
    require_modules("psycopg")
    secrets, said = Secrets(), {}
    project.pipeline("tasks: {s: {sql: select 1}}")
    for url in ways_to_plant("warehouses.postgres", "url", secrets, servers):
        project.settings(json.dumps({"state": url}))
        said[url] = forks.run(project, "run", "p", env=secrets.variables).expect(1, 2).text

    assert_no_secret(secrets, said | all_that_is_kept(project.root))


def test_a_secret_stays_out_of_the_warehouse_the_state_the_mail_and_the_pages_of_a_working_project(
    project, forks, tmp_path
):
    secrets = Secrets()

    def hidden(place, middle=ODD):
        return secrets.variable(secrets.new(place, middle))

    folders = {name: secrets.new(f"the stage {name}") for name in ("inbox", "reports", "partner")}
    stages = {name: {"url": f"../{secrets.variable(folder)}"} for name, folder in folders.items()}
    project.write(f"../{folders['inbox']}/a.csv", "id,x\n1,a\n2,b,c\n3,d\n")
    project.write(f"../{folders['inbox']}/empty.txt", "")
    settings = {"stages": stages, "on_failure": {"to": "owner@example.com"}, "state": f"{hidden('state', '-')}/state"}
    project.settings(json.dumps(settings))
    shout = "import os, sys; print(sys.argv, os.environ['TOKEN']); print(ascii(os.environ['TOKEN'])); sys.exit(1)"
    drop = {"stage": "partner", "path": "in"}
    tasks = {
        "load": {"load": {"stage": "inbox", "pattern": "*.csv", "table": "t", "on_error": "continue", "purge": True}},
        "bad_load": {"load": {"stage": "inbox", "pattern": "*.txt", "table": "u"}},
        "missing": {"wait": {"stage": "inbox", "pattern": "*.json"}},
        "shout": {"command": [sys.executable, "-c", shout, hidden("a word")], "env": {"TOKEN": hidden("env")}},
        "no_program": {"command": [hidden("a program")]},
        "workbook": {
            "after": "load",
            "report": {
                "query": "from t", "format": "xlsx", "password": hidden("a workbook's password"),
                "send": [{"to": "a@example.com"}, drop],
            },
        },
        "bad_address": {"report": {"query": "select 1 as n", "send": {"to": hidden("an address", " ")}}},
    }  # fmt: skip
    project.pipeline(json.dumps({"tasks": tasks}))

    said = said_by_commands(forks, project, secrets, "run p --date 2026-03-02 --json", "preview p", "doctor")
    shown = pages(project, forks, secrets, tmp_path / "log")

    assert_no_secret(secrets, said | shown | all_that_is_kept(project.root))
    assert said["run p --date 2026-03-02 --json"].count('"status": "succeeded"') == 2
    assert any("${PLANTED_" in page for page in shown.values()) and len(project.outbox()) >= 2


WRONG_SETTINGS = [
    "state: mysql://u:SECRET@127.0.0.1/d",
    "state: postgresql://localhost:SECRET@[/d",
    "warehouses: {default: {type: postgres, url: 'mysql://u:SECRET@127.0.0.1/d'}}",
    "warehouses: {default: {type: postgres, url: 'password=SECRET host'}}",
    "warehouses: {default: 'postgresql://u:SECRET@127.0.0.1/d'}",
    "warehouses: {default: {type: snowflake, password: [SECRET]}}",
    "stages: {reports: {url: 'sftp://u:SECRET@127.0.0.1/in'}}",
    "stages: {reports: {url: 'ftp://u:SECRET@127.0.0.1/in'}}",
    "stages: {reports: 'sftp://u:SECRET@127.0.0.1/in'}",
    "channels: {email: {type: smtp, pasword: SECRET}}",
    "channels: {email: {type: smtp, password: *SECRET}}",
    "channels: {email: {type: smtp, password: !SECRET a}}",
    "channels: {email: {type: smtp, password: 'SECRET}}",
    "channels: {email: {type: smtp, host: 127.0.0.1, oauth: SECRET}}",
    "channels: {email: {type: webhook, url: 'htps://127.0.0.1/SECRET'}}",
    "channels: {email: {type: webhook, url: 'http://127.0.0.1:x/', headers: 'Authorization: SECRET'}}",
    "channels: {email: {type: apprise, url: 'nothing://SECRET'}}",
]


def test_a_secret_in_a_setting_that_is_written_wrongly_is_not_quoted(project, forks):
    secrets, said = Secrets(), {}
    project.pipeline("tasks: {r: {report: {query: select 1 as n, send: {to: a@example.com}}}}")
    for setting in WRONG_SETTINGS:
        project.settings(setting.replace("SECRET", secrets.new(setting)))
        said[setting] = forks.run(project, "run", "p").expect(1, 2).text + forks.run(project, "doctor").text

    assert_no_secret(secrets, said | all_that_is_kept(project.root))


def test_the_search_finds_a_secret_however_it_is_quoted(project):
    secrets = Secrets()
    project.write("quoted.log", quote(secrets.new("in a URL", ODD)).upper())
    project.write("state", b"\0AUTH " + base64.b64encode(f"\0u\0{secrets.new('in a login')}".encode()))
    project.sql(f"create table t as select '{secrets.new('in a table')}' as x from range(1000)")
    secrets.new("nowhere")

    assert set(secrets.found_in(all_that_is_kept(project.root))) == {"in a URL", "in a login", "in a table"}
