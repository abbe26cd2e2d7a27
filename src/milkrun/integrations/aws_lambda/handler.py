"""One invocation: every record is handled, and any failure is raised at the end."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from milkrun.config.environment import DEFAULT, read_environment
from milkrun.config.model.stages import StageSettings
from milkrun.config.pipelines import Pipeline, pipeline_files, read_pipeline
from milkrun.core.errors import MilkrunError, ProjectError
from milkrun.core.redaction import redact
from milkrun.core.stop import Stop
from milkrun.core.text import to_json
from milkrun.core.units import Duration
from milkrun.core.variables import expand
from milkrun.delivery.channels.pool import Channels
from milkrun.integrations.aws_lambda.bucket import ArrivedFile
from milkrun.integrations.aws_lambda.events import NewObject, arrivals
from milkrun.integrations.aws_lambda.mail import Mailer
from milkrun.integrations.aws_lambda.record import explain
from milkrun.integrations.aws_lambda.routes import find_route
from milkrun.resources import Resources

# Folder markers, hidden files, and what uploaders and engines write before the real thing.
_SCRATCH = re.compile(
    r"(^|/)(\.|_temporary/|_SUCCESS$|~\$)|(^|/|_\$folder\$|\.(tmp|temp|part|partial|filepart|crc))$", re.IGNORECASE
)
# No mail starts in the last tenth of the function's time: one that is cut off is never sent again by itself.
_USABLE_TIME = 0.9
_Result = dict[str, str]


def handler(event: Any, context: Any = None) -> list[_Result]:
    """Returns what became of each file and address. Raises, so that AWS retries, if anything did not go through."""
    environment, problems = read_environment(
        Path(os.environ.get("MILKRUN_PROJECT", ".")).absolute(), os.environ.get("MILKRUN_ENV") or DEFAULT
    )
    if problems or not environment:
        raise ProjectError(problems)
    troubles, results = [], []
    time_left = getattr(context, "get_remaining_time_in_millis", None)
    timeout = Duration(time_left() / 1000 * _USABLE_TIME) if time_left else None
    with Stop().within(timeout) as stop, Resources(environment) as resources, Channels(resources) as channels:
        for result in _Invocation(resources, channels, stop).of_event(event):
            print(to_json(result), flush=True)
            results.append(result)
            if result["status"] in ("failed", "unknown"):
                troubles.append(": ".join(result.values()))
    if troubles:
        raise MilkrunError("\n".join(troubles))
    return results


class _Invocation:
    def __init__(self, resources: Resources, channels: Channels, stop: Stop) -> None:
        self._resources, self._channels, self._environment = resources, channels, resources.environment
        self._stop = stop

    def of_event(self, event: Any) -> Iterator[_Result]:
        for arrival in arrivals(event):
            if isinstance(arrival, MilkrunError):
                yield {"status": "failed", "detail": str(arrival)}
                continue
            try:
                for result in self._of_arrival(arrival):
                    yield {"file": redact(str(arrival)), **result}
            except Exception as error:
                yield {"file": redact(str(arrival)), "status": "failed", "detail": explain(error)}

    def _of_arrival(self, arrival: NewObject) -> Iterator[_Result]:
        places = {name: path for name, stage in self._stages.items() if (path := _path_on(stage, arrival)) is not None}
        if any(map(_SCRATCH.search, places.values() or [arrival.key])):
            yield _ignored("it is a folder, or a hidden or temporary file")
            return
        if not places:
            raise MilkrunError(
                f'it is on no stage of a report or of the default route in the environment "{self._environment.name}"; '
                "check MILKRUN_ENV and the notification's prefix"
            )
        with closing(ArrivedFile(self._stages[next(iter(places))], self._environment, arrival)) as file:
            if file.was_written_by_milkrun:
                yield _ignored("milkrun wrote it, and a run does its own sending")
            elif not (route := find_route(self._resources, self._pipelines, places)):
                raise MilkrunError('no report owns this path; move the file, or add a "default_route" to milkrun.yml')
            elif route.left_because:
                yield _ignored(route.left_because)
            else:
                for address, outcome in Mailer(self._environment, self._channels, file, route, self._stop).mail():
                    yield {"to": redact(address), "status": outcome.status, "detail": outcome.detail}

    @cached_property
    def _pipelines(self) -> list[Pipeline]:
        """Raises if one is broken, since that one might own the path."""
        return [read_pipeline(self._environment, paths) for paths in pipeline_files(self._environment.root).values()]

    @cached_property
    def _stages(self) -> dict[str, StageSettings]:
        """Only those that mail may come from, so that the variables of others need not be set."""
        names = {task.report.stage for each in self._pipelines for task in each.tasks.values() if task.report}
        if route := self._environment.default_route:
            names.add(route.stage)
        stages = {name: self._environment.stages[name] for name in sorted(names)}
        return {name: replace(stage, url=expand(stage.url)) for name, stage in stages.items()}


def _path_on(stage: StageSettings, arrival: NewObject) -> str | None:
    scheme, bucket, folder = stage.parts()
    prefix = folder and f"{folder}/"
    is_on_it = (scheme, bucket) == ("s3", arrival.bucket) and arrival.key.startswith(prefix)
    return arrival.key.removeprefix(prefix) if is_on_it else None


def _ignored(reason: str) -> _Result:
    return {"status": "ignored", "detail": reason}
