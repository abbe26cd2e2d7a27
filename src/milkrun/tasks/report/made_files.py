"""`files`: a report of files that a command or a Python function has made."""

import glob
import hashlib
import re
import shutil
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from msgspec.structs import replace

from milkrun.config.model.report import ROW_TAG, Report
from milkrun.config.model.wait import Files
from milkrun.config.templates.render import render_text
from milkrun.core.errors import MilkrunError
from milkrun.core.paths import stage_path
from milkrun.core.text import count, quoted, some
from milkrun.core.waiting import short_time
from milkrun.stages.base import changed_while_read
from milkrun.stages.folder import FolderStage
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.discover import FileSelection, Source, is_dated, with_small_ending
from milkrun.tasks.load.patterns import fits
from milkrun.tasks.report.covers import Covers
from milkrun.tasks.report.view import View
from milkrun.tasks.report.writers.base import EVERYBODY, BuiltSheet, Format, PlannedFile, Setting, SheetWriter
from milkrun.warehouses.base import LocalRows

# In seconds: how far a file's time may be from this machine's clock, in a folder and on a server.
_FOLDER_SLACK, _SERVER_SLACK = 0.05, 120
# How Python reads such a byte of a file's name.
_NO_UTF8 = re.compile("[\\ud800-\\udfff]")


class _Copy(NamedTuple):
    name: str
    path: Path
    sha256: str


class MadeFiles(Format):
    """They are copied first, so that what is stored is what was hashed."""

    def __init__(self, context: TaskContext, report: Report, setting: Setting) -> None:
        super().__init__(report, setting)
        assert report.files
        self._context, self._spec = replace(context, resources=context.resources.real), report.files
        pipeline = context.pipeline
        self._makers = pipeline.spec.programs & pipeline.graph.ancestors(context.name) if pipeline else set()
        self._copies: dict[str, list[_Copy]] = {}
        self.warnings: list[str] = []
        # In place of a query: by it a renamed report is told from another.
        self.origin = f"-- files on {self._spec.stage}: {self._spec.pattern}"

    def collect(self, covers: Covers, scratch: Path) -> None:
        context, spec, burst = self._context, self._spec, self._report.burst
        of_all = self._with_any_recipient() if burst else spec.pattern
        selection = FileSelection(context, Files(stage=spec.stage, pattern=of_all))
        sources = selection.sources()
        if garbled := [ascii(each.file.path) for each in sources if _NO_UTF8.search(each.file.path)]:
            raise MilkrunError(f"a file's name is not UTF-8, so no message can carry it; rename {some(garbled)}")
        self._refuse_leftovers(sources, is_dated(context, of_all))
        by_key = self._by_key(sources, covers) if burst else {EVERYBODY: sources}
        if self._report.if_empty != "skip" and (lacking := [key for key, own in by_key.items() if not own]):
            whose = f" for the {burst.by} {quoted(lacking)}" if burst else ""
            pattern = spec.pattern if burst else selection.text
            raise MilkrunError(
                f'no file in {context.stage(spec.stage).location()} matches "{pattern}"{whose}. '
                'Nothing was sent; make the file, or set "if_empty: skip"',
                details={"needs_files": bool(self._makers)},
            )
        owned = {source.file.path for own in by_key.values() for source in own}
        if burst and (strays := [each.file.path for each in sources if each.file.path not in owned]):
            fact = f"no recipient for {count(len(strays), 'file')}: {some(strays)}"
            if burst.unmatched == "fail":
                raise MilkrunError(
                    f'{fact}. Nothing was sent; add the recipients, or set "unmatched: ignore" in the burst'
                )
            self.warnings.append(f"left out: {fact}")
        for at, (key, own) in enumerate(by_key.items()):
            context.stop.check()
            self._copies[key] = [_copied(each, scratch / f"made-{at}-{number}") for number, each in enumerate(own)]
            names = [copy.name.casefold() for copy in self._copies[key]]
            if len(set(names)) < len(names):
                twins = [each.file.path for each, name in zip(own, names, strict=True) if names.count(name) > 1]
                raise MilkrunError(f"{some(twins)} would be sent under one name; rename one")

    def _with_any_recipient(self) -> str:
        """The pattern with a `*` for each value of a recipient. Those of a for_each row stay."""

        def kept(tag: re.Match[str]) -> str:
            try:
                self._context.render(tag[0])
            except MilkrunError:
                return "*"
            return tag[0]

        return ROW_TAG.sub(kept, self._spec.pattern)

    def _by_key(self, sources: list[Source], covers: Covers) -> dict[str, list[Source]]:
        by_path = {source.file.path: source for source in sources}
        paths, owners = sorted(by_path), dict[str, str]()
        by_key: dict[str, list[Source]] = {}
        for key, rows in covers.rows.items():
            patterns = {self._pattern_of(key, row) for row in rows}
            if len(patterns) > 1:
                raise MilkrunError(f'the recipients of "{key}" share files, but "pattern" differs between them')
            by_key[key] = [by_path[path] for path in _matching(paths, patterns.pop())]
            for source in by_key[key]:
                if (owner := owners.setdefault(source.file.path, key)) != key:
                    raise MilkrunError(
                        f'{source.file.path} would go to both "{owner}" and "{key}". Nothing was sent; '
                        'give each a folder of its own, and name it in "pattern"'
                    )
        return by_key

    def _pattern_of(self, key: str, row: dict[str, Any]) -> str:
        # A value stays text, also if it holds a * or a [.
        escaped = {name: glob.escape(it) if isinstance(it, str) else it for name, it in row.items()}
        template = self._spec.pattern
        pattern = render_text(template, self._context.scope_for(escaped))
        # They would get what lies one folder up, which may be everybody's.
        if _empty_steps(pattern) > _empty_steps(template):
            raise MilkrunError(
                f'a part of "pattern" comes out empty for "{key}" ("{pattern}"). Nothing was sent; fill in the value'
            )
        return stage_path(pattern)

    def _refuse_leftovers(self, sources: list[Source], has_date: bool) -> None:
        """A name that serves every run may still hold what another run made."""
        context, makers = self._context, self._makers
        if not makers or not (self._spec.fresh if self._spec.fresh is not None else not has_date):
            return
        runs, run_key = context.resources.state.runs, context.run.key
        records = [each for each in runs.tasks(run_key) if each.task in makers]
        records += (row for name in makers for row in runs.items(run_key, name))
        slack = _FOLDER_SLACK if isinstance(context.stage(self._spec.stage), FolderStage) else _SERVER_SLACK
        # Each by itself, since other runs may have worked between a first attempt and a retry.
        spans = [
            (each.started_at.timestamp() - slack, each.ended_at.timestamp() + slack)
            for each in records
            if each.started_at and each.ended_at
        ]
        for source in sources:
            if not any(start <= source.file.modified <= end for start, end in spans):
                written = short_time(datetime.fromtimestamp(source.file.modified, context.run.zone), context.run.zone)
                raise MilkrunError(
                    f"{source.location} was written at {written}, and not by {some(sorted(makers))} in this run, so it "
                    "may be another run's. Nothing was sent; make it again or remove it, put {{ run.date }} in its "
                    'name, or set "fresh: false"',
                    details={"needs_files": True},
                )

    def writer(self, name: str, view: View, rows: LocalRows) -> SheetWriter:
        raise AssertionError("a report of files has no sheets")

    def form_for(self, key: str) -> list[object]:
        return [[copy.name, copy.sha256] for copy in self._copies[key]]

    def files(self, sheets: Sequence[BuiltSheet], key: str) -> list[PlannedFile]:
        return [PlannedFile("", 1, None, partial(_itself, copy.path), name=copy.name) for copy in self._copies[key]]


def _itself(copy: Path, free_path: Path, password: str | None) -> Path:
    return copy


def _empty_steps(path: str) -> int:
    return sum(step in ("", ".") for step in re.split(r"[/\\]", path))


def _matching(paths: list[str], pattern: str) -> Iterator[str]:
    """`paths` are sorted, so only those that start like the pattern are tried."""
    start, parts = re.split(r"[*?[]|\.[^/]*$", pattern)[0], with_small_ending(pattern).split("/")
    candidates = takewhile(
        lambda path: path.startswith(start), map(paths.__getitem__, range(bisect_left(paths, start), len(paths)))
    )
    # Where a wildcard comes first that is all of them, and looking for a piece of text is far quicker than `fits`.
    piece = max(re.split(r"\[.*\]|[*?]+/?|\..*", pattern), key=len)
    return (path for path in candidates if piece in path and fits(with_small_ending(path).split("/"), parts))


def _copied(source: Source, path: Path) -> _Copy:
    with source.stage.open(source.file.path) as file, path.open("w+b") as copy:
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        digest = hashlib.file_digest(copy, "sha256").hexdigest()
    if not source.is_unchanged():
        raise changed_while_read(source.location)
    return _Copy(PurePosixPath(source.file.path).name, path, digest)
