"""Nothing is left of the plain text or the keys, however a task ends."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from faults.planting import all_that_is_kept
from support.project import eventually

CELL = "Zq7privat"
GOOD = "id,word\n" + "".join(f"{n},w\n" for n in range(1, 9))
AMOUNTS = "name,amount\na,1000.10\nb,2000.20\nc,3000.30\n"
# The file, the load's keys, words of the message, and what it must not show.
QUOTED = {
    "ragged": (GOOD.replace("4,w", f"4,{CELL},x"), "", "a.csv.gpg:5: the row has 3 fields", CELL),
    "footer": (f"{GOOD}9,{CELL},x\n", "", "is neither the count of the 8 rows", CELL),
    "type": (f"{GOOD}{CELL},w\n", "columns: {id: integer}", 'column "id" is', CELL),
    "quotes": (f'{GOOD}"O\'Zq ""`x`""\n\' {CELL}",w\n', "columns: {id: integer}", "cannot hold", CELL),
    "apostrophe": (GOOD.replace("4,w", f"4,O' {CELL},x"), "", "the row has 3 fields", CELL),
    "marker": (f"{GOOD}Zqprivat,w\n", "columns: {id: integer}", "null_values", "Zqprivat"),
    "percent": (f"{GOOD}7345%,w\n", "columns: {id: double}", "percent: number", "7345"),
    "date": ("id,day\n1,2020-01-01\n2,19711123\n", "columns: {day: date}", "date_format", "1971"),
    "unclear date": ("id,day\n1,03/04/1971\n", "", "date_format", "1971"),
    "currency": ("id,price\n1,$5\n2,€7345\n", 'columns: {price: "decimal(9,2)"}', "another currency", "7345"),
    "encoding": (f"{GOOD}9,{CELL}é\n".encode("cp1252"), "", "encoding: cp1252", CELL),
    "json": (f'[{{"id": 1, "word": {CELL}}}]', "format: json", "not valid JSON", CELL),
    "total": (f"{AMOUNTS}Total,6000.70\n", "", "looks like a total", "6000."),
    "trailer": (f"{GOOD}9,{CELL}\n", 'trailer: "END,{rows}"', 'trailer "END,{rows}"', CELL),
    "control sum": (f"{AMOUNTS}END,6000.70\n", 'trailer: "END,{amount}"', '"amount" adds up to', "6000."),
    "count": (f"{GOOD}END,9\n", 'trailer: "END,{rows}"', "has 8 rows, but its trailer counts 9", CELL),
}


def kept(project, outcome):
    return outcome.text + "\n".join(all_that_is_kept(project.root).values())


@pytest.mark.parametrize("case", QUOTED)
def test_an_error_quotes_no_cell(project, gpg, feed, case):
    text, keys, words, cell = QUOTED[case]
    project.settings("stages: {inbox: {url: inbox}}", "on_failure: {to: owner@example.com}")
    project.write("inbox/a.csv.gpg", gpg.encrypt(text if isinstance(text, bytes) else text.encode()))
    feed(keys)
    outcome = project.run(code=1)
    assert words in outcome.json["tasks"]["load"]["error"] and project.outbox()
    assert cell not in kept(project, outcome), outcome.json["tasks"]["load"]


@pytest.mark.parametrize(("on_error", "loaded"), [("continue", 9), ("skip_file", 1)])
def test_rejects_hold_no_cell_and_so_their_file_is_not_purged(project, gpg, feed, on_error, loaded):
    path = project.write("inbox/a.csv.gpg", gpg.encrypt(f"{GOOD}{CELL},w\n".encode()))
    project.write("inbox/b.csv.gpg", gpg.encrypt(b"id,word\n10,w\n"))
    feed(f"on_error: {on_error}, purge: true, columns: {{id: integer}}")
    for _ in range(2):
        outcome = project.run()
        assert "a.csv.gpg" in outcome.text and CELL not in kept(project, outcome)
        assert project.files("inbox") == ["a.csv.gpg"] and project.sql("select count(*) from t") == [(loaded,)]
    assert project.sql("select file, line, raw from milkrun.rejects") == [("a.csv.gpg", 10, None)]
    options = ("--decrypt", "${PGP_KEY}", "--passphrase", "${PGP_PASSPHRASE}")
    assert CELL in project.cli("load", path, "--table", "t", "--dry-run", *options, code=None).text


@pytest.mark.parametrize("warehouse", ["duckdb", "postgres"])
@pytest.mark.parametrize("constraint", ["primary key (word)", "check (id < 2)"])
def test_a_warehouse_quotes_no_cell_that_it_refuses(project, gpg, feed, request, warehouse, constraint):
    if warehouse == "postgres":
        settings = {"default": {"type": "postgres", "url": request.getfixturevalue("postgres_url")}}
        project.settings("stages: {inbox: {url: inbox}}", f"warehouses: {json.dumps(settings)}")
    project.sql(f"create table t (id int, word text, {constraint})")
    project.write("inbox/a.csv.gpg", gpg.encrypt(f"id,word\n1,{CELL}\n2,{CELL}\n".encode()))
    outcome = project.run(code=1)
    assert "constraint" in outcome.text.lower() and CELL not in kept(project, outcome), outcome.text


def test_a_key_and_a_passphrase_that_are_written_out_are_not_kept(project, gpg, feed):
    key = gpg.secret("other").decode()
    project.write("inbox/a.csv.gpg", gpg.encrypt(GOOD.encode(), to=["other"]))
    feed(decrypt=json.dumps({"key": key, "passphrase": "another one"}))
    text = kept(project, project.run()) + project.cli("doctor").text
    assert "another one" not in text and key.splitlines()[2] not in text


def command_lines():
    return subprocess.run(["ps", "-Aww", "-o", "args="], capture_output=True, text=True, check=True).stdout


# Like gpg, but once it has given out the plain text it says where its keys are, and hangs.
SLOW_GPG = """#!/bin/sh
case "$*" in *--decrypt*) ;; *) exec {gpg} "$@" ;; esac
{gpg} "$@"
echo "$GNUPGHOME" > {mark}.new; mv {mark}.new {mark}
while [ -d "$GNUPGHOME" ]; do sleep 0.05; done
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, "cancel"], ids=str)
def test_an_ended_load_leaves_no_text_no_key_and_no_agent(project, gpg, feed, tmp_path, ending):
    real, mark = subprocess.getoutput("command -v gpg"), tmp_path / "mark"
    project.write("../bin/gpg", SLOW_GPG.format(gpg=real, mark=mark)).chmod(0o755)
    project.write("inbox/a.csv.gpg", gpg.encrypt(b"id,word\n" + f"1,{CELL}\n".encode() * 100_000))
    (temporary := tmp_path / "tmp").mkdir()
    variables = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "TMPDIR": str(temporary)}
    process = project.start("run", "p", env=variables)
    eventually(mark.exists)
    home, running = mark.read_text().strip(), command_lines()
    assert f"gpg-agent --homedir {home}" in running and "ouvre" not in running
    if ending == "cancel":
        project.cli("cancel", "p")
    else:
        process.send_signal(ending)
    assert "Traceback" not in process.communicate()[0]
    eventually(lambda: home not in command_lines() and not Path(home).exists())
    assert not any(CELL.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    project.run()
    assert project.sql("select count(*) from t") == [(100_000,)]


def test_a_load_that_ends_by_itself_leaves_no_key_no_agent_and_no_open_file(project, gpg, feed, monkeypatch):
    made, make = [], tempfile.mkdtemp
    monkeypatch.setattr(tempfile, "mkdtemp", lambda *args, **keys: made.append(make(*args, **keys)) or made[-1])
    monkeypatch.setattr("milkrun.tasks.load.spool.MEMORY_BUDGET", 0)
    for text, code in ((f"{GOOD}9,w,x\n", 1), (GOOD, 0)):
        project.write("inbox/a.csv.gpg", gpg.encrypt(text.encode()))
        project.run(code=code)
        still_open = [os.path.realpath(each) for each in Path("/proc/self/fd").glob("*")]
        assert any("milkrun-pgp-" in folder for folder in made)
        assert not any(Path(folder).exists() or folder in str(still_open) for folder in made)
        eventually(lambda: not any(folder in command_lines() for folder in made))


def test_a_folder_of_named_files_goes_with_a_killed_process():
    script = """
from milkrun.core.unnamed_files import self_deleting_folder
with self_deleting_folder() as folder:
    (folder / "rows").touch()
    print(folder, flush=True)
    input()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        folder = Path(process.stdout.readline().decode().strip())
        assert (folder / "rows").exists()
        process.kill()
    eventually(lambda: not folder.exists())
