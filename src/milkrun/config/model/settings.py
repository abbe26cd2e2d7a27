"""milkrun.yml."""

import re
from datetime import date
from typing import Any, Literal

from msgspec import field

from milkrun.config.model.base import Addresses, ChannelName, Model, Positive, Problems, StageName, ZoneName, default
from milkrun.config.model.channels import ChannelSettings
from milkrun.config.model.send import Send
from milkrun.config.model.sheets import Brand
from milkrun.config.model.stages import StageSettings
from milkrun.config.model.warehouses import WarehouseSettings
from milkrun.core.units import Duration

# Who the web page takes the holder of its key, or of MILKRUN_TOKEN, to be.
OWNER_NAME = "owner"
Role = Literal["viewer", "operator"]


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
        if any(send.address_queries for send in self.send):
            yield "send", "the Lambda handler opens no warehouse; write the addresses out"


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


def _hash_problems(key: str, text: str | None) -> Problems:
    # The value is not quoted: it may be the token itself.
    if text is not None and not re.fullmatch(r"sha256:[0-9a-f]{64}", text):
        yield key, f'"{key}" takes the hash that `milkrun token` prints, which starts with sha256:, and not the token'


class PersonSettings(Model, kw_only=True):
    """Somebody who may use the web page."""

    role: Role = "viewer"
    """A viewer sees every page and file. An operator can also press the buttons."""
    token_hash: str | None = None
    """The hash of their token, from `milkrun token`. Without it, only the proxy can sign them in."""

    def problems(self) -> Problems:
        yield from _hash_problems("token_hash", self.token_hash)


class ProxySettings(Model, kw_only=True):
    """A proxy that signs people in, and passes on their names."""

    secret_hash: str
    """The hash, from `milkrun token`, of the secret that the proxy sends as `X-Milkrun-Proxy-Secret`."""
    header: str = "X-Forwarded-User"
    """The header that holds the person's name."""
    default_role: Role | None = None
    """The role of those who are not in `people`. Without it they are refused."""

    def problems(self) -> Problems:
        yield from _hash_problems("secret_hash", self.secret_hash)
        if not re.fullmatch(r"[\w-]+", self.header, re.ASCII):
            yield "header", f'"{self.header}" is not the name of a header; write it like X-Forwarded-User'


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
    people: dict[str, PersonSettings] = {}
    """Who may use the web page besides its owner, by name."""
    proxy: ProxySettings | None = None
    """A proxy whose word on who is asking is trusted."""
    heartbeat: str | None = None
    """A monitor's URL, which is fetched regularly while the scheduler works. It is kept secret."""
    heartbeat_interval: Duration = default(Duration(60))
    """The time between two heartbeats."""

    def problems(self) -> Problems:
        holders = {self.proxy.secret_hash: "the proxy"} if self.proxy else {}
        for name, person in self.people.items():
            if name.strip().lower() in ("", OWNER_NAME):
                yield "people", f'"{name}" cannot be told from the account that runs serve; use the person\'s own name'
            if person.token_hash and (first := holders.setdefault(person.token_hash, f'"{name}"')) != f'"{name}"':
                yield "people", f'"{name}" and {first} have the same token; make one for each with `milkrun token`'
        if self.heartbeat is not None and not self.heartbeat.startswith(("http://", "https://", "${")):
            yield (
                "heartbeat",
                '"heartbeat" takes a URL that starts with https:// or http://, or a ${VAR} that holds one',
            )
        if self.heartbeat_interval < 1:
            yield "heartbeat_interval", '"heartbeat_interval" is too short; the least is 1s'


class EnvironmentSettings(Model, kw_only=True):
    """One place where the project runs. It inherits no state, warehouse, stage or channel."""

    data_folder: str | None = None
    """A folder that lasts, for a project that is read-only or replaced at each release. `.milkrun/` is kept there, and
    the relative paths of the state, DuckDB files, the stage `reports` and outboxes start there. Default: the
    project's folder."""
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

    def problems(self) -> Problems:
        # A shell that lacked the variable, or had another value, would use another record of what was sent.
        if self.data_folder is not None and ("${" in self.data_folder or "://" in self.data_folder):
            yield "data_folder", '"data_folder" is the path of a folder, with no ${VAR}; write it like /var/lib/milkrun'


class Settings(EnvironmentSettings, kw_only=True):
    """A milkrun project."""

    timezone: ZoneName = "UTC"
    """Of schedules, periods and warehouse connections."""
    holidays: Holidays | None = None
    """For schedules of business days."""
    brand: Brand = field(default_factory=Brand)
    """The logo, color and footer of reports."""
    environments: dict[str, EnvironmentSettings] = {}
    """Chosen with `--env NAME` or `MILKRUN_ENV`."""
