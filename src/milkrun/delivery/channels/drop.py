"""A stage as a channel: it leaves a report's files in a folder, such as a partner's on SFTP."""

import filecmp
import posixpath
import shutil
import sys
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from milkrun.core.errors import MilkrunError, Stopped, describe
from milkrun.core.paths import stage_path
from milkrun.core.text import some
from milkrun.core.variables import expand
from milkrun.delivery.channels.base import Channel, ChannelDown, HandOver, Outcome
from milkrun.delivery.context import SendContext
from milkrun.delivery.encryption import DropEncrypter, drop_encrypter
from milkrun.delivery.message import Address, Message, StoredFile, sha256_of
from milkrun.stages.base import MayHaveArrived, Stage

# A drop is on record as the channel "stage:NAME".
DROP = "stage:"
# Tasks take turns at a folder, or two could both find a name free.
_turns: dict[str, threading.Lock] = {}


class DropChannel(Channel):
    """An address is a folder's full location, so a stage that is pointed elsewhere is a new recipient."""

    addresses_per_message = 1
    max_size = sys.maxsize

    def __init__(self, context: SendContext, stage: str) -> None:
        self._context = context
        self._stage_name = stage
        context.resources.require("stage", stage)
        environment = context.resources.environment
        self.root = expand((environment.previewed_stages or environment.stages)[stage].url).rstrip("/") + "/"

    def read_addresses(self, text: str) -> list[Address]:
        try:
            return [Address(self.root + posixpath.join(stage_path(text), ""))]
        except MilkrunError as error:
            return [Address(self.root + text, problem=f"no place to drop files: {error}")]

    def send(self, message: Message, addresses: Sequence[str], hand_over: HandOver) -> dict[str, Outcome]:
        (address,) = addresses
        assert message.enclosure
        folder = address.removeprefix(self.root)
        with self._context.scratch() as scratch, _turns.setdefault(address.casefold(), threading.Lock()):
            copies = {}
            with drop_encrypter(self._context, message.encryption) if message.encryption else nullcontext() as pgp:
                for number, file in enumerate(message.enclosure.files):
                    self._context.stop.check()
                    copy = _copied(file, scratch / f"drop-{number}")
                    copy = pgp.encrypted(copy, file.name) if pgp else copy
                    if message.overwrite or not self._is_there(copy, folder + file.name, pgp):
                        copies[folder + file.name] = copy
            hand_over(addresses)
            return {address: self._put(copies) if copies else Outcome("sent", "the same files were there already")}

    @property
    def _stage(self) -> Stage:
        return self._context.stage(self._stage_name)

    def _is_there(self, copy: Path, path: str, pgp: DropEncrypter | None) -> bool:
        """Refuses a different file of that name."""
        try:
            found = self._stage.stat(path)
        except MilkrunError as error:
            raise ChannelDown(str(error), retryable=True) if error.retryable else error from None
        if not found:
            return False
        if pgp:
            # The same contents for a key that has been replaced are of no use to the partner, and give way.
            if (verdict := pgp.compare(copy, self._stage.fetch(path, copy.parent))) != "different":
                return verdict == "same"
        elif self._stage.is_same_size(found.size, copy.stat().st_size) and filecmp.cmp(
            copy, self._stage.fetch(path, copy.parent), False
        ):
            return True
        raise MilkrunError(
            f"a different file is at {self._stage.location(path)}; put a date such as {{{{ run.date }}}} in the "
            'report\'s "name" or the drop\'s "path", or set "overwrite: true"'
        )

    def _put(self, copies: dict[str, Path]) -> Outcome:
        placed: list[str] = []
        for path, copy in copies.items():
            try:
                if placed:
                    self._context.stop.check()
                self._stage.put_once(copy, path)
            except MilkrunError as error:
                # The partner may take a file the moment it is there, so its absence would prove nothing.
                if placed:
                    return Outcome("unknown", f"only {some(placed)} arrived for certain; then: {describe(error)}")
                is_in_doubt = error.retryable or isinstance(error, Stopped | MayHaveArrived)
                return Outcome("unknown" if is_in_doubt else "failed", describe(error))
            placed.append(posixpath.basename(path))
        return Outcome("sent", f"dropped {some(placed)}")


def _copied(file: StoredFile, target: Path) -> Path:
    """A copy that `put` may move."""
    fetched = file.stage.fetch(file.path, target.parent)
    (shutil.move if fetched.parent == target.parent else shutil.copyfile)(fetched, target)
    file.expect(target.stat().st_size, sha256_of(target))
    return target
