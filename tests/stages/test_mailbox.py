"""Waits and loads from a real Dovecot."""

import json
import select
import socket
import socketserver
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest
from faults.echoes import listening
from support.http import HttpServer
from support.imap_server import BANK, PASSWORD, Mailbox, mail, morning, running_dovecot


def prepare(project, mailbox, stage=None, tasks=None, **load):
    keys = {key: value for key, value in (mailbox.keys | (stage or {})).items() if value is not None}
    project.settings(json.dumps({"stages": {"mail": keys}}, ensure_ascii=False))
    load = {"stage": "mail", "pattern": "*.csv", "table": "t"} | load
    project.pipeline(json.dumps({"tasks": tasks or {"load": {"load": load}}}))


def numbers(project, table="t"):
    return [n for (n,) in project.sql(f"select n from {table} order by n")]


def raw(*parts, sender=BANK, kind="mixed"):
    """Each part is its headers and its body."""
    head = f"From: {sender}\nContent-Type: multipart/{kind}; boundary=B{kind}\n\n"
    body = "".join(f"--B{kind}\n{headers}\n\n{content}\n" for headers, content in parts)
    return f"{head}{body}--B{kind}--\n".replace("\n", "\r\n").encode()


def attached(disposition, number):
    return f"Content-Type: text/csv\nContent-Disposition: attachment; {disposition}", f"n\n{number}"


def test_an_attachment_of_the_same_name_each_day_is_loaded_once_and_nothing_is_marked_as_read(project, mailbox):
    prepare(project, mailbox, pattern="statement.csv", on_change="append")
    for day in (1, 2):
        mailbox.receive(mail({"statement.csv": f"n\n{day}\n", "other.csv": "n\n9\n"}, day=day))
    project.run("--date", "2026-03-02")
    mailbox.receive(mail({"statement.CSV": "n\n3\n"}, day=3))
    project.run("--date", "2026-03-03")

    assert "nothing new" in project.run("--date", "2026-03-04").text
    assert numbers(project) == [1, 2, 3]
    assert project.sql("select _file from t where n = 2")[0][0].startswith("2026-03-02T060000Z_feeds@bank.example_")
    assert mailbox.flags() == [set()] * 3


@pytest.mark.parametrize("received", [None, morning(20)], ids=["times kept", "times lost"])
def test_a_folder_that_is_numbered_anew_loses_and_doubles_nothing(project, mailbox, received):
    prepare(project, mailbox, {"url": mailbox.url.replace("INBOX", "Bank feeds")}, on_change="append")
    first, second, third = (mail({"a.csv": f"n\n{day}\n"}, day=day) for day in (1, 2, 3))
    mailbox.rebuild('"Bank feeds"', [first, second])
    project.run("--date", "2026-03-02")

    mailbox.rebuild('"Bank feeds"', [third, second, first], received)
    project.run("--date", "2026-03-03")

    assert numbers(project) == [1, 2, 3]


def test_a_folder_that_is_numbered_anew_in_the_middle_of_a_load_gives_each_file_its_own_rows(
    project, mailbox, monkeypatch
):
    from milkrun.stages.imap import ImapStage

    prepare(project, mailbox, {"url": mailbox.url.replace("INBOX", "Feeds")})
    first, second = mail({"1.csv": "n\n1\n"}), mail({"2.csv": "n\n2\n"})
    mailbox.rebuild("Feeds", [first, second])
    fetch = ImapStage.fetch

    def fetch_after_a_rebuild(*arguments):
        mailbox.rebuild("Feeds", [second, first])
        return fetch(*arguments)

    monkeypatch.setattr(ImapStage, "fetch", fetch_after_a_rebuild)
    monkeypatch.setattr("milkrun.stages.imap.FIRST_DELAY", 0)
    project.run()

    assert project.sql("select n, right(_file, 5) from t order by n") == [(1, "1.csv"), (2, "2.csv")]


def test_a_mail_that_is_delivered_twice_counts_once_unless_the_copies_differ(project, mailbox):
    prepare(project, mailbox)
    original, other = mail({"a.csv": "n\n1\n"}), mail({"a.csv": "n\n2\n"})
    mailbox.receive(original)
    mailbox.receive(original, morning(2))
    project.run("--date", "2026-03-02")
    other.replace_header("Message-ID", original["Message-ID"])
    mailbox.receive(other)

    assert "hold different contents" in project.run("--date", "2026-03-03", code=1).text
    assert numbers(project) == [1]


def dated(numbers, **keys):
    return mail({"sales_2026-03-01.csv": "\n".join(["n", *map(str, numbers), ""])}, **keys)


@pytest.mark.parametrize(("loaded_first", "purge"), [(True, False), (False, False), (True, True)])
def test_a_dated_file_that_is_mailed_again_doubles_no_row(project, mailbox, loaded_first, purge):
    prepare(project, mailbox, purge=purge)
    mailbox.receive(dated([1, 2], day=1))
    mailbox.receive(dated([1, 2], day=2))
    if loaded_first:
        project.run()
    mailbox.receive(dated([1, 3], day=3))

    assert "run with --reload" in project.run(code=1).json["tasks"]["load"]["error"]
    project.run("--reload")
    mailbox.receive(dated([1, 3], day=4))
    for _ in range(2):
        assert "nothing new" in project.run().text
    project.run("--reload")

    assert numbers(project) == [1, 3]


@pytest.mark.parametrize(("on_change", "rows"), [("replace", [2]), ("skip", [1]), ("append", [1, 2])])
def test_on_change_decides_on_a_dated_file_that_is_mailed_again(project, mailbox, on_change, rows):
    prepare(project, mailbox, on_change=on_change)
    for day in (1, 2):
        mailbox.receive(dated([day], day=day))
        project.run()
    project.run()

    assert numbers(project) == rows


def test_one_senders_dated_file_does_not_take_the_place_of_anothers(project, mailbox):
    prepare(project, mailbox, {"senders": ["*@bank.example"]}, on_change="replace")
    mailbox.receive(dated([1], day=2))
    project.run()
    mailbox.receive(dated([2], sender="branch@bank.example"))

    assert "have both sent sales_2026-03-01.csv" in project.run(code=1).text
    assert numbers(project) == [1]


def test_a_name_without_quotes_is_not_cut_at_what_looks_like_an_ending(project, mailbox):
    prepare(project, mailbox)
    mailbox.receive(raw(attached("filename=sales.jan 2026.csv", 1)))

    project.run()

    assert numbers(project) == [1]


def test_only_the_address_of_the_sender_counts(project, mailbox):
    prepare(project, mailbox)
    allowed = [BANK, "Bank <Feeds@BANK.example>", f"Bank, Inc. <{BANK}>", f"{BANK} <{BANK}>", f"{BANK} (Müller)"]
    allowed += [f'"x@other.example" <{BANK}>', f"=?utf-8?q?B=C3=A4nk?=\n <{BANK}>"]
    strangers = [f'"{BANK}" <x@evil.example>', f"{BANK} <x@evil.example>", f"x@evil.example ({BANK})", f"{BANK} <x>"]
    strangers += [f"{BANK}.evil.example", "x@notbank.example", "x@sub.bank.example", f"x@evil.example, {BANK}", ""]
    strangers += [
        f"=?utf-8?b?{b64encode(f'<{BANK}>'.encode()).decode()}?= <x@evil.example>",
        "x@ban\N{KELVIN SIGN}.example",
    ]
    strangers += [f"{BANK}\nFrom: x@evil.example", f'"{BANK}"@evil.example', f"x@evil.example\nSender: {BANK}"]
    strangers += ["(" * 900, f"{BANK}@evil.example"]
    for number, sender in enumerate([*allowed, *strangers]):
        mailbox.receive(raw(attached(f"filename={number}.csv", number), sender=sender))

    project.run()

    assert numbers(project) == list(range(len(allowed)))


def test_names_are_decoded_and_made_harmless(project, mailbox):
    prepare(project, mailbox)
    names = {
        "filename*=utf-8''Ums%C3%A4tze%20(1).csv": "Umsätze (1).csv",
        "filename*0*=iso-8859-1''Gr%FC; filename*1*=%DFe; filename*2=.csv": "Grüße.csv",
        'filename="=?utf-8?b?5aOy5LiK?= =?utf-8?q?=2Ecsv?="': "売上.csv",
        'filename="cafe\u0301.csv"': "café.csv",
        "filename=daily 1.3.2026 sales.csv": "daily 1.3.2026 sales.csv",
        'filename="../../up.csv"': "up.csv",
        r'filename="C:\\exports\\win.csv"': "win.csv",
        "filename*=utf-8''a%00%1B%E2%80%AEb.csv": "a___b.csv",
        'filename="it\'s; \\"x\\" {{ 1 }}.csv"': 'it\'s; "x" {{ 1 }}.csv',
        f'filename="{"x" * 500}.csv"': "x" * 196 + ".csv",
        "filename*=no-such-charset''odd.csv": "odd.csv",
        'filename=".."': "attachment.csv",
        "size=4": "attachment.csv",
    }
    mailbox.receive(raw(*(attached(each, number) for number, each in enumerate(names))))

    project.run()

    assert [file.split("/")[1] for (file,) in project.sql("select _file from t order by n")] == list(names.values())


def test_files_are_found_wherever_a_mail_holds_them(project, mailbox):
    prepare(project, mailbox, pattern="*", purge=True, on_change="append")
    logo = "Content-Type: image/png; name=logo.png\nContent-ID: <a>\nContent-Disposition: inline", "x"
    inline = "Content-Type: text/csv; name=a.csv\nContent-Transfer-Encoding: quoted-printable", "n\n=31"
    only_part = f"From: {BANK}\r\nContent-Type: text/csv; name=a.csv\r\n\r\nn\r\n"
    forwarded = raw(attached("filename=a.csv", 2), logo, sender="x@other.example", kind="related").decode()
    signature = "Content-Type: application/pkcs7-signature; name=smime.p7s", "x"
    inner = [("Content-Type: message/rfc822", each.replace("\r", "")) for each in (forwarded, f"{only_part}3")]
    mailbox.receive(raw(("Content-Type: text/html", "<p>Hello"), logo, inline, *inner))
    mailbox.receive(f"{only_part}4\r\n".encode())
    mailbox.receive(raw(attached("filename=b.csv", 5), signature, kind="signed"))
    mailbox.receive(raw(("Content-Type: text/plain", "Undeliverable"), inner[0], kind="report"))

    project.run()

    assert numbers(project) == [1, 2, 3, 4, 5]
    assert len(mailbox.flags()) == 1, "only the bounce is left"


def test_a_damaged_attachment_is_refused(project, mailbox):
    prepare(project, mailbox)
    mailbox.receive(raw(("Content-Type: text/csv; name=a.csv\nContent-Transfer-Encoding: base64", "bgoxCjIKMw")))

    assert "its base64 is damaged" in project.run(code=1).text


def test_purge_deletes_only_mails_whose_attachments_are_all_loaded(project, mailbox):
    prepare(project, mailbox, purge=True, ready="{stem}.ok", on_change="append")
    mailbox.receive(mail({"a.csv": "n\n1\n", "b.csv": "n\n2\n", "a.ok": "", "b.ok": ""}))
    mailbox.receive(mail({"a.csv": "n\n3\n", "a.ok": "", "invoice.pdf": "%PDF"}, day=2))
    mailbox.receive(mail({"a.csv": "n\n4\n", "a.ok": ""}, sender="x@evil.example"))
    mailbox.receive(mail({"a.csv": "n\n5\n", "a.ok": ""}), flags=r"(\Deleted)")

    for date in ("2026-03-02", "2026-03-03"):
        assert "its mail also holds invoice.pdf, not loaded in full" in project.run("--date", date).text

    assert numbers(project) == [1, 2, 3]
    assert mailbox.flags() == [set(), set(), {rb"\Deleted"}]


def test_the_last_of_two_loads_purges_their_mail(project, mailbox):
    first = {"load": {"stage": "mail", "pattern": "a.csv", "table": "a"}}
    second = {"after": "a", "load": {"stage": "mail", "pattern": "b.csv", "table": "b", "purge": True}}
    prepare(project, mailbox, tasks={"a": first, "b": second})
    mailbox.receive(mail({"a.csv": "n\n1\n", "b.csv": "n\n2\n"}))

    project.run()

    assert (numbers(project, "a"), numbers(project, "b"), mailbox.flags()) == ([1], [2], [])


def test_purge_keeps_a_mail_with_a_file_that_was_skipped(project, mailbox):
    prepare(project, mailbox, purge=True, on_error="skip_file", columns={"n": "integer"})
    mailbox.receive(mail({"a.csv": "n\n1\n", "b.csv": "n\nx\n"}))

    assert "also holds b.csv" in project.run().text
    assert len(mailbox.flags()) == 1


@pytest.mark.parametrize("purge", [False, True])
def test_replace_takes_the_newest_mail_of_a_name_and_never_goes_back(project, mailbox, purge):
    prepare(project, mailbox, mode="replace", purge=purge)
    for day in (2, 1):
        mailbox.receive(mail({"stock.csv": f"n\n{day}\n"}, day=day))

    for date in ("2026-03-02", "2026-03-03"):
        project.run("--date", date)
        assert numbers(project) == [2]

    mailbox.receive(mail({"stock.csv": "n\n3\n"}, sender="branch@bank.example", day=3))
    assert "have both sent stock.csv" in project.run("--date", "2026-03-04", code=1).text


@pytest.mark.parametrize("dated", [False, True])
def test_in_a_merge_an_older_file_that_comes_late_changes_nothing(project, mailbox, dated):
    prepare(project, mailbox, mode="merge", key="id")
    for run, days in enumerate([(3, 1), (2,)], 5):
        for day in days:
            name, sent = (f"p_2026-03-0{day}.csv", run) if dated else ("p.csv", day)
            mailbox.receive(mail({name: f"id,n\n1,{day}\n"}, day=sent))
        project.run("--date", f"2026-03-0{run}")

        assert numbers(project) == [3]


@pytest.mark.parametrize(("name", "hour"), [("p.csv", "11:30"), ("p_{}.03.2026.csv", "00:00")])
def test_a_history_goes_by_the_date_in_the_name_or_else_by_the_mail(project, mailbox, name, hour):
    prepare(project, mailbox, mode="history", key="id", delete_missing=True)
    project.settings(json.dumps({"timezone": "Asia/Kolkata", "stages": {"mail": mailbox.keys}}))
    for day in (14, 13):
        mailbox.receive(mail({name.format(day): f"id,n\n1,{day}\n"}, day=day))

    project.run("--date", "2026-03-15")

    starts = project.sql("select n, strftime(_valid_from at time zone 'Asia/Kolkata', '%d %H:%M') from t order by n")
    assert starts == [(day, f"{day} {hour}") for day in (13, 14)]


def test_mails_that_may_each_hold_a_part_of_a_snapshot_delete_nothing(project, mailbox):
    prepare(project, mailbox, mode="merge", key="n", delete_missing=True)
    for day, name in enumerate(("north.csv", "south.csv"), 1):
        mailbox.receive(mail({name: f"n\n{day}\n"}, day=day))

    assert "neither may have all rows" in project.run(code=1).text


def test_a_name_with_no_date_that_comes_again_may_be_a_correction(project, mailbox):
    prepare(project, mailbox)
    mailbox.receive(mail({"statement.csv": "n\n1\n"}, day=1))
    project.run()
    mailbox.receive(mail({"statement.csv": "n\n2\n"}, day=2))

    assert "on_change: append" in project.run(code=1).text and numbers(project) == [1]
    project.run("--reload")
    assert numbers(project) == [2]


def test_a_wait_needs_a_new_mail_for_each_run(project, mailbox):
    prepare(project, mailbox, tasks={"wait": {"wait": {"stage": "mail", "pattern": "a.csv"}}})
    mailbox.receive(mail({"a.csv": "n\n1\n"}))
    project.run("--date", "2026-03-01")

    assert "no new file" in project.run("--date", "2026-03-02", code=1).text
    mailbox.receive(mail({"a.csv": "n\n1\n"}, day=2))
    project.run("--date", "2026-03-02")


def test_a_large_folder_is_read_in_steps_and_only_as_far_back_as_asked(project, mailbox, monkeypatch):
    monkeypatch.setattr("milkrun.stages.imap_folder._SEARCHED_AT_ONCE", 3)
    monkeypatch.setattr("milkrun.stages.imap_folder._FETCHED_AT_ONCE", 2)
    prepare(project, mailbox, {"max_age": "7d"}, on_change="append")
    for age in range(9, -1, -1):
        mailbox.receive(mail({"a.csv": f"n\n{age}\n"}), datetime.now(UTC) - timedelta(days=age, hours=1))

    project.run()

    assert numbers(project) == list(range(7))


def relay(port, heard, cuts):
    """Notes what each side says. It hangs up in the middle of the first answer that holds each of `cuts`."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                while data := (side := select.select([server, self.request], [], [])[0][0]).recv(1 << 20):
                    heard.append(data)
                    if side is server and cuts and cuts[0] in data:
                        self.request.sendall(data[: data.index(cuts.pop(0))])
                        return
                    (self.request if side is server else server).sendall(data)

    return listening(Relay)


@pytest.fixture(scope="module")
def plain_dovecot(dovecot):
    with running_dovecot(tls=False) as server:
        yield server


def test_a_dropped_connection_is_taken_up_again_and_only_new_matches_are_downloaded(project, plain_dovecot):
    mailbox, heard = Mailbox(plain_dovecot), []
    mailbox.receive(raw(attached("filename=a.csv", "1\n22222"), attached("filename=b.txt", 33333)))
    with relay(plain_dovecot.port, heard, cuts := [b"b.txt", b"22222"]) as port:
        prepare(project, mailbox, {"url": f"imap://{mailbox.user}@127.0.0.1:{port}"})
        project.run("--date", "2026-03-01")
        assert (numbers(project), cuts) == ([1, 22222], [])
        assert b"\n33333" not in b"".join(heard)

        heard.clear()
        project.run("--date", "2026-03-02")
        assert b"\n22222" not in b"".join(heard) and b"a.csv" in b"".join(heard)


def test_a_server_without_sasl_or_uidplus(project, mailbox, monkeypatch):
    monkeypatch.setattr("imapclient.IMAPClient.has_capability", lambda *_: False)
    prepare(project, mailbox, purge=True)
    mailbox.receive(mail({"a.csv": "n\n1\n"}))

    project.run()

    assert numbers(project) == [1] and mailbox.flags() == [{rb"\Deleted"}]


def test_no_login_goes_in_clear_to_another_host(project, plain_dovecot, monkeypatch):
    monkeypatch.setattr("milkrun.stages.imap_login.is_loopback", lambda _: False)
    mailbox, heard = Mailbox(plain_dovecot), []
    with relay(plain_dovecot.port, heard, []) as port:
        prepare(project, mailbox, {"url": f"imap://{mailbox.user}@127.0.0.1:{port}"})

        assert "a login is never sent in clear" in project.run(code=1).text
    assert not any(word in b"".join(heard) for word in (b" AUTHENTICATE ", b" LOGIN "))


@pytest.mark.parametrize("scheme", ["imaps", "imap"])
def test_the_certificate_is_verified(project, mailbox, scheme):
    port = mailbox.server.tls_port if scheme == "imaps" else mailbox.server.port
    url = f"{scheme}://{mailbox.user}@127.0.0.1:{port}"
    mailbox.receive(mail({"a.csv": "n\n1\n"}))
    for keys in ({"url": url, "ca_file": None}, {"url": url.replace("127.0.0.1", "localhost")}):
        prepare(project, mailbox, keys)
        assert "its certificate is not trusted" in project.run(code=1).text

    prepare(project, mailbox, {"url": url})
    project.run()


def test_a_login_by_oauth(project, mailbox):
    mailbox.receive(mail({"a.csv": "n\n1\n"}))
    with HttpServer(lambda _: (200, {"access_token": f"for-{mailbox.user}", "expires_in": 3600})) as provider:
        oauth = {"token_url": provider.url, "client_id": "app", "client_secret": "a secret"}
        prepare(project, mailbox, {"password": None, "oauth": oauth})
        project.run()

    assert numbers(project) == [1] and len(provider.requests) == 1


def test_doctor_counts_the_mails(project, mailbox):
    prepare(project, mailbox)
    mailbox.receive(mail({"a.csv": "n\n1\n"}, sender="x@evil.example"))

    assert '1 mail, 0 of them from "senders"' in " ".join(project.cli("doctor").text.split())
    assert "1 mail, 0 of them from" in project.run(code=1).text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"password": "not the one"}, "the login was refused"),
        ({"password": None, "oauth": {"token": "not the one"}}, "the login was refused"),
        ({"url": "imaps://{user}@127.0.0.1:{tls_port}/Nowhere"}, "the folder cannot be opened"),
        ({"url": "imaps://{user}@127.0.0.1:{port}"}, "does not speak TLS on this port"),
        ({"ca_file": "absent.pem"}, "cannot be read"),
    ],
)
def test_a_wrong_setting_is_explained(project, mailbox, keys, message):
    url = keys.get("url", mailbox.url).format(user=mailbox.user, **vars(mailbox.server))
    prepare(project, mailbox, keys | {"url": url})

    said = project.run(code=1).text

    assert message in said and "not the one" not in said and PASSWORD not in said
