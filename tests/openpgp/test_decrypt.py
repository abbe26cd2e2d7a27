import base64
import gzip
import io
import json
import logging
import os
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from cryptography.hazmat.primitives.ciphers.aead import AESOCB3
from support.snowflake_scripting import OFFLINE, STAGES

from milkrun import Project

ROWS = b"id,word\n1,one\n2,two\n"
MANY = b"id,word\n" + b"".join(b"%d,%s\n" % (n, os.urandom(16).hex().encode()) for n in range(30_000))


def error_of(project):
    return project.run(code=1).json["tasks"]["load"]["error"]


def rows(project):
    return project.sql("select id, word from t order by id")


def has_table(project):
    return bool(project.sql("from information_schema.tables where table_name = 't'"))


def test_every_way_in_which_gpg_encrypts_is_read(project, gpg, feed):
    ways = [
        *(("--compress-algo", each) for each in ("none", "zip", "zlib", "bzip2")),
        *(("--cipher-algo", each) for each in ("AES128", "TWOFISH")),
        ("--cipher-algo", "CAST5"),
        ("--armor",),
        ("--armor", "--comment", "from the bank"),
        ("--textmode",),
        ("--for-your-eyes-only",),
        ("--throw-keyids",),
        ("--sign", "--local-user", gpg.fingerprints["signs"]),
        ("--sign", "--armor", "--local-user", gpg.fingerprints["rsa-open"]),
        ("--recipient", gpg.fingerprints["open"], "--recipient", gpg.fingerprints["rsa"]),
        ("--set-filename", "../../elsewhere.json"),
    ]
    for number, options in enumerate(ways):
        ending = (".gpg", ".PGP", ".asc", "")[number % 4]
        project.write(f"inbox/{number}.csv{ending}", gpg.encrypt(b"id,word\n%d,w\n" % number, *options))
    project.run()
    assert rows(project) == [(number, "w") for number in range(len(ways))]


def as_ocb(gpg, text):
    """GnuPG 2.3 and later write this packet by default, and 2.2 only reads it. It is laid out as LibrePGP says."""
    usual = gpg.encrypt(text, "--cipher-algo", "AES256")
    status = gpg.run("--status-fd", "2", "--show-session-key", "--decrypt", data=usual).stderr.decode()
    cipher = AESOCB3(bytes.fromhex(status.partition("SESSION_KEY ")[2].split()[0].partition(":")[2]))
    literal = b"\xcb\xff" + (len(text) + 6).to_bytes(4) + b"b\0\0\0\0\0" + text
    header, start, size = b"\xd4\x01\x09\x02\x0a", os.urandom(15), 1 << 16

    def sealed(number, data, more=b""):
        nonce = (int.from_bytes(start) ^ number).to_bytes(15)
        return cipher.encrypt(nonce, data, header + number.to_bytes(8) + more)

    chunks = [sealed(number, literal[at : at + size]) for number, at in enumerate(range(0, len(literal), size))]
    body = header[1:] + start + b"".join(chunks) + sealed(len(chunks), b"", len(literal).to_bytes(8))
    return usual[: 2 + usual[1]] + b"\xd4\xff" + len(body).to_bytes(4) + body


def test_an_ocb_packet_is_read_unless_its_last_tag_is_wrong(project, gpg, feed):
    data = as_ocb(gpg, MANY)
    project.write("inbox/a.csv.gpg", flipped(data, -1))
    assert "damaged or altered" in error_of(project) and not has_table(project)
    project.write("inbox/a.csv.gpg", data)
    project.run()
    assert project.sql("select count(*) from t") == [(30_000,)]


def test_old_and_new_keys_serve_side_by_side(project, gpg, feed, monkeypatch):
    project.write("keys/two.asc", gpg.secret("rsa") + gpg.secret("rsa-open"))
    project.write("keys/open.gpg", gpg.secret("open", "--no-armor", how="--export-secret-subkeys"))
    project.write("keys/other.asc", gpg.secret("other").decode().encode("utf-16"))
    project.write("keys/expired.asc", gpg.secret("expired"))
    monkeypatch.setenv("OTHER", "another one\n")
    keys = '["${PGP_KEY}", keys/two.asc, keys/open.gpg, keys/other.asc, keys/expired.asc]'
    feed(decrypt=f'{{key: {keys}, passphrase: ["${{OTHER}}", "${{PGP_PASSPHRASE}}"]}}')
    names = ["curve", "rsa", "rsa-open", "open", "other", "expired"]
    for number, name in enumerate(names):
        then = ("--faked-system-time", "20200601T000000") if name == "expired" else ()
        project.write(f"inbox/{name}.csv.gpg", gpg.encrypt(f"id,word\n{number},{name}\n".encode(), *then, to=[name]))
    project.run()
    assert rows(project) == list(enumerate(names))


PASTED = {
    "escaped": lambda text: text.replace("\n", "\\n"),
    "json": lambda text: json.dumps(text.replace("\n", "\r\n")),
    "spaces": lambda text: text.replace("\n", " "),
    "joined": lambda text: text.replace("\n", ""),
    "indented": lambda text: text.replace("\n\n", "\n").replace("\n", "\n    "),
    "base64": lambda text: base64.encodebytes(text.encode()).decode(),
}


@pytest.mark.parametrize("paste", PASTED)
def test_a_key_is_read_however_it_was_pasted(project, gpg, feed, monkeypatch, paste):
    key = gpg.secret("curve", "--armor", "--emit-version", "--comment", "our key for loads").decode()
    monkeypatch.setenv("PGP_KEY", PASTED[paste](key))
    project.write("inbox/a.csv.gpg", gpg.encrypt(ROWS))
    project.run()
    assert len(rows(project)) == 2


def test_the_format_comes_from_the_name_without_the_last_ending(project, gpg, feed):
    parquet, book, archive = io.BytesIO(), io.BytesIO(), io.BytesIO()
    pq.write_table(pa.table({"id": [3], "word": ["parquet"]}), parquet)
    with xlsxwriter.Workbook(book) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["id", "word"])
        sheet.write_row(1, 0, [4, "xlsx"])
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("e.csv", "id,word\n5,zip\n")
    files = {
        "a.csv.gz.gpg": gzip.compress(b'"id","word"\n1,"gz"\n'),
        "b.jsonl.pgp": b'{"id": 2, "word": "json"}\n',
        "c.parquet.gpg": parquet.getvalue(),
        "d.xlsx.gpg": book.getvalue(),
        "e.zip.asc": archive.getvalue(),
    }
    for name, data in files.items():
        project.write(f"inbox/{name}", gpg.encrypt(data))
    project.run()
    assert project.sql("select _file from t order by id") == [(name,) for name in files]


def flipped(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def stored(gpg):
    return gpg.run("--store", "-z0", data=ROWS).stdout


BAD = {
    "last byte missing": (lambda gpg: gpg.encrypt(MANY, "-z0")[:-1], "cut short"),
    "check missing": (lambda gpg: gpg.encrypt(MANY, "-z0")[:-22], "cut short"),
    "half": (lambda gpg: gpg.encrypt(MANY)[:200_000], "cut short"),
    "only the session key": (lambda gpg: gpg.encrypt(ROWS)[:96], "cut short"),
    "last byte altered": (lambda gpg: flipped(gpg.encrypt(MANY), -1), "altered"),
    "middle altered": (lambda gpg: flipped(gpg.encrypt(MANY, "-z0"), 500_000), "altered"),
    "session key altered": (lambda gpg: flipped(gpg.encrypt(MANY), 90), "altered"),
    "armor cut": (lambda gpg: gpg.encrypt(ROWS, "--armor")[:-30], "cut short"),
    "no protection": (lambda gpg: gpg.encrypt(ROWS, "--rfc2440", "--cipher-algo", "CAST5"), "integrity protection"),
    "two messages": (lambda gpg: gpg.encrypt(ROWS) + gpg.encrypt(ROWS), "goes on after"),
    "two armored": (lambda gpg: gpg.encrypt(ROWS, "--armor") * 2, "goes on after"),
    "text appended": (lambda gpg: gpg.encrypt(ROWS) + stored(gpg), "goes on after"),
    "rows appended": (lambda gpg: gpg.encrypt(ROWS) + b"3,three\n", "a.csv.gpg"),
    "plain": (lambda gpg: ROWS, "is not encrypted"),
    "empty": (lambda gpg: b"", "is empty"),
    "only signed": (
        lambda gpg: gpg.run("-a", "-u", gpg.fingerprints["signs"], "-s", data=ROWS).stdout,
        "not encrypted",
    ),
    "bomb": (lambda gpg: gpg.encrypt(b"0" * 101_000_000, "-z6"), "250 times its size"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_file_loads_nothing_and_can_be_skipped(project, gpg, feed, fault):
    make, words = BAD[fault]
    project.write("inbox/a.csv.gpg", make(gpg))
    project.write("inbox/b.csv.gpg", gpg.encrypt(b"id,word\n9,good\n"))
    assert words in error_of(project) and not has_table(project)
    feed("on_error: skip_file")
    assert words in project.run().text
    assert rows(project) == [(9, "good")]


def test_the_limit_on_unpacking_goes_by_the_size_of_the_encrypted_file(project, gpg, feed):
    inner = gzip.compress(b"id,word\n" + (b"1," + b"w" * 1000 + b"\n") * 101_000, 1)
    assert len(inner) * 250 > 102_000_000
    project.write("inbox/a.csv.gz.gpg", gpg.encrypt(inner))
    assert "250 times its size" in error_of(project)


@pytest.mark.parametrize(
    ("to", "decrypt", "words"),
    [
        ("rsa", '{key: "${PGP_KEY}", passphrase: "${PGP_PASSPHRASE}"}', "no such secret key"),
        ("curve", '{key: "${PGP_KEY}", passphrase: not-this-one}', "does not unlock"),
        ("curve", '{key: "${PGP_KEY}"}', 'needs a "passphrase"'),
        ("curve", "", "decrypt: {key"),
    ],
)
def test_a_wrong_key_is_no_bad_file(project, gpg, feed, to, decrypt, words):
    project.write("inbox/a.csv.gpg", gpg.encrypt(MANY, to=[to]))
    feed("on_error: skip_file", decrypt)
    error = error_of(project)
    # A key of one's own is named as `gpg --list-keys` does, and a stranger's as the file does.
    named = gpg.fingerprints[to][-16:] if decrypt else gpg.id_of(to)
    assert words in error and named in error and "not-this-one" not in error
    assert "skipped" not in error or not decrypt


@pytest.mark.parametrize("decrypt", ['{key: "${PGP_KEY}"}', '{key: "${PGP_KEY}", passphrase: "${PGP_PASSPHRASE}"}'])
def test_a_file_with_a_password_is_explained(project, gpg, feed, decrypt):
    project.write("inbox/a.csv.gpg", gpg.run("--s2k-count", "65536", "-c", data=ROWS, passphrase="shared").stdout)
    feed(decrypt=decrypt)
    assert "with a password, not for a key" in error_of(project)


def test_an_armored_file_without_decrypt_names_all_its_keys(project, gpg, feed):
    project.write("inbox/a.csv.asc", gpg.encrypt(ROWS, "--armor", to=["rsa", "curve"]))
    feed(decrypt="")
    error = error_of(project)
    assert gpg.id_of("rsa") in error and gpg.id_of("curve") in error


def test_what_is_no_secret_key_is_explained_and_not_shown(project, gpg, feed, monkeypatch):
    project.write("inbox/a.csv.gpg", gpg.encrypt(ROWS))
    key = gpg.secret("curve").decode()
    lines = key.splitlines()
    for value, words in [
        (gpg.public("curve").decode(), "is a public key"),
        (lines[0], "only the beginning"),
        ("\n".join(lines[:3] + lines[5:]), "${PGP_KEY}"),
        ("", "comes out empty"),
        ("keys/gone.asc", "No such file"),
    ]:
        monkeypatch.setenv("PGP_KEY", value)
        error = error_of(project)
        assert words in error and lines[2] not in error


def test_a_file_that_is_encrypted_again_is_the_same_file(project, gpg, feed):
    project.write("inbox/a.csv.gpg", gpg.encrypt(ROWS))
    project.run()
    project.write("inbox/a.csv.gpg", gpg.encrypt(ROWS, "--armor"))
    assert "nothing new" in project.run().text
    project.write("inbox/b.csv.gpg", gpg.encrypt(ROWS))
    assert "same contents as a.csv.gpg" in error_of(project)
    feed("duplicates: skip")
    project.run()
    (project.root / "inbox/b.csv.gpg").unlink()
    project.write("inbox/a.csv.gz.gpg", gpg.encrypt(gzip.compress(ROWS)))
    assert "in another form" in error_of(project)
    (project.root / "inbox/a.csv.gz.gpg").unlink()
    project.write("inbox/a.csv.gpg", gpg.encrypt(ROWS + b"3,three\n"))
    assert "has changed since it was loaded" in error_of(project)
    assert len(rows(project)) == 2
    project.run("--reload")
    assert len(rows(project)) == 3


def test_a_purged_file_that_comes_again_is_not_loaded_twice(project, gpg, feed):
    feed("purge: true")
    for _ in range(2):
        project.write("inbox/a.csv.gpg", gpg.encrypt(ROWS))
        project.run()
    assert len(rows(project)) == 2 and project.files("inbox") == []


def test_a_wait_does_not_take_the_same_text_for_a_new_file(project, gpg, feed):
    project.pipeline("""
        schedule: "0 6 * * *"
        tasks:
          wait:
            wait: {stage: inbox, pattern: a.csv.gpg}
          load:
            after: wait
            load: {stage: inbox, pattern: a.csv.gpg, table: t, mode: replace,
                   decrypt: {key: "${PGP_KEY}", passphrase: "${PGP_PASSPHRASE}"}}
    """)
    project.write("inbox/a.csv.gpg", gpg.encrypt(ROWS))
    project.run("--date", "2026-03-02")
    project.write("inbox/a.csv.gpg", gpg.encrypt(ROWS, "--armor"))
    assert "another run has used" in project.run("--date", "2026-03-03", code=1).json["tasks"]["wait"]["error"]
    project.write("inbox/a.csv.gpg", gpg.encrypt(ROWS + b"3,three\n"))
    project.run("--date", "2026-03-03")
    assert len(rows(project)) == 3


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_markers_and_control_files_hold(project, gpg, feed, is_encrypted):
    def control(text):
        project.write("inbox/a.csv.ctl", gpg.encrypt(text) if is_encrypted else text)

    feed('ready: "{name}.done", control_file: "{stem}.ctl"')
    project.write("inbox/a.csv.gpg", gpg.encrypt(ROWS))
    control(b"3\n")
    assert "lacks a.csv.gpg.done" in error_of(project)
    project.write("inbox/a.csv.gpg.done", b"")
    assert "a.csv.ctl" in error_of(project) and not has_table(project)
    control(b"2\n")
    project.run()
    assert len(rows(project)) == 2


def test_the_command_and_the_api_decrypt_and_show_no_secret(project, gpg, feed, caplog, tmp_path, monkeypatch):
    caplog.set_level(logging.DEBUG)
    path, key = project.write("inbox/a.csv.gpg", gpg.encrypt(ROWS)), gpg.secret("curve").decode()
    (tmp_path / "key.asc").write_text(key)
    monkeypatch.chdir(tmp_path)
    options = ("--decrypt", "key.asc", "--passphrase", "${PGP_PASSPHRASE}")
    shown = project.cli("load", path, "--dry-run", *options).out
    assert "two" in shown and 'passphrase: "${PGP_PASSPHRASE}"' in shown and "key.asc" in shown
    project.cli("load", path, "--table", "t", *options)
    refused = project.cli("load", path, "--table", "t", "--decrypt", "key.asc", "--passphrase", "written-out", code=2)
    assert "single quotes" in refused.err and "written-out" not in refused.text
    other = project.write("inbox/b.csv.gpg", gpg.encrypt(b"id,word\n3,three\n"))
    Project(project.root).load(other, "t", decrypt={"key": key, "passphrase": gpg.passphrase})
    assert len(rows(project)) == 3
    assert "import_keys" not in caplog.text and "ouvre" not in caplog.text


def test_a_native_load_cannot_decrypt(project, feed):
    feed("native: true")
    assert '"decrypt" cannot be honoured' in project.cli("validate", code=2).text


def test_a_task_graph_cannot_decrypt(project, feed):
    project.settings(OFFLINE, STAGES)
    assert 'cannot honour "decrypt"' in project.cli("snowflake", "compile", "p", code=2).err


def test_doctor_tries_the_key_and_its_passphrase(project, gpg, feed, monkeypatch):
    def finding(code):
        return next(
            each for each in project.cli("doctor", "--json", code=code).json["findings"] if each["kind"] == "openpgp"
        )

    project.write("inbox/a.csv.gpg", b"")
    assert finding(0)["name"] == "p.load" and "curve@example.com" in finding(0)["detail"]
    monkeypatch.setenv("PGP_PASSPHRASE", "wrong one")
    assert "stays locked" in finding(1)["detail"]
    monkeypatch.setenv("PGP_KEY", gpg.secret("expired").decode())
    assert finding(0)["status"] == "warned" and "until 2020-12-31" in finding(0)["detail"]
    monkeypatch.setenv("PATH", "/nowhere")
    assert "install GnuPG" in finding(1)["detail"]


def test_a_missing_gpg_is_named(project, gpg, feed, monkeypatch):
    project.write("inbox/a.csv.gpg", gpg.encrypt(ROWS))
    feed("on_error: skip_file")
    monkeypatch.setenv("PATH", "/nowhere")
    assert "install GnuPG" in error_of(project)
