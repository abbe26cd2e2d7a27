"""milkrun.yml."""

from datetime import date
from typing import Any

from msgspec import field

from milkrun.config.model.base import Addresses, ChannelName, Model, Positive, Problems, StageName, ZoneName, default
from milkrun.config.model.channels import ChannelSettings
from milkrun.config.model.report import Send
from milkrun.config.model.stages import StageSettings
from milkrun.config.model.warehouses import WarehouseSettings
from milkrun.core.units import Duration


class Owner(Model, kw_only=True):
    """Who is told when a run fails."""

    to: list[Addresses] = []
    """Who gets the alerts."""
    channel: ChannelName = "email"
    """How they get them."""


class DefaultRoute(Model, kw_only=True):
    """How the Lambda handler mails a file on the stage that no report owns."""

    stage: StageName = "reports"
    """The stage whose stray files are mailed."""
    send: list[Send]
    """The messages that carry each such file."""

    def problems(self) -> Problems:
        if not self.send or not all(send.to or send.cc or send.bcc for send in self.send):
            yield "send", 'nobody would get this message; add "to"'


class Holidays(Model, kw_only=True):
    """Days that are no business days, besides weekends."""

    country: str | None = None
    """An ISO code such as `US`. It brings the country's public holidays and its weekend."""
    region: str | None = None
    """A part of that country, such as `CA`."""
    dates: list[str] = []
    """More closed days, such as `2025-12-24`."""

    def problems(self) -> Problems:
        if self.region and not self.country:
            yield "region", 'a region is a part of a country; add "country"'
        for text in self.dates:
            try:
                date.fromisoformat(text)
            except ValueError:
                yield "dates", f'"{text}" is not a date; write it like 2025-12-24'


class ServeSettings(Model, kw_only=True):
    """For `milkrun serve`."""

    max_runs: Positive = 4
    """How many runs work at once. One that is only waiting takes no place."""
    keep_history: Duration = default(Duration(90 * 86400))
    """After this, logs and the task records of runs that succeeded are dropped."""
    blocked_alert: Duration = default(Duration(60))
    """The owner is told when another program has kept a run from its DuckDB file for this long."""
    base_url: str | None = None
    """The address at which recipients reach the web page, for links to large reports."""


class EnvironmentSettings(Model, kw_only=True):
    """One place where the project runs. It inherits no state, warehouse, stage or channel."""

    state: str | None = None
    """The record of runs and deliveries: a SQLite file, or a `postgresql://` URL. Default:
    `.milkrun/ENVIRONMENT/state.sqlite`."""
    warehouses: dict[str, WarehouseSettings] = {}
    """Where SQL runs. Outside a named environment, `default` is `warehouse.duckdb` unless it is given."""
    stages: dict[str, StageSettings] = {}
    """Where files live. Outside a named environment, `reports` is the folder `reports/` unless it is given."""
    channels: dict[str, ChannelSettings] = {}
    """How messages leave. Outside a named environment, `email` writes to `outbox/` unless it is given."""
    params: dict[str, Any] = {}
    """Values for every pipeline's templates. A pipeline's override the project's, and an environment's override
    both."""
    on_failure: Owner | None = None
    """The owner. A named environment without one has the project's."""
    default_route: DefaultRoute | None = None
    """For the Lambda handler: how to mail a file that no report owns."""
    serve: ServeSettings = field(default_factory=ServeSettings)
    """For the scheduler and the web page."""


class Settings(EnvironmentSettings, kw_only=True):
    """A milkrun project."""

    timezone: ZoneName = "UTC"
    """Of schedules, periods and warehouse connections."""
    holidays: Holidays | None = None
    """For schedules of business days."""
    environments: dict[str, EnvironmentSettings] = {}
    """Chosen with `--env NAME` or `MILKRUN_ENV`."""
