"""What keeps a running task from getting on."""

from datetime import datetime, tzinfo
from typing import Literal, NamedTuple


class Waiting(NamedTuple):
    # "waiting" is for a file or a condition, "blocked" by another run or task, and "locked out" by another program.
    kind: Literal["waiting", "blocked", "locked out"]
    # It follows the words "waiting for".
    what: str
    # When the task gives up, if it ever does.
    until: datetime | None = None

    def in_words(self, zone: tzinfo) -> str:
        return f"waiting for {self.what}" + (f", until {short_time(self.until, zone)}" if self.until else "")


def short_time(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M %Z}"
