"""The partner's side: real gpg, with a keyring of its own."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from faults.conftest import forks  # noqa: F401

PASSPHRASE = "sésame {{ ouvre }} toi"
_PAST = ("--faked-system-time", "20200101T000000")


class Gpg:
    passphrase = PASSPHRASE

    def __init__(self, home):
        self.home = home
        (home / "gpg-agent.conf").write_text("s2k-count 65536\ndisable-scdaemon\n")
        self.fingerprints = {}
        self.generate("curve", "ed25519", "cv25519", passphrase=PASSPHRASE)
        self.generate("open", "ed25519", "cv25519")
        self.generate("other", "ed25519", "cv25519", passphrase="another one")
        self.generate("rsa", "rsa2048", None, passphrase=PASSPHRASE, usage="sign,encr")
        self.generate("rsa-open", "rsa2048", "rsa2048")
        self.generate("signs", "ed25519", None)
        self.generate("expired", "ed25519", "cv25519", *_PAST, ends=("1y", "never"))
        self.generate("lapsed", "ed25519", "cv25519", *_PAST, ends=("never", "1y"))
        self.generate("revoked", "ed25519", "cv25519")

    def run(self, *args, data=b"", passphrase=PASSPHRASE, check=True):
        options = ["--batch", "--disable-dirmngr", "--trust-model", "always", "--pinentry-mode", "loopback"]
        command = ["gpg", "--homedir", self.home, *options, "--passphrase", passphrase, *args]
        done = subprocess.run(command, input=data, capture_output=True)
        assert not (check and done.returncode), done.stderr
        return done

    def generate(self, name, primary, subkey, *more, passphrase="", usage="sign", ends=("never", "never")):
        create = ("--status-fd", "1", "--quick-gen-key", f"{name} <{name}@example.com>", primary, usage, ends[0])
        status = self.run(*more, *create, passphrase=passphrase).stdout.decode()
        self.fingerprints[name] = status.partition("KEY_CREATED")[2].split()[1]
        if subkey:
            self.run(*more, "--quick-add-key", self.fingerprints[name], subkey, "encr", ends[1], passphrase=passphrase)

    def id_of(self, name):
        """Of the key or subkey that encrypts."""
        lines = self.run("--with-colons", "--list-keys", self.fingerprints[name]).stdout.decode().splitlines()
        return [line.split(":")[4] for line in lines if line.startswith(("pub", "sub"))][-1]

    def public(self, name):
        return self.run("--armor", "--export", self.fingerprints[name]).stdout

    def revocation(self, name):
        text = (self.home / "openpgp-revocs.d" / f"{self.fingerprints[name]}.rev").read_bytes()
        return text[text.index(b":-----BEGIN") + 1 :]

    def secret(self, name, *options, how="--export-secret-keys"):
        passphrase = "another one" if name == "other" else PASSPHRASE
        return self.run(*(options or ["--armor"]), how, self.fingerprints[name], passphrase=passphrase).stdout

    def encrypt(self, data, *options, to=("curve",)):
        recipients = [word for name in to for word in ("--recipient", self.fingerprints[name])]
        return self.run(*options, *recipients, "--encrypt", data=data).stdout

    def decrypt(self, path):
        """The text, the names of those whom it is for, and gpg's status lines."""
        done = self.run("--status-fd", "2", "--decrypt", path)
        status = done.stderr.decode()
        names = [name for name in ("curve", "open", "rsa", "rsa-open") if f"ENC_TO {self.id_of(name)}" in status]
        return done.stdout, names, status


@pytest.fixture(scope="session")
def gpg():
    if not shutil.which("gpg"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("gpg is not installed")
    # pytest's own folders are too long for the path of a socket.
    with tempfile.TemporaryDirectory(prefix="gpg-") as home:
        try:
            yield Gpg(Path(home))
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "all"], check=False)


@pytest.fixture
def feed(project, gpg, monkeypatch):
    """Writes the pipeline: a load of inbox/* with the key "curve", and these further keys."""
    monkeypatch.setenv("PGP_KEY", gpg.secret("curve").decode())
    monkeypatch.setenv("PGP_PASSPHRASE", PASSPHRASE)
    project.settings("stages: {inbox: {url: inbox}}")

    def write(more="", decrypt='{key: "${PGP_KEY}", passphrase: "${PGP_PASSPHRASE}"}', pattern="*"):
        keys = f'stage: inbox, pattern: "{pattern}", table: t, ' + (f"decrypt: {decrypt}, " if decrypt else "") + more
        project.pipeline(f"tasks:\n  load:\n    load: {{{keys}}}")

    write()
    return write
