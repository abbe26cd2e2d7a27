import json

import pytest
from docs.pages import blocks, page
from support.snowflake_scripting import OFFLINE

from milkrun.core.errors import MilkrunError
from milkrun.delivery import dispatch
from milkrun.stages.folder import FolderStage

BY_ROW = 'encrypt: {to: "keys/{{ row.code }}.asc"}'


@pytest.fixture(autouse=True)
def partners(project, gpg, monkeypatch):
    monkeypatch.setattr(dispatch, "PAUSES_BEFORE_ANOTHER_TRY", ())
    project.sql("create table t as from (values (1, 'one'), (2, 'two')) v(id, word)")
    project.sql("create table partners as from (values (1, 'a'), (2, 'b')) v(id, code)")
    project.settings("stages: {partner: {url: partner}}")
    project.write("keys/a.asc", gpg.public("curve"))
    project.write("keys/b.asc", gpg.public("rsa"))
    drop(project)


def drop(project, keys=BY_ROW, send=None):
    send = send or f'{{stage: partner, path: "{{{{ row.code }}}}", {keys}}}'
    project.pipeline(f"""
        schedule: "0 6 * * *"
        tasks:
          r:
            report:
              query: from t
              burst: {{by: id, recipients: from partners}}
              send: {send}
    """)


def statuses(project):
    return [each["status"] for each in project.cli("deliveries", "--json").json]


def error_of(project, *args):
    return project.run(*args, code=1).json["tasks"]["r"]["error"]


@pytest.mark.parametrize("place", ["folder", "sftp"])
def test_each_partner_gets_their_rows_once_for_their_own_key(project, gpg, request, place):
    theirs = project.root / "partner"
    if place == "sftp":
        keys = request.getfixturevalue("sftp_keys")
        project.settings(json.dumps({"stages": {"partner": keys}}))
        theirs = request.getfixturevalue("sftp_server").folder / keys["url"].rpartition("/")[2]
    project.run()
    assert project.files(theirs) == ["a/r.csv.gpg", "b/r.csv.gpg"]
    assert gpg.decrypt(theirs / "a/r.csv.gpg")[:2] == (b"id,word\n1,one\n", ["curve"])
    assert gpg.decrypt(theirs / "b/r.csv.gpg")[:2] == (b"id,word\n2,two\n", ["rsa"])
    (theirs / "a/r.csv.gpg").unlink()
    untouched = (theirs / "b/r.csv.gpg").read_bytes()
    project.run()
    assert project.files(theirs) == ["b/r.csv.gpg"]
    project.cli("send", "p", "--all")
    assert gpg.decrypt(theirs / "a/r.csv.gpg")[0] == b"id,word\n1,one\n"
    assert (theirs / "b/r.csv.gpg").read_bytes() == untouched


def test_several_keys_armor_and_a_signature(project, gpg, monkeypatch):
    monkeypatch.setenv("OURS", gpg.secret("curve").decode())
    monkeypatch.setenv("THEIRS", gpg.public("open").decode().replace("\n", "\\n"))
    monkeypatch.setenv("PHRASE", "wrong one")
    sign = 'sign: {key: "${OURS}", passphrase: "${PHRASE}"}'
    drop(project, f'encrypt: {{to: [keys/b.asc, "${{THEIRS}}"], armor: true, ending: .pgp, {sign}}}')
    assert 'check the "passphrase"' in error_of(project) and project.files("partner") == []
    monkeypatch.setenv("PHRASE", gpg.passphrase)
    project.cli("send", "p")
    path = project.root / "partner/a/r.csv.pgp"
    text, readers, status = gpg.decrypt(path)
    assert path.read_bytes().startswith(b"-----BEGIN PGP MESSAGE") and text == b"id,word\n1,one\n"
    assert readers == ["open", "rsa"] and f"VALIDSIG {gpg.fingerprints['curve']}" in status and " r.csv\n" in status
    kept = b"".join(each.read_bytes() for each in project.root.rglob("*") if each.is_file())
    assert b"ouvre" not in kept and gpg.secret("curve").splitlines()[2] not in kept


@pytest.mark.parametrize(
    ("key", "words"),
    [
        (lambda gpg: gpg.public("expired"), "it expired on 2020-12-31"),
        (lambda gpg: gpg.public("lapsed"), "its subkey for encrypting expired"),
        (lambda gpg: gpg.public("revoked") + gpg.revocation("revoked"), "it is revoked"),
        (lambda gpg: gpg.public("signs"), "no subkey for encrypting"),
        (lambda gpg: b"<html>Not found</html>", "holds no OpenPGP key"),
        (None, "cannot read the OpenPGP key file keys/a.asc"),
    ],
)
def test_an_unusable_key_drops_nothing_until_it_is_replaced(project, gpg, key, words):
    project.write("keys/a.asc", key(gpg)) if key else (project.root / "keys/a.asc").unlink()
    assert words in error_of(project)
    assert statuses(project) == ["failed", "sent"] and project.files("partner") == ["b/r.csv.gpg"]
    drop(project, "encrypt: {to: keys/a.asc}")
    assert words in project.cli("validate", code=2).text
    drop(project)
    project.write("keys/a.asc", gpg.public("open"))
    project.cli("send", "p")
    assert gpg.decrypt(project.root / "partner/a/r.csv.gpg")[1] == ["open"]


@pytest.mark.parametrize("state", ["sqlite", "postgres"])
def test_a_file_that_arrived_unnoticed_is_recognised_and_a_stranger_is_not(project, gpg, monkeypatch, request, state):
    if state == "postgres":
        project.settings("stages: {partner: {url: partner}}", f"state: {request.getfixturevalue('postgres_url')}")
    put = FolderStage.put_once

    def put_and_fail(self, source, path):
        put(self, source, path)
        raise MilkrunError("the line went dead", retryable=True)

    with monkeypatch.context() as patch:
        patch.setattr(FolderStage, "put_once", put_and_fail)
        project.run(code=1)
    assert statuses(project) == ["unknown", "unknown"]
    ours = (project.root / "partner/a/r.csv.gpg").read_bytes()
    stranger = project.write("partner/b/r.csv.gpg", ours)
    assert "a different file is at" in project.cli("send", "p", "--unknown", code=1).text
    assert statuses(project) == ["sent", "failed"]
    assert (project.root / "partner/a/r.csv.gpg").read_bytes() == ours == stranger.read_bytes()


def test_a_resend_after_a_new_key_replaces_the_file_for_the_old_one(project, gpg):
    project.run()
    project.write("keys/a.asc", gpg.public("open"))
    project.cli("send", "p", "--all")
    assert gpg.decrypt(project.root / "partner/a/r.csv.gpg")[1] == ["open"]


def test_a_version_that_was_built_without_encrypt_never_leaves_plain(project, gpg):
    drop(project, "")
    project.run("--no-send")
    drop(project)
    assert "must not go there plain" in project.cli("send", "p", "--task", "r", code=1).text
    assert project.files("partner") == []
    project.run("--no-send")
    project.cli("send", "p")
    assert project.files("partner") == ["a/r.csv.gpg", "b/r.csv.gpg"]


@pytest.mark.parametrize("keys", ["encrypt: {to: keys/b.asc}", 'encrypt: {to: "new/{{ row.code }}.asc"}'])
def test_a_stored_report_is_not_encrypted_for_a_key_that_was_removed(project, gpg, keys):
    project.run("--no-send")
    project.write("new/a.asc", gpg.public("rsa"))
    project.write("new/b.asc", gpg.public("rsa"))
    drop(project, keys)
    assert "built for keys/a.asc" in project.cli("send", "p", code=1).text and project.files("partner") == []
    project.run("--no-send")
    project.cli("send", "p")
    assert gpg.decrypt(project.root / "partner/a/r.csv.gpg")[1] == ["rsa"]


def test_doctor_warns_a_month_before_a_key_ends(project, gpg):
    def finding():
        return next(each for each in project.cli("doctor", "--json").json["findings"] if each["kind"] == "openpgp")

    assert "only a run can tell" in finding()["detail"]
    drop(project, "encrypt: {to: keys/a.asc}")
    assert finding()["status"] == "ok"
    gpg.generate("ending", "ed25519", "cv25519", ends=("never", "10d"))
    project.write("keys/a.asc", gpg.public("ending"))
    assert finding()["status"] == "warned" and "have it renewed" in finding()["detail"]


def test_a_task_graph_cannot_drop(project):
    project.settings(OFFLINE, "stages: {partner: {url: partner}, reports: {url: '@s/out'}}")
    project.pipeline("tasks: {r: {report: {query: select 1 as n, send: {stage: partner, encrypt: {to: keys/a.asc}}}}}")
    assert 'only the Lambda handler can honour "send"' in project.cli("snowflake", "compile", "p", code=2).err


def test_the_examples_of_the_docs_run(project, gpg, feed):
    load, drop = (block.text for block in blocks(page("how-to/encryption.md")) if block.language == "yaml")
    project.settings("stages: {inbox: {url: inbox}, partner: {url: partner}}")
    project.write("inbox/claims_1.csv.gpg", gpg.encrypt(b"id\n7\n"))
    project.write("keys/partner.asc", gpg.public("rsa"))
    project.pipeline(load)
    project.run()
    project.sql("create view statements as select id from raw.claims")
    project.pipeline(drop)
    project.run()
    (path,) = (project.root / "partner").glob("in/*/statement.csv.gpg")
    assert gpg.decrypt(path)[:2] == (b"id\n7\n", ["rsa"])


def test_adding_encrypt_delivers_no_second_time(project):
    drop(project, "")
    project.run()
    drop(project)
    project.run()
    assert project.files("partner") == ["a/r.csv", "b/r.csv"]


def test_a_row_cannot_pick_a_key_outside_the_folder(project, gpg):
    project.sql("alter table partners add column file text default '../stray'")
    project.write("stray.asc", gpg.public("open"))
    drop(project, 'encrypt: {to: "keys/{{ row.file }}.asc"}')
    assert "out of its folder" in error_of(project) and project.files("partner") == []


def test_one_folder_with_two_keys_is_refused(project):
    one = '{stage: partner, path: "{{ row.code }}", encrypt: {to: keys/%s.asc}}'
    drop(project, send=f"[{one % 'a'}, {one % 'b'}]")
    assert "different keys" in error_of(project) and project.files("partner") == []


@pytest.mark.parametrize(
    ("send", "words"),
    [
        ("{to: a@example.com, encrypt: {to: keys/a.asc}}", 'only a drop on a "stage" is encrypted'),
        ("{stage: reports, encrypt: {to: keys/a.asc}}", "the plain files are stored on"),
        ("[{stage: partner, encrypt: {to: keys/a.asc}}, {stage: partner, path: x}]", "another has not"),
        ("{stage: partner, encrypt: {to: []}}", "public key"),
        ("{stage: partner, encrypt: }", "has no value"),
        ("{stage: partner, encrypt: {to: keys/a.asc, sign: {key: k.asc, passphrase: abc}}}", "would be stored"),
    ],
)
def test_what_would_go_out_plain_is_refused(project, send, words):
    drop(project, send=send)
    assert words in project.run(code=2).text


def test_a_run_that_is_killed_anywhere_drops_each_file_once_and_never_plain(project, gpg, forks):
    def run(day, *args, **keys):
        return forks.run(project, "run", "p", "--date", f"2026-03-{day:02}", *args, **keys)

    def dropped(day):
        return {path: path.read_bytes() for path in (project.root / f"partner/2026-03-{day:02}").rglob("*.gpg")}

    drop(project, send=f'{{stage: partner, path: "{{{{ run.date }}}}/{{{{ row.code }}}}", {BY_ROW}}}')
    run(1).expect(0)
    last, partly = run(2, kill_at_call=10**9).expect(0).milestones[-1], 0
    for day, share in enumerate(range(99, 39, -6), 3):
        run(day, kill_at_call=last * share // 100)
        before = dropped(day)
        partly += len(before) == 1
        if run(day).expect(0, 1).code:
            run(day, "--resend", "unknown").expect(0)
        after = dropped(day)
        assert before.items() <= after.items()
        assert [gpg.decrypt(path)[0] for path in sorted(after)] == [b"id,word\n1,one\n", b"id,word\n2,two\n"]
    assert partly and set(statuses(project)) == {"sent"}
    assert not any(b"id,word" in (project.root / "partner" / name).read_bytes() for name in project.files("partner"))


def test_the_plain_file_of_an_encrypted_drop_is_not_mailed_to_its_approver(project):
    written = (project.root / "pipelines/p.yml").read_text()
    project.pipeline(written + "      approve: {by: cfo@example.com}\n")
    project.run()
    (request,) = project.outbox()
    assert (list(request.iter_attachments()), project.files("partner")) == ([], [])
    project.cli("approve", "p")
    assert len(project.files("partner")) == 2
