"""What every request may look at, and how its form and page number are read."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode
from zoneinfo import ZoneInfo

from starlette.exceptions import HTTPException
from starlette.requests import Request

from milkrun.api.project import Project
from milkrun.config.environment import Environment
from milkrun.config.pipelines import Pipeline
from milkrun.core import clock
from milkrun.core.errors import ProjectError
from milkrun.runner.scheduler.loop import Scheduler
from milkrun.runner.status import PipelineStatus, StatusReader, statuses_of
from milkrun.state.runs import RunRecord
from milkrun.state.store import State


class Site(NamedTuple):
    project: Project
    scheduler: Scheduler
    state: State

    @property
    def environment(self) -> Environment:
        return self.scheduler.catalog.environment

    def pipeline(self, name: str) -> Pipeline | None:
        """None if its file is broken or gone. Its history can still be read."""
        found = self.scheduler.catalog.pipelines().get(name)
        return found if isinstance(found, Pipeline) else None

    def statuses(self) -> dict[str, PipelineStatus]:
        return statuses_of(self.state, self.environment, self.scheduler.catalog.pipelines(), clock.now())

    def status(self, name: str) -> PipelineStatus:
        found = self.scheduler.catalog.pipelines().get(name)
        return StatusReader(self.state, self.environment, clock.now()).of(name, found)

    def zone(self, pipeline: Pipeline | ProjectError | None) -> ZoneInfo:
        return pipeline.zone if isinstance(pipeline, Pipeline) else ZoneInfo(self.environment.timezone)

    def run(self, pipeline: str, run_id: str) -> RunRecord:
        if not (record := self.state.runs.get(f"{self.environment.name}/{pipeline}/{run_id}")):
            raise HTTPException(404, f'"{pipeline}" has no run "{run_id}".')
        return record


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


class Person(NamedTuple):
    """Who has signed in."""

    name: str
    # A viewer may not.
    may_operate: bool


def person_of(request: Request) -> Person:
    person: Person = request.scope["milkrun.person"]
    return person


PAGE_SIZE = 50


class Page(NamedTuple):
    rows: Sequence[Any]
    # None where rows are not numbered.
    skipped: int | None
    # None where counting would be slow.
    total: int | None
    earlier: str | None
    later: str | None


def here(request: Request, **changes: object) -> str:
    """A link to this page that keeps the reader's place. A value of None takes its parameter out."""
    return "?" + urlencode({key: value for key, value in {**request.query_params, **changes}.items() if value})


def rows_to_skip(request: Request, name: str) -> int:
    number = request.query_params.get(name, "")
    return max(int(number) - 1, 0) * PAGE_SIZE if number.isdecimal() and len(number) < 10 else 0


def page_of(request: Request, name: str, rows: Sequence[Any]) -> Page:
    return page_from(request, name, rows[rows_to_skip(request, name) :], len(rows))


def page_from(request: Request, name: str, rest: Sequence[Any], total: int | None = None) -> Page:
    """`rest` starts at the page's first row."""
    skipped = rows_to_skip(request, name)

    def link(step: int) -> str:
        return here(request, **{name: skipped // PAGE_SIZE + 1 + step})

    return Page(rest[:PAGE_SIZE], skipped, total, link(-1) if skipped else None, link(1) if rest[PAGE_SIZE:] else None)


_LARGEST_FORM = 16_384


async def read_form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_FORM:
            raise HTTPException(413, "This form is too large.")
    return dict(parse_qsl(body.decode(errors="replace")))
