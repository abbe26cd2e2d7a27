"""`files`: a report of what a command has made."""

import sys
import time

import pytest
from support.outbox import mails

A, B = "a@example.com", "b@example.com"
DAY, NEXT = ("--date", "2024-03-02"), ("--date", "2024-03-03")
MAKE = """
    import pathlib
    for line in pathlib.Path("wanted.txt").read_text().splitlines():
        name, text = line.split("=")
        path = pathlib.Path("work", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
"""


def prepare(project, wanted, pattern="decks/*.pptx", keys="", to=A):
    project.settings("stages: {work: {url: work/}}")
    project.write("make.py", MAKE)
    project.write("wanted.txt", "\n".join(f"{name}={text}" for name, text in wanted.items()))
    project.pipeline(f"""
        schedule: daily
        tasks:
          make: {{command: ["{sys.executable}", make.py]}}
          r:
            after: make
            report: {{files: {{stage: work, pattern: "{pattern}"}}, send: {{to: "{to}"}}{keys}}}
    """)


def prepare_burst(project, wanted, pattern="decks/{{ row.id }}/*.pdf", keys=""):
    project.sql(f"create table people as from (values ('1', '{A}'), ('1[2]', '{B}')) as t(id, email)")
    prepare(project, wanted, pattern, f", burst: {{by: id, recipients: from people{keys}}}", "{{ row.email }}")


def test_files_go_out_once_and_a_resend_has_the_stored_bytes(project):
    prepare(project, {"decks/q1.pptx": "one", "decks/q2.v2.PPTX": "two", "decks/notes.txt": "no"})
    project.run(*DAY)
    project.run(*DAY)
    (project.root / "work/decks/q1.pptx").write_text("changed")
    project.cli("send", "p", *DAY, "--to", A)
    first, second = mails(project)
    assert first.files == second.files == {"q1.pptx": b"one", "q2.v2.PPTX": b"two"}
    assert first.subject == "r: 2024-03-01 (2 files)"
    assert not (project.root / "warehouse.duckdb").exists()


def test_other_contents_are_a_correction(project):
    prepare(project, {"decks/q1.pptx": "one"})
    project.run(*DAY)
    prepare(project, {"decks/q1.pptx": "two"})
    assert "has changed" in project.run(*DAY).text
    project.cli("send", "p", *DAY, "--changed")
    assert [(mail.is_correction, mail.files) for mail in mails(project)] == [
        (False, {"q1.pptx": b"one"}),
        (True, {"q1_v2.pptx": b"two"}),
    ]


def test_a_file_that_this_run_did_not_make_is_not_sent(project):
    prepare(project, {"decks/q2.pptx": "new"})
    project.write("work/decks/q1.pptx", "last month's")
    assert "q1.pptx was written at" in project.run(*DAY, code=1).text
    assert not mails(project)
    prepare(project, {"decks/q2.pptx": "new"}, 'decks/*.pptx", fresh: "false')
    project.run(*DAY)
    assert set(mails(project)[0].files) == {"q1.pptx", "q2.pptx"}


def test_no_file_fails_unless_that_is_allowed(project):
    prepare(project, {})
    said = project.cli("run", "p", *DAY, code=1).text
    assert "no file in" in said and "To make the files again: milkrun run p" in said
    prepare(project, {}, keys=", if_empty: skip")
    assert "no files, so no message" in project.run(*DAY).text
    assert not mails(project)


def test_two_files_of_one_name_are_refused(project):
    prepare(project, {"a/x.pdf": "1", "b/X.pdf": "2"}, "**/*.pdf")
    assert "a/x.pdf, b/X.pdf would be sent under one name" in project.run(*DAY, code=1).text


def test_each_recipient_of_a_burst_gets_their_own(project):
    wanted = {"decks/1/a.pdf": "a", "decks/1/b.pdf": "b", "decks/1[2]/a.pdf": "c", "decks/12/a.pdf": "nobody's"}
    prepare_burst(project, wanted)
    assert "no recipient for 1 file: decks/12/a.pdf" in project.run(*DAY, code=1).text
    assert not mails(project)
    project.sql("drop table people")
    prepare_burst(project, wanted, keys=", unmatched: ignore")
    project.run(*DAY)
    assert {mail.to: mail.files for mail in mails(project)} == {
        A: {"a.pdf": b"a", "b.pdf": b"b"},
        B: {"a.pdf": b"c"},
    }


def test_a_file_that_fits_two_recipients_goes_to_neither(project):
    prepare_burst(project, {"decks/1/a.pdf": "a"}, "decks/{{ row.id | first }}/*.pdf")
    assert "would go to both" in project.run(*DAY, code=1).text
    assert not mails(project)


@pytest.mark.parametrize(
    ("pattern", "keys", "message"),
    [
        ("*.pdf", ", burst: {by: id, recipients: from people}", "everybody would get all the files"),
        ("{{ row.id }}_*.pdf", ", burst: {by: id, recipients: from people}", "could get the files of a_b"),
        ("*.pdf", ", password: x", '"password" cannot apply'),
        ("*.pdf", ", only_new: true", '"only_new" cannot apply'),
        ("*.pdf", ", query: from t", "cannot stand together"),
    ],
)
def test_validate_refuses(project, pattern, keys, message):
    prepare(project, {}, pattern, keys)
    assert message in project.cli("validate", code=2).text


def test_a_preview_takes_the_files_that_are_there(project):
    prepare(project, {})
    project.write("work/decks/q1.pptx", "one")
    project.cli("preview", "p", *DAY)
    assert next((project.root / "preview").rglob("q1.pptx")).read_text() == "one"
    assert project.files("work") == ["decks/q1.pptx"] and not mails(project)


@pytest.mark.parametrize("folder", ["null", "''", "'.'"])
def test_a_recipient_with_an_empty_value_does_not_get_the_files_of_all(project, folder):
    project.sql(f"create table people as select 1 as id, {folder}::text as folder, '{A}' as email")
    keys = ", burst: {by: id, recipients: from people}"
    prepare(project, {"decks/2/a.pdf": "another's"}, "decks/{{ row.folder }}/**/*.pdf", keys, "{{ row.email }}")
    assert "comes out empty" in project.run(*DAY, code=1).text
    assert not mails(project)


def test_a_retry_does_not_take_what_a_later_run_made_in_between(project):
    prepare(project, {"decks/q1.pptx": "first"})
    text = (project.root / "pipelines/p.yml").read_text().replace("after: make", "after: gate")
    text = text.replace("make.py]}", "make.py], writes: []}")
    project.pipeline(f'{text}  gate: {{after: make, command: ["{sys.executable}", gate.py], writes: []}}\n')
    project.run(*DAY, code=1)
    project.write("gate.py", "")
    project.write("wanted.txt", "decks/q1.pptx=second")
    time.sleep(0.1)
    project.run(*NEXT)
    time.sleep(0.1)
    assert "may be another run's" in project.cli("retry", "p", *DAY, code=1).text
    assert len(mails(project)) == 1


def test_other_files_are_not_taken_for_a_renamed_report(project):
    prepare(project, {"decks/q1.pptx": "one", "decks/bill.pdf": "two"})
    project.run(*DAY)
    text = (project.root / "pipelines/p.yml").read_text()
    project.pipeline(text.replace("  r:", "  bill:").replace("*.pptx", "*.pdf"))
    assert "may have been sent before" in project.run(*DAY, code=1).text
    project.pipeline(text.replace("  r:", "  deck:"))
    project.run(*DAY)
    assert len(mails(project)) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_is_refused(project):
    prepare(project, {}, 'decks/*.pptx", fresh: "false')
    project.write("work/decks/b\udcff.pptx", "one")
    assert "is not UTF-8" in project.run(*DAY, code=1).text


@pytest.mark.parametrize(("pattern", "code"), [("*.pdf", 2), ("{{ run.date }}/*.pdf", 0), ('*.pdf", fresh: "false', 0)])
def test_a_report_beside_its_maker_is_refused(project, pattern, code):
    prepare(project, {}, pattern)
    project.pipeline((project.root / "pipelines/p.yml").read_text().replace("after: make", ""))
    assert ('add "after: make"' in project.cli("validate", code=code).text) == bool(code)
