"""The claim-and-settle protocol, by which a run and the Lambda function send each message at most once.

A recipient is claimed in a store just before the step that cannot be taken back, and settled afterwards. An error
before the claim is a failure, and the message may be sent again. After the claim it is unknown, unless the channel
can show that the service refused.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from milkrun.core.errors import MilkrunError, Stopped, describe
from milkrun.core.stop import Stop
from milkrun.core.text import count
from milkrun.core.units import Duration
from milkrun.delivery.attachments import Packer
from milkrun.delivery.channels.base import ChannelDown, Outcome
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.copies import without_signatures
from milkrun.delivery.message import Message
from milkrun.state.deliveries import ClaimLost

# A deferral is routine in mail, so it gets a few more tries whatever the task's `retries`.
PAUSES_BEFORE_ANOTHER_TRY = (1, 3)
# What a store knows a recipient by.
Key = TypeVar("Key")


class Letter(NamedTuple, Generic[Key]):
    channel: str
    message: Message
    # By address.
    recipients: dict[str, Key]


class ClaimStore(ABC, Generic[Key]):
    def prepare(self, letter: Letter[Key]) -> Message:
        """Begins an attempt. Returns the packed message, with any ids that the store knows it by."""
        return letter.message

    @abstractmethod
    def claim(self, recipients: Sequence[Key]) -> None:
        """Records durably that they may have the message, all of them or none. Raises ClaimLost if another has."""

    @abstractmethod
    def settle(self, outcomes: Mapping[Key, Outcome]) -> None:
        """Ends an attempt, also for those who were not claimed. A failure frees its recipient for another claim."""

    def explain(self, error: Exception) -> str:
        return describe(error)


class Courier(Generic[Key]):
    def __init__(
        self,
        channels: Channels,
        store: ClaimStore[Key],
        stop: Stop,
        progress: Callable[[str], None] = lambda _: None,
        check_controls: Callable[[], None] = lambda: None,
    ) -> None:
        self._channels = channels
        self._store = store
        self._stop = stop
        self._progress = progress
        self._check_controls = check_controls
        self._packer = Packer(stop.check)
        # Of each recipient's last attempt. It holds what has left also after `send` has raised.
        self.outcomes: dict[Key, Outcome] = {}

    def send(self, letters: list[Letter[Key]], pauses: Sequence[float]) -> None:
        """After each pause, it tries again those whose failure may pass. Raises Stopped and ClaimLost."""
        self._send_round(letters)
        for pause in pauses:
            if letters := self._deferred(letters):
                self._progress(f"trying {count(len(letters), 'message')} again in {Duration(pause)}")
                self._stop.sleep(pause)
                self._send_round(letters)

    def settle(self, outcomes: Mapping[Key, Outcome]) -> None:
        outcomes = {
            who: was._replace(detail=without_signatures(was.detail), reply=without_signatures(was.reply))
            for who, was in outcomes.items()
        }
        self.outcomes |= outcomes
        self._store.settle(outcomes)

    def _send_round(self, letters: list[Letter[Key]]) -> None:
        down: dict[str, Outcome] = {}
        for number, letter in enumerate(letters, 1):
            self._check_for_stop()
            self._progress(f"message {number:,} of {len(letters):,}")
            if letter.channel in down:
                self.settle(dict.fromkeys(letter.recipients.values(), down[letter.channel]))
                continue
            with self._channels.turn(letter.channel, len(letter.recipients), self._stop):
                if failure := self._attempt(letter):
                    down[letter.channel] = failure

    def _attempt(self, letter: Letter[Key]) -> Outcome | None:
        """Returns the failure if the whole channel is down."""
        claimed: list[str] = []

        def hand_over(addresses: Sequence[str]) -> None:
            if not claimed:  # A rate limit, or packing, may have taken long since the last look.
                self._check_for_stop()
            self._store.claim([letter.recipients[address] for address in addresses])
            claimed.extend(addresses)

        channel_failure = None
        try:
            packed = self._packer.pack(letter.message, self._channels.get(letter.channel))
            message = self._store.prepare(letter._replace(message=packed))
            outcomes = self._channels.send(letter.channel, message, list(letter.recipients), hand_over)
        except Exception as error:
            # Nothing has left. To settle a lost claim as failed would free it while its holder is sending.
            if isinstance(error, Stopped | ClaimLost) and not claimed:
                raise
            failure = Outcome("failed", self._store.explain(error), isinstance(error, MilkrunError) and error.retryable)
            unknown = Outcome("unknown", f"after the hand-over began, {failure.detail}")
            outcomes = {address: unknown if address in claimed else failure for address in letter.recipients}
            channel_failure = failure if isinstance(error, ChannelDown) else None
        self.settle({who: outcomes[address] for address, who in letter.recipients.items()})
        return channel_failure

    def _check_for_stop(self) -> None:
        self._stop.check()
        self._check_controls()

    def _deferred(self, letters: list[Letter[Key]]) -> list[Letter[Key]]:
        narrowed = (
            letter._replace(
                recipients={address: who for address, who in letter.recipients.items() if self.outcomes[who].retryable}
            )
            for letter in letters
        )
        return [letter for letter in narrowed if letter.recipients]
