"""Opens the configured channels, each once, sends within their safeguards, and closes them together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from milkrun.core.kinds import CHANNELS
from milkrun.core.stop import Stop
from milkrun.delivery.channels.base import Channel, HandOver, Heading, Outcome
from milkrun.delivery.message import Message
from milkrun.delivery.rate_limit import RateLimiter, shared_limiter
from milkrun.delivery.redirect import redirect, redirected, send_redirected
from milkrun.resources import Resources


class Channels:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._open: dict[str, Channel] = {}
        self._limiters: dict[str, RateLimiter] = {}

    def get(self, name: str) -> Channel:
        if name not in self._open:
            self._resources.require("channel", name)
            environment = self._resources.environment
            settings = environment.channels[name]
            channel = CHANNELS.get(settings.type).open(settings, environment)
            if settings.redirect_to is not None:
                redirect(channel, settings.redirect_to)
            self._open[name] = channel
            if rate := settings.rate_limit:
                self._limiters[name] = shared_limiter((environment.root, environment.name, name), rate)
                if channel.counts_recipients:
                    channel.addresses_per_message = min(channel.addresses_per_message, rate.amount)
        return self._open[name]

    def add(self, name: str, channel: Channel) -> Channel:
        """For one that milkrun.yml does not describe. The first under a name stays."""
        return self._open.setdefault(name, channel)

    @contextmanager
    def turn(self, name: str, recipients: int, stop: Stop) -> Iterator[None]:
        """Waits until the service and the rate limit let one more message leave. Send it inside the block."""
        channel, limiter = self.get(name), self._limiters.get(name)
        if seconds := channel.pause():
            stop.sleep(seconds)
        units = (len(channel.redirect_to) or recipients) if channel.counts_recipients else 1
        with limiter.turn(units, stop) if limiter else nullcontext():
            yield

    def as_it_leaves(self, name: str, message: Message, addresses: Sequence[str]) -> tuple[Message, Heading]:
        """What `send` will make of it."""
        channel = self.get(name)
        if channel.redirect_to:
            message, addresses = redirected(channel, message, addresses), [each.address for each in channel.redirect_to]
        return message, channel.heading(message, addresses)

    def send(self, name: str, message: Message, addresses: Sequence[str], hand_over: HandOver) -> dict[str, Outcome]:
        channel = self.get(name)
        if channel.redirect_to:
            return send_redirected(channel, message, addresses, hand_over)
        return channel.send(message, addresses, hand_over)

    def __enter__(self) -> "Channels":
        return self

    def __exit__(self, *_: object) -> None:
        for channel in self._open.values():
            channel.close()
