"""Picks the adapter for a configured stage."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import asdict, replace

from milkrun.config.environment import Environment
from milkrun.config.kind_settings import class_named
from milkrun.config.model.inboxes import MailboxSettings, WebSettings
from milkrun.config.model.stages import StageSettings
from milkrun.config.validate.native import stage_problem
from milkrun.core.errors import MilkrunError
from milkrun.core.kinds import STAGES
from milkrun.core.stop import Stop
from milkrun.core.variables import expand
from milkrun.stages.base import Stage
from milkrun.stages.folder import FolderStage


def open_stage(
    settings: StageSettings, environment: Environment, ask: Callable[[str, str, Stop], list[dict[str, Any]]]
) -> Stage:
    """`ask` runs a statement on the warehouse of that name, for a stage that lives in one."""
    filled = _filled(settings)
    if settings.hides_scheme and isinstance(filled, MailboxSettings):
        raise MilkrunError(
            f'the stage at "{settings.url}": start its "url" with imaps://, so that it can have "senders"'
        )
    for _, problem in filled.problems():
        raise MilkrunError(f'the stage at "{settings.url.partition("?")[0]}": {problem}')
    scheme = filled.parts()[0]
    if not scheme:
        return FolderStage(environment.path(settings.url), environment.root)
    if scheme == "@":
        from milkrun.stages.snowflake import SnowflakeStage

        if mismatch := stage_problem(filled, environment):
            raise MilkrunError(mismatch)
        return SnowflakeStage(filled, partial(ask, filled.warehouse or "default"))
    if scheme not in STAGES:
        raise MilkrunError(f'"{settings.url}" is neither a folder nor the URL of a stage')
    if isinstance(filled, WebSettings):  # Its files' locations keep the variables, which may be tokens.
        filled = replace(filled, url=settings.url)
    stage: Stage = STAGES.get(scheme).open(filled, environment)
    return stage


def _filled(settings: StageSettings) -> StageSettings:
    """With the real URL, and as the class that its scheme takes, which a ${VAR} may have hidden until now."""
    filled = replace(settings, url=expand(settings.url))
    if not (scheme := filled.registered_scheme) or isinstance(filled, own := class_named(StageSettings, scheme)):
        return filled
    try:
        return own(**{key: value for key, value in asdict(filled).items() if value is not None})
    except TypeError as error:
        advice = f'start its "url" with {scheme}:// in milkrun.yml, so that its keys can be read'
        raise MilkrunError(f'the stage at "{settings.url}": {advice}') from error
