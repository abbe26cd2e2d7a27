"""A real Dovecot on loopback. `dovecot` is the server, and `mailbox` a new user's mailbox on it for one test."""

import grp
import imaplib
import os
import pwd
import shutil
import signal
import tempfile
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime
from email import policy
from email.message import EmailMessage
from email.utils import format_datetime, make_msgid
from pathlib import Path

import pytest
import trustme
from support.http import HttpServer
from support.mail import free_port
from support.project import eventually
from support.servers import require, require_modules, serving

PASSWORD = 'se"cret pass\\word'
BANK = "feeds@bank.example"
DOVECOT = shutil.which("dovecot", path=f"{os.environ['PATH']}:/usr/sbin")

_SETTINGS = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = /dev/stderr
protocols = imap
listen = 127.0.0.1
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
first_valid_gid = 1
ssl = {ssl}
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
auth_mechanisms = {mechanisms}
auth_failure_delay = 0
mail_location = maildir:{folder}/mail/%n
mail_fsync = never
passdb {{
  driver = oauth2
  mechanisms = xoauth2
  args = {folder}/oauth.conf
}}
passdb {{
  driver = passwd-file
  mechanisms = none plain login
  args = username_format=%d {folder}/passwords
}}
userdb {{
  driver = static
  args = uid={uid} gid={gid} allow_all_users=yes
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service auth {{
  user = {user}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


def mail(files, sender=BANK, day=1):
    """Sent at 06:00 on that day of March 2026. `files` has the text of each attachment, by name."""
    message = EmailMessage(policy.SMTP)
    message["From"], message["Subject"], message["Message-ID"] = sender, "Daily", make_msgid(domain="bank.example")
    message["Date"] = format_datetime(morning(day))
    message.set_content("Please find the files attached.")
    for name, content in files.items() if isinstance(files, dict) else files:
        data = content if isinstance(content, bytes) else content.encode()
        message.add_attachment(data, "application", "octet-stream", filename=name)
    return message


def morning(day):
    return datetime(2026, 3, day, 6, tzinfo=UTC)


class Dovecot:
    """Every user of example.com has the same password. A token is good if it is `for-` and the user's name."""

    def __init__(self, folder, port, tls_port):
        self.folder, self.port, self.tls_port = folder, port, tls_port
        self.ca_file = str(folder / "ca.pem")


class Mailbox:
    """`keys` is for milkrun.yml. The methods work as a mail server and a person do."""

    def __init__(self, server):
        self.server, self.user = server, f"{uuid.uuid4().hex[:8]}@example.com"
        self.url = f"imaps://{self.user}@127.0.0.1:{server.tls_port}/INBOX"
        self.keys = {"url": self.url, "senders": ["*@bank.example"], "password": PASSWORD, "ca_file": server.ca_file}
        self.maildir = server.folder / "mail" / self.user.partition("@")[0]
        self.imap = imaplib.IMAP4("127.0.0.1", server.port)
        self.imap.authenticate("PLAIN", lambda _: f"\0{self.user}\0{PASSWORD}".encode())

    def receive(self, message, at=None, folder="INBOX", flags=None):
        """By default at the time that it was sent."""
        at = at or (morning(1) if isinstance(message, bytes) else message["Date"].datetime)
        assert self.imap.append(folder, flags, at, bytes(message))[0] == "OK"

    def flags(self):
        """Those of each mail, apart from \\Recent."""
        if self.imap.select("INBOX", readonly=True)[1] == [b"0"]:
            return []
        return [set(imaplib.ParseFlags(line)) - {rb"\Recent"} for line in self.imap.fetch("1:*", "(FLAGS)")[1]]

    def rebuild(self, folder, messages, at=None):
        """As a move to another server does: the folder gets a new UIDVALIDITY, and its mails new numbers."""
        self.imap.delete(folder)
        self.imap.create(folder)
        for message in messages:
            self.receive(message, at, folder)


@contextmanager
def running_dovecot(*, tls=True, mechanisms="plain xoauth2"):
    # Dovecot keeps no mail as root.
    account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())

    def introspect(request):
        token = request.fields.get("token", "")
        return 200, {"active": str(token.startswith("for-")).lower(), "email": token.removeprefix("for-")}

    # Not pytest's folder: the path of a socket must be short, and the account must reach it.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, HttpServer(introspect) as provider:
        folder, authority = Path(name), trustme.CA()
        server = Dovecot(folder, free_port(), free_port() if tls else 0)
        folder.chmod(0o755)
        (folder / "mail").mkdir()
        os.chown(folder / "mail", account.pw_uid, account.pw_gid)
        authority.cert_pem.write_to_path(server.ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        (folder / "passwords").write_text(f"example.com:{{PLAIN}}{PASSWORD}\n")
        oauth = f"introspection_url = {provider.url}/\nintrospection_mode = post\n"
        (folder / "oauth.conf").write_text(f"{oauth}active_attribute = active\nactive_value = true\n")
        values = {"user": account.pw_name, "group": grp.getgrgid(account.pw_gid).gr_name, "mechanisms": mechanisms}
        values |= {"uid": account.pw_uid, "gid": account.pw_gid, "ssl": "yes" if tls else "no"}
        (folder / "dovecot.conf").write_text(_SETTINGS.format(**vars(server), **values))
        command = [DOVECOT, "-c", folder / "dovecot.conf"]
        with serving([*command, "-F"], server.port, folder):
            try:
                yield server
            finally:
                os.kill(int((folder / "run" / "master.pid").read_text()), signal.SIGTERM)  # It ends its children.
                eventually(lambda: not (folder / "run" / "master.pid").exists())


@pytest.fixture(scope="session")
def dovecot():
    require_modules("imapclient")
    require(DOVECOT, "Dovecot", "install dovecot-imapd to run this test")
    with running_dovecot() as server:
        yield server


@pytest.fixture
def mailbox(dovecot):
    box = Mailbox(dovecot)
    yield box
    box.imap.logout()
