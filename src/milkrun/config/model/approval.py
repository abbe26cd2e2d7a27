"""The keys of a report's `approve`."""

from milkrun.config.model.base import Addresses, ChannelName, Model, Problems, default
from milkrun.core.units import Duration

_DAY = 86400
_LONGEST_WAIT = 90 * _DAY


class Approve(Model, kw_only=True):
    """Keeps the report back until a person has approved exactly what would be sent."""

    by: list[Addresses]
    """Who is asked. Of several, the first to answer decides."""
    within: Duration = default(Duration(7 * _DAY))
    """How long they have, from `1m` to `90d`. After that the request expires, and the owner is told."""
    channel: ChannelName = "email"
    """How they are asked."""

    def problems(self) -> Problems:
        if not any(each.strip() for each in self.by):
            yield "by", 'nobody would be asked; give "by" an address'
        if not 60 <= self.within <= _LONGEST_WAIT:
            yield "within", "an approver has from a minute to 90 days; write it like 12h or 2d"
