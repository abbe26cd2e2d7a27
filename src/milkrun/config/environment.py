"""milkrun.yml as it applies to one environment."""

import os
import re
from collections.abc import Iterator
from itertools import chain, starmap
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from milkrun.config.bind import ModelReader, Use, first_problems
from milkrun.config.model.channels import ChannelSettings, MailSettings, OutboxSettings
from milkrun.config.model.settings import DefaultRoute, Holidays, Owner, ServeSettings, Settings
from milkrun.config.model.sheets import Brand
from milkrun.config.model.stages import StageSettings
from milkrun.config.model.warehouses import DuckDBSettings, WarehouseSettings
from milkrun.config.templates.render import template_problems
from milkrun.config.yaml import KeyPath, YamlFile
from milkrun.core.errors import Problem, ProjectError, UsageError, suggest
from milkrun.core.run import DEFAULT_ENVIRONMENT
from milkrun.core.variables import expand

SETTINGS_FILE = "milkrun.yml"
DEFAULT = DEFAULT_ENVIRONMENT
NAME = re.compile(r"\w[\w-]*")


class Environment(NamedTuple):
    root: Path
    name: str
    timezone: str
    state: str | None
    warehouses: dict[str, WarehouseSettings]
    stages: dict[str, StageSettings]
    channels: dict[str, ChannelSettings]
    project_params: dict[str, Any]
    param_overrides: dict[str, Any]
    owner: Owner | None
    # Where what must last is kept: the project's folder, unless milkrun.yml names another.
    data_folder: Path
    work_folder: Path
    holidays: Holidays | None
    serve: ServeSettings
    brand: Brand
    default_route: DefaultRoute | None = None
    # In a preview: the configured stages, which `stages` stand in for.
    previewed_stages: dict[str, StageSettings] | None = None

    def path(self, setting: str) -> Path:
        """A path from the settings. A relative one starts at the project folder."""
        return self.root / Path(expand(setting)).expanduser()

    @property
    def cache_folder(self) -> Path | None:
        """A cache must not be what creates the data folder, which may be a volume that is not mounted."""
        return self.work_folder if self.data_folder.is_dir() else None

    def params_with(self, own: dict[str, Any]) -> dict[str, Any]:
        """The project's, then a pipeline's own, then the environment's. Names match whatever their case."""
        spellings: dict[str, str] = {}
        return {
            spellings.setdefault(name.lower(), name): value
            for params in (self.project_params, own, self.param_overrides)
            for name, value in params.items()
        }

    def address_problems(self, channel: str, addresses: list[str]) -> Iterator[str]:
        """Only what cannot be a mail address at all. The channel judges the rest when it sends."""
        for address in addresses if isinstance(self.channels.get(channel), MailSettings) else ():
            if "@" not in address and "{" not in address:
                yield f'"{address}" is not a mail address; write it like name@example.com'

    def lacks(self, kind: str, name: str) -> str | None:
        """What to tell the user if there is no such warehouse, stage or channel."""
        known = getattr(self, f"{kind}s")
        if name in known:
            return None
        if self.name == DEFAULT:
            return f'no {kind} named "{name}" in {SETTINGS_FILE}; {suggest(name, known)}'
        advice = suggest(name, known) if known else f"add it under environments.{self.name}.{kind}s"
        return f'the environment "{self.name}" inherits no {kind}s, and has none named "{name}"; {advice}'


def find_root(start: Path) -> Path | None:
    start = start.absolute()
    return next((folder for folder in (start, *start.parents) if (folder / SETTINGS_FILE).is_file()), None)


def work_folder_of(data_folder: Path, environment: str) -> Path:
    return data_folder / ".milkrun" / environment


def zone_problem(name: str) -> str | None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        from zoneinfo import available_timezones

        zones = available_timezones()
        by_city = [zone for zone in sorted(zones) if zone.lower().endswith("/" + name.lower().replace(" ", "_"))]
        advice = suggest(by_city[0] if by_city else name, zones)
        return f'unknown time zone "{name}"; {advice if "mean" in advice else "write it like Europe/Paris"}'
    return None


def environment_from(settings: Settings, root: Path, name: str = DEFAULT) -> Environment:
    own = settings.environments.get(name, settings)
    data_folder = _data_folder(root, own.data_folder)
    environment = Environment(
        root=root,
        name=name,
        timezone=settings.timezone,
        state=own.state,
        warehouses=dict(own.warehouses),
        stages=dict(own.stages),
        channels=dict(own.channels),
        project_params=settings.params,
        param_overrides={} if own is settings else own.params,
        owner=own.on_failure or settings.on_failure,
        holidays=settings.holidays,
        brand=settings.brand,
        serve=own.serve,
        default_route=own.default_route,
        data_folder=data_folder,
        work_folder=work_folder_of(data_folder, name),
    )
    if own is settings:
        environment.warehouses.setdefault("default", DuckDBSettings())
        environment.stages.setdefault("reports", StageSettings(url="reports"))
        environment.channels.setdefault("email", OutboxSettings())
    if own.data_folder:
        _start_paths_at_the_data_folder(environment)
    return environment


def _data_folder(root: Path, setting: str | None) -> Path:
    # Unlike Path's own, this `expanduser` does not raise for a user who is not known.
    return (root / os.path.expanduser(setting)).resolve() if setting else root  # noqa: PTH111


def _start_paths_at_the_data_folder(environment: Environment) -> None:
    def moved(path: str) -> str:
        return path if path.startswith(("${", "~", ":memory:")) else str(environment.data_folder / path)

    for name, warehouse in environment.warehouses.items():
        if isinstance(warehouse, DuckDBSettings):
            environment.warehouses[name] = replace(warehouse, path=moved(warehouse.path))
    for name, channel in environment.channels.items():
        if isinstance(channel, OutboxSettings):
            environment.channels[name] = replace(channel, path=moved(channel.path))
    if (reports := environment.stages.get("reports")) and not reports.parts()[0]:
        environment.stages["reports"] = replace(reports, url=moved(reports.url))


def read_environment(root: Path, name: str) -> tuple[Environment | None, list[Problem]]:
    """The environment, as far as it could be read, and every problem in milkrun.yml."""
    try:
        file = YamlFile(root / SETTINGS_FILE, SETTINGS_FILE)
    except ProjectError as error:
        return None, error.problems
    reader = ModelReader(file)
    settings = reader.bind(Settings)
    if settings is None:
        return None, first_problems(reader.problems)
    problems = first_problems(chain(reader.problems, starmap(file.problem, _problems(settings, reader.uses))))
    if name != DEFAULT and name not in settings.environments:
        if problems:
            return None, problems
        raise UsageError(f'no environment named "{name}" in {SETTINGS_FILE}; {suggest(name, settings.environments)}')
    environment = environment_from(settings, root, name)
    if problems and zone_problem(environment.timezone):  # The pipelines can still be checked.
        environment = environment._replace(timezone="UTC")
    # While invalid keys are left out, a name that seems unknown proves nothing.
    return environment, problems or first_problems(starmap(file.problem, _unknown_names(environment, settings)))


def every_environment(root: Path) -> list[Environment]:
    settings = ModelReader(YamlFile(root / SETTINGS_FILE, SETTINGS_FILE)).bind(Settings)
    return [environment_from(settings, root, name) for name in (DEFAULT, *settings.environments)] if settings else []


def _problems(settings: Settings, uses: list[Use]) -> Iterator[tuple[KeyPath, str]]:
    for role, path, text in uses:
        if role == "zone" and (problem := zone_problem(text)):
            yield path, problem
        elif role == "value" and "${" in text:
            yield path, "a param cannot hold ${VAR}; pass the value with --param"
        elif role == "addresses" and "on_failure" in path:
            yield from ((path, message) for _, message in template_problems(text, {"params": None}, sql=False))
    for name in settings.environments:
        if name == DEFAULT or not NAME.fullmatch(name):
            yield ("environments", name), f'name an environment with letters, digits, _ and -, and not "{DEFAULT}"'


def _unknown_names(environment: Environment, settings: Settings) -> Iterator[tuple[KeyPath, str]]:
    """Where the owner or the default route names what this environment lacks."""
    own: KeyPath = () if environment.name == DEFAULT else ("environments", environment.name)
    if owner := environment.owner:
        path = ("on_failure",) if owner is settings.on_failure else (*own, "on_failure")
        if problem := environment.lacks("channel", owner.channel):
            yield (*path, "channel"), problem
        yield from (((*path, "to"), each) for each in environment.address_problems(owner.channel, owner.to))
    if route := environment.default_route:
        lacking = [environment.lacks("channel", send.channel) for send in route.send]
        lacking.append(environment.lacks("stage", route.stage))
        yield from (((*own, "default_route"), each) for each in lacking if each)
