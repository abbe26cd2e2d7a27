"""What names a run, and the states that runs and tasks pass through."""

from datetime import date, datetime
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from milkrun.core.period import Period
from milkrun.core.text import text_of

DEFAULT_ENVIRONMENT = "default"
# Before a param's name in `Run.overrides`.
PARAM_PREFIX = "params."

TaskStatus = Literal["pending", "running", "succeeded", "failed", "skipped", "held", "cancelled"]
ENDED_WELL = frozenset(["succeeded", "skipped"])
# "partial": nothing has failed, but some tasks were not asked for, or are suspended.
RunStatus = Literal["running", "succeeded", "failed", "cancelled", "partial", "missed"]


class Run(NamedTuple):
    """One pipeline at one scheduled time, in one environment, with its params and period."""

    pipeline: str
    environment: str
    at: datetime  # in UTC
    zone: ZoneInfo
    period: Period
    params: dict[str, Any]
    # What makes it a separate run: params and period ends that were asked for, as text.
    overrides: dict[str, str]
    only_run_of_its_date: bool

    @property
    def date(self) -> date:
        return self.local_time.date()

    @property
    def local_time(self) -> datetime:
        return self.at.astimezone(self.zone)

    @property
    def id(self) -> str:
        """Unique within the pipeline, and safe as a folder name."""
        # Named by its date alone, a daily run keeps its deliveries when its schedule moves by an hour.
        if self.only_run_of_its_date:
            return self.date.isoformat()
        moment = self.at.strftime("%Y%m%dT%H%M%SZ")
        if not self.overrides:
            return moment
        import hashlib

        return f"{moment}-{hashlib.sha256(ascii(sorted(self.overrides.items())).encode()).hexdigest()[:10]}"

    @property
    def key(self) -> str:
        """Unique within the state."""
        return f"{self.environment}/{self.pipeline}/{self.id}"

    def command_line(self, command: str) -> str:
        """What a person types to name this run."""
        import shlex

        words = ["milkrun", command, self.pipeline]
        words += ["--date", text_of(self.date)] if self.only_run_of_its_date else ["--at", text_of(self.local_time)]
        overrides = self.overrides if command in ("run", "retry", "send", "approve", "reject") else {}
        for key in sorted(overrides, key=lambda key: (key != "start", key)):
            name = key.removeprefix(PARAM_PREFIX)
            words += [f"--{key}", overrides[key]] if name == key else ["--param", f"{name}={overrides[key]}"]
        return shlex.join(words if self.environment == DEFAULT_ENVIRONMENT else [*words, "--env", self.environment])
