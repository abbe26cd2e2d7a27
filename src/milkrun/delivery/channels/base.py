"""What milkrun asks of a channel."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from milkrun.core.errors import MilkrunError
from milkrun.delivery.message import Address, Addressees, Message
from milkrun.state.deliveries import DeliveryStatus, Diversion

T = TypeVar("T")

HandOver = Callable[[Sequence[str]], None]


class Outcome(NamedTuple):
    status: DeliveryStatus
    detail: str = ""
    # A failure that is worth another try.
    retryable: bool = False
    # The server's own words, such as its id for the message. They are kept with the attempt.
    reply: str = ""


class Heading(NamedTuple):
    """What a message says of where it comes from and goes."""

    addressees: Addressees
    sender: Address | None = None
    message_id: str = ""
    reply_to: Sequence[Address] = ()


class ChannelDown(MilkrunError):
    """No message at all can leave by this channel just now."""


class Channel(ABC):
    addresses_per_message = 50
    # Where messages end up, if not with their recipients.
    diversion: Diversion | None = None
    redirect_to: Sequence[Address] = ()
    # Whether the service's rate limit counts recipients rather than messages.
    counts_recipients = False
    # Without this, files go as links.
    carries_files = True
    # In bytes, as `encoded_size` counts them.
    max_size: int = 10_000_000
    # For a send or an owner that names nobody.
    default_address: str | None = None

    @abstractmethod
    def read_addresses(self, text: str) -> list[Address]:
        """One value may hold several. A faulty one is returned with its problem."""

    @abstractmethod
    def send(self, message: Message, addresses: Sequence[str], hand_over: HandOver) -> dict[str, Outcome]:
        """Says what became of each address.

        It calls `hand_over` with the addresses just before the step that cannot be taken back. An error
        raised before that call means that nobody has the message; one raised after it, that nobody knows.
        """

    def heading(self, message: Message, addresses: Sequence[str]) -> Heading:
        """For one attempt. It is on record before the message leaves."""
        return Heading(Addressees([Address(each) for each in addresses], [], []))

    def groups_of(self, addresses: Sequence[T]) -> list[Sequence[T]]:
        """Those that can share a message."""
        size = self.addresses_per_message
        return [addresses[start : start + size] for start in range(0, len(addresses), size)]

    def encoded_size(self, message: Message) -> int:
        """At least the bytes that would leave, found without reading an attachment."""
        return sum(file.size for file in (*message.attachments, *message.pictures))

    def fits(self, message: Message) -> bool:
        return self.encoded_size(message) <= self.max_size

    def pause(self) -> float:
        """The seconds that the service has asked to be left alone, if they are worth waiting for."""
        return 0

    def probe(self) -> str:
        """Tries the channel without sending, and says what it found. Raises MilkrunError with what to fix."""
        return "not tried, since that would send a message"

    def close(self) -> None:  # noqa: B027 - not every channel holds a connection
        """Never raises."""
