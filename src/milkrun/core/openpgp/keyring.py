"""A keyring of milkrun's own for the length of one job. It shares nothing with the user's, and has no network."""

import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from milkrun.core.errors import MilkrunError
from milkrun.core.extras import import_extra
from milkrun.core.openpgp.keys import KeyData
from milkrun.core.stop import Stop

_OPTIONS = [
    *("--no-options", "--disable-dirmngr", "--no-auto-key-retrieve", "--no-auto-key-locate", "--no-random-seed-file"),
    *("--trust-model", "always", "--pinentry-mode", "loopback"),
]
# The agent would otherwise take seconds to harden a passphrase, for a copy of the key that is about to be deleted.
_AGENT_OPTIONS = "disable-scdaemon\ns2k-count 65536\n"
# It waits for a line, or for the end of its input, which also comes when milkrun is killed.
_CLEANER = """trap '' HUP INT TERM; read -r _
gpgconf --homedir "$1" --kill gpg-agent; gpgconf --homedir "$1" --remove-socketdir; rm -rf -- "$1"
"""
_MEMORY = Path("/dev/shm")


class GpgMissing(MilkrunError):
    """GnuPG, or the library that drives it, is not installed."""


class PgpKey(NamedTuple):
    fingerprint: str
    # Its own, and those of its subkeys.
    ids: list[str]
    owner: str
    # Why nothing can be encrypted for it, or signed with it. Empty if it can.
    cannot_encrypt: str
    cannot_sign: str
    # The day from which nothing can be encrypted for it.
    expires: date | None

    def __str__(self) -> str:
        return f"{self.ids[0]} ({self.owner})" if self.owner else self.ids[0]


class GpgAnswer(NamedTuple):
    succeeded: bool
    # The words of each status line: https://github.com/gpg/gnupg/blob/master/doc/DETAILS
    statuses: list[list[str]]
    # What gpg has to say to people.
    remarks: list[str]

    def of(self, *keywords: str) -> list[list[str]]:
        return [words[1:] for words in self.statuses if words[0] in keywords]

    def remarks_on(self, words: str) -> bool:
        return any(words in remark for remark in self.remarks)

    @property
    def reason(self) -> str:
        return self.remarks[-1] if self.remarks else "gpg ended without saying why"


class Keyring:
    def __init__(self, gpg: Any, stop: Stop) -> None:
        self.gpg = gpg
        self._stop = stop

    def add(self, data: KeyData, *, secret: bool) -> list[PgpKey]:
        imported = self.gpg.import_keys(data.packets, extra_args=[] if secret else ["--no-autostart"])
        if secret and imported.sec_read and not (imported.sec_imported or imported.sec_dups):
            raise MilkrunError(f"gpg cannot take the secret key of {data.origin}: {_answer(imported).reason}")
        if not imported.fingerprints:
            raise MilkrunError(f"gpg finds no usable key in {data.origin}: {_answer(imported).reason}")
        if secret and not imported.sec_read:
            raise MilkrunError(
                f"{data.origin} is a public key, and this needs the secret one; "
                "export it with gpg --armor --export-secret-keys"
            )
        return [_key(each) for each in self.gpg.list_keys(secret) if each["fingerprint"] in imported.fingerprints]

    def unlocks(self, key: PgpKey, passphrase: str) -> bool:
        """Also if it has no passphrase. gpg exports only what it can unlock."""
        return bool(self.gpg.export_keys(key.fingerprint, secret=True, passphrase=passphrase or "-"))

    def run(self, call: Callable[[Any], object], file: BinaryIO) -> GpgAnswer:
        """`call` passes its argument to the library in place of `file`."""
        source = _GpgInput(file)
        with self._stop.interrupting(self.interrupt), suppress(BrokenPipeError):
            call(source)
        self._stop.check()
        if source.error:
            raise source.error
        answer = _answer(self.gpg.last_result)
        return answer._replace(succeeded=answer.succeeded and source.is_used_up)

    def interrupt(self) -> None:
        self.gpg.last_process.kill()


class _GpgInput:
    """A file that could not be read to its end must not pass for a shorter one."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.is_used_up = False
        self.error: OSError | None = None

    def read(self, size: int) -> bytes:
        try:
            data = self._file.read(size)
        except OSError as error:
            self.error = error
            return b""
        self.is_used_up = not data
        return data


@cache
def _gpg_class() -> Any:
    try:
        base: Any = import_extra("gnupg", "pgp", "OpenPGP").GPG
    except MilkrunError as error:
        raise GpgMissing(str(error)) from error
    logging.getLogger("gnupg").addFilter(_is_worth_logging)

    class WatchedGpg(base):  # type: ignore[misc]
        """The library cannot end gpg, and loses its answer when gpg refuses a file before reading all of it."""

        def _collect_output(self, process: Any, result: Any, writer: Any = None, stdin: Any = None) -> Any:
            self.last_process, self.last_result = process, result
            try:
                return super()._collect_output(process, result, writer, stdin)
            except BaseException:  # Ctrl-C.
                process.kill()
                raise
            finally:
                if writer:  # The library leaves it running, and it could read on while the next passphrase is tried.
                    writer.join()

    return WatchedGpg


@contextmanager
def own_keyring(stop: Stop, *, with_secrets: bool) -> Iterator[Keyring]:
    """Afterwards, and also after a SIGKILL, its folder is gone and its agent has ended."""
    gpg_class = _gpg_class()
    if not (program := shutil.which("gpg")):
        raise GpgMissing("OpenPGP needs the program gpg, which is not installed; install GnuPG 2.2 or later")
    # Secret keys stay off the disk where possible. A socket's path must also be short.
    home = tempfile.mkdtemp(prefix="milkrun-pgp-", dir=_MEMORY if os.access(_MEMORY, os.W_OK) else None)
    variables = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C", "HOME": home, "GNUPGHOME": home}
    quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = ["/bin/sh", "-c", _CLEANER, "milkrun-pgp-cleaner", home]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=variables, start_new_session=True, **quiet) as cleaner:
        try:
            Path(home, "gpg-agent.conf").write_text(_AGENT_OPTIONS)
            options = _OPTIONS if with_secrets else [*_OPTIONS, "--no-autostart"]
            try:
                gpg = gpg_class(program, gnupghome=home, options=options, env=variables)
            except (OSError, ValueError) as error:
                raise GpgMissing(f"cannot use {program}, which must be GnuPG 2.2 or later: {error}") from error
            gpg.buffer_size = 1 << 18
            yield Keyring(gpg, stop)
        finally:
            cleaner.communicate(b"\n")
            shutil.rmtree(home, ignore_errors=True)


def as_passphrase(text: str) -> str | None:
    """As the library needs it, which writes Latin-1. A secret store may have added a line break."""
    text = text.rstrip("\r\n")
    if set(text) & set("\r\n\0"):
        raise MilkrunError('the "passphrase" has several lines; give it the passphrase alone')
    return text.encode(errors="surrogateescape").decode("latin-1") or None


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """The library logs the start of each key that passes, and a traceback for each passphrase that does not fit."""
    return not str(record.msg).startswith(("import_keys", "export_keys", "Error sending data"))


def _answer(result: Any) -> GpgAnswer:
    lines = _text(result.stderr).split("\n")
    statuses = [line.split()[1:] for line in lines if line.startswith("[GNUPG:] ")]
    remarks = [line.removeprefix("gpg: ").strip() for line in lines if line.startswith("gpg: ") and line[5:6] != " "]
    return GpgAnswer(result.returncode == 0, statuses, [each for each in remarks if "Total number" not in each])


def _text(latin: str) -> str:
    return latin.encode("latin-1", "replace").decode(errors="replace")


def _key(listed: dict[str, Any]) -> PgpKey:
    parts = [listed, *listed.get("subkey_info", {}).values()]

    def why_not(use: str, verb: str) -> str:
        if state := _lapse(listed):
            return f"it {state}"
        if use.upper() in listed["cap"]:  # Capitals stand for what the key as a whole can do today.
            return ""
        lapses = [state for part in parts if use in part["cap"] and (state := _lapse(part))]
        return f"its subkey for {verb} {lapses[-1]}" if lapses else f"it has no subkey for {verb}"

    owner = "".join(filter(str.isprintable, _text(next(iter(listed["uids"]), ""))))
    ids = [part["keyid"] for part in parts]
    ends = [_end(part) for part in parts if "e" in part["cap"] and not _lapse(part)]
    end = min(_end(listed), max(ends, default=date.max))
    lapses = why_not("e", "encrypting"), why_not("s", "signing")
    return PgpKey(listed["fingerprint"], ids, owner, *lapses, None if end == date.max else end)


def _end(part: dict[str, Any]) -> date:
    return datetime.fromtimestamp(int(part["expires"]), UTC).date() if part["expires"] else date.max


def _lapse(part: dict[str, Any]) -> str:
    if part["trust"] == "e" and part["expires"]:
        return f"expired on {_end(part)}"
    return {"r": "is revoked", "e": "has expired", "i": "is not valid"}.get(part["trust"], "")
