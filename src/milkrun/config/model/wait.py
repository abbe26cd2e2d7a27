"""Which files are meant, and the keys of the wait task."""

import re
from typing import Literal

from msgspec.structs import replace

from milkrun.config.model.base import (
    Model,
    PathTemplate,
    Positive,
    Problems,
    Query,
    StageName,
    Template,
    default,
    exactly_one,
)
from milkrun.config.model.file_endings import (
    companion_of,
)
from milkrun.core.units import Duration


class Files(Model, kw_only=True):
    """Which files of a stage are meant."""

    stage: StageName | None = None
    """The stage that the files arrive in."""
    pattern: PathTemplate | None = None
    """A glob inside the stage: `*` stays inside one folder, and `**` crosses folders."""
    regex: Template | None = None
    """In place of `pattern`: a regular expression for the whole path inside the stage."""
    ignore_case: bool = False
    """Whether the pattern or regex matches in any letter case. A pattern's ending always does."""
    if_missing: Literal["fail", "skip", "continue"] = "fail"
    """When nothing matches: `fail`, `skip` the task and what follows it, or (a load only) `continue`."""
    settle: Duration = default(Duration(5))
    """A file in a folder or on SFTP is read once it has not changed for this long."""

    def problems(self) -> Problems:
        if self.stage is None and (self.pattern is not None or self.regex is not None):
            yield "", 'the key "stage" is missing; name the stage that the files arrive in'
        if self.regex and "{{" not in self.regex and "{%" not in self.regex:
            try:
                re.compile(self.regex)
            except re.error as error:
                yield "regex", f"this is not a regular expression: {error}"


class Wait(Files, kw_only=True):
    """Polls until files are there, or a query is true."""

    pattern: list[PathTemplate] | None = None  # type: ignore[assignment]
    """A glob inside the stage, or several that must all match. `*` stays inside one folder; `**` crosses folders."""
    sql: Query | None = None
    """In place of files: a query that gives true once the wait is over."""
    count: Positive = 1
    """How many files each pattern must match."""
    fresh: bool | None = None
    """Whether only files that no other run has used count. Default: yes, unless the pattern holds the run's date."""
    ready: str | None = None
    """A marker that must exist before a file counts, such as `{name}.done` or `{stem}.ok`."""
    interval: Duration | None = None
    """The pause between looks. Default: it grows from a quarter of a second to 30 seconds."""

    def file_sets(self) -> list[Files]:
        """One for each pattern."""
        shared = {key: getattr(self, key) for key in Files.__struct_fields__}
        return [replace(Files(**shared), pattern=each) for each in self.pattern] if self.pattern else [Files(**shared)]

    def problems(self) -> Problems:
        yield from exactly_one(self, "pattern", "regex", "sql")
        yield from super().problems()
        if self.if_missing == "continue":
            yield "if_missing", '"continue" is for a load; a wait can "fail" or "skip"'
        if self.pattern == []:
            yield "pattern", "the list is empty; give at least one pattern"
        if self.interval is not None and self.interval <= 0:
            yield "interval", "the pause between looks must be more than 0; write it like 30s or 5m"
        if self.ready and companion_of("x.y", self.ready) == "x.y":
            yield "ready", f'"{self.ready}" is the file itself; write it like "{{name}}.done"'
        for key, usual in {"stage": None, "count": 1, "fresh": None, "ready": None}.items():
            if self.sql is not None and getattr(self, key) != usual:
                yield key, f'"{key}" has no effect beside "sql"; remove it'
