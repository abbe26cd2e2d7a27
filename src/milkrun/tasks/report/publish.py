"""Puts built files on their stage. A version that a message carries is never overwritten: the next stands beside it."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from milkrun.config.model.report import Report
from milkrun.config.model.sheets import Chart, PrintSetup
from milkrun.config.templates.render import render_path
from milkrun.core.errors import MilkrunError
from milkrun.core.parallel import CORES, in_parallel
from milkrun.core.paths import encode_key, stage_path
from milkrun.core.redaction import redact
from milkrun.core.text import to_json
from milkrun.delivery.message import sha256_of
from milkrun.delivery.render.chart_data import first_points
from milkrun.state.excerpts import CHART_POINTS, Excerpt
from milkrun.state.reports import Build, PathClaim, ReportFile, StoredReport, Version, split_group
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.writers.base import BuiltSheet, Format, PlannedFile

_NOT_IN_FILE_NAMES = re.compile(r'[/\\:*?"<>|\x00-\x1f]')


class FilePaths:
    def __init__(self, context: TaskContext, report: Report) -> None:
        run = context.run
        self._report = report
        name = context.render(report.name).strip() if report.name else context.name
        if not name.strip(".") or ".." in re.split(r"[/\\]", name):
            raise MilkrunError(f'the report\'s name comes out as "{name}", which is no file name; fix "name"')
        self.name = re.sub(rf"\.({'|'.join(report.format)})$", "", name, flags=re.IGNORECASE)
        folders = [stage_path(render_path(report.path, context.scope) if report.path else run.pipeline)]
        folders.append(f"yyyy={run.date.year:04}/mm={run.date.month:02}/dd={run.date.day:02}")
        if not run.only_run_of_its_date:
            folders.append(f"run={run.id}")
        self._folder = "/".join(filter(None, folders))

    @property
    def burst_prefix(self) -> str:
        """What all the paths of a burst start with."""
        assert self._report.burst
        return f"{self._folder}/{_safe(self._report.burst.by)}="

    def path(self, burst_key: str, version: int, sheet: str, part: int | None, ending: str = "") -> str:
        return self._in_folder(burst_key, [self.name, sheet], version, part, f".{ending or self._report.format[0]}")

    def path_of(self, burst_key: str, version: int, file: PlannedFile, *, is_split: bool) -> str:
        if not file.name:
            return self.path(burst_key, version, file.sheet, file.part if is_split else None, file.ending)
        stem, dot, ending = file.name.rpartition(".") if "." in file.name[1:] else (file.name, "", "")
        return self._in_folder(burst_key, [stem], version, None, dot + ending, self.name)

    def _in_folder(
        self, burst_key: str, words: list[str], version: int, part: int | None, ending: str, subfolder: str = ""
    ) -> str:
        burst, (key, group) = self._report.burst, split_group(burst_key)
        folders = [self._folder, f"{_safe(burst.by)}={encode_key(key)}" if burst else "", _safe(subfolder)]
        folders.append(f"group={group}" if group > 1 else "")
        words = [*words, f"v{version}" if version > 1 else "", f"{part:03}" if part else ""]
        return "/".join([*filter(None, folders), _safe("_".join(filter(None, words)) + ending)])


def _safe(name: str) -> str:
    return _NOT_IN_FILE_NAMES.sub("_", name)


class Published(NamedTuple):
    # By burst key.
    current: dict[str, Version]
    # Those of them that are new.
    made: list[Version]
    # Earlier versions that no message ever carried, as of a report with no `send`.
    replaced: list[Version]


class Publisher:
    def __init__(
        self,
        context: TaskContext,
        report: Report,
        layout: FilePaths,
        form: Format,
        sheets: list[BuiltSheet],
        scratch: Path,
    ) -> None:
        self._context = context
        self._report = report
        self._layout = layout
        self._format = form
        self._sheets = sheets
        self._scratch = scratch
        self._stage = context.stage(report.stage)
        self._state = context.resources.state

    def has_rows(self, burst_key: str) -> bool:
        return bool(self._format.files([], burst_key) if self._report.files else self._rows(burst_key))

    def _rows(self, burst_key: str) -> int | None:
        if self._report.files:
            return None
        return sum(sheet.cut_for(burst_key).rows for sheet in self._sheets if not sheet.spec.shared)

    def digest(self, burst_key: str, password: str | None) -> str:
        """It covers the form as well as the rows: a report in another form is another report."""
        report = self._report
        place = [report.stage, self._layout.path(burst_key, 1, "", None)]
        described = ["+".join(report.format), report.split_rows, *self._format.form()]
        for sheet in self._sheets:
            cut, spec = sheet.cut_for(burst_key), sheet.spec
            described += [sheet.name, cut.rows, cut.row_hashes]
            # DuckDB hashes 150.00 like 15000.
            described += ([column.name, column.type.kind, column.type.scale] for column in sheet.columns)
            described += [spec.formats, spec.inline, *(map(_described, spec.charts) if spec.charts else [None])]
            # What is not set adds nothing, so that stored digests keep their values.
            colors = [[rule.fill, sorted(rule.columns)] for rule in sheet.view.rules]
            described += filter(None, [spec.labels, colors, sheet.totals_for(burst_key), sheet.kpis_for(burst_key)])
        cover = self._format.setting.cover(burst_key)
        print_setup = report.print if report.print != PrintSetup() else None
        described += filter(None, [cover.title, cover.values, print_setup, self._format.form_for(burst_key)])
        # The rows' hashes are stored nowhere, so the digest does not give the password away.
        return ".".join(hashlib.sha256(to_json(part).encode()).hexdigest() for part in ([*described, password], place))

    def publish(
        self, stored: StoredReport, build: Build, passwords: Mapping[str, str | None], doubts: Mapping[str, str]
    ) -> Published:
        """For each burst key in `passwords`. The caller records the result, and then calls `remove_stale`."""
        received = self._state.deliveries.received(stored.key)
        delivered = {(who.burst_key, number) for who, numbers in received.items() for number in numbers}
        awaited = {(each.burst_key, each.version) for each in self._state.deliveries.of_report(stored.key)}
        is_kept = delivered | awaited | stored.messages.keys()
        kept: dict[str, list[Version]] = {}
        for version in stored.versions.values():
            if version.key in is_kept:
                kept.setdefault(version.burst_key, []).append(version)
        current, made = {}, []
        for burst_key, password in passwords.items():
            digest, earlier = self.digest(burst_key, password), kept.get(burst_key, [])
            sent = [version for version in earlier if version.key in delivered]
            if not (found := self._unchanged(stored, build, digest, earlier, sent)):
                number = max((version.number for version in earlier), default=0) + 1
                found = Version(burst_key, number, digest, self._rows(burst_key), [], build=build.number)
                found.excerpts = tuple(_excerpt(sheet, burst_key) for sheet in self._sheets if sheet.spec.inline)
                self._place(found, earlier, sent, doubts.get(burst_key, ""))
                made.append(found)
            current[burst_key] = found
        self._claim(stored, made)
        self._write(stored, made, passwords)
        return Published(current, made, [each for each in stored.versions.values() if each.key not in is_kept])

    def _unchanged(
        self, stored: StoredReport, build: Build, digest: str, earlier: list[Version], sent: list[Version]
    ) -> Version | None:
        """An earlier version that still serves. One from before the last that was sent cannot correct that."""
        for version in reversed(earlier):
            if sent and version.number < sent[-1].number:
                break
            # The digest leaves out the order of rows, which a new query may be meant to change.
            same_queries = stored.builds[version.build].queries in ({}, build.queries)
            if version.digest == digest and (same_queries or version in sent) and self._is_on_stage(version):
                return version
        return None

    def _is_on_stage(self, version: Version) -> bool:
        stage = self._stage
        return all((own := stage.stat(file.path)) and stage.is_same_size(own.size, file.size) for file in version.files)

    def _is_unclaimed(self, path: str) -> bool:
        """Whether a file is there that no record claims. A report that nobody is sent may replace it."""
        if not self._report.send:
            return False
        is_there = path.casefold() in self._burst_files if self._report.burst else self._stage.stat(path)
        return bool(is_there) and not self._state.reports.is_claimed(self._stage.location(path))

    @cached_property
    def _burst_files(self) -> set[str]:
        """One listing is far cheaper than a request for each recipient."""
        return {file.path.casefold() for file in self._stage.files(self._layout.burst_prefix)}

    def _place(self, version: Version, earlier: list[Version], sent: list[Version], doubt: str) -> None:
        """Gives a new version paths at which it overwrites nothing."""
        taken = {file.path.casefold() for each in earlier for file in each.files}
        corrects = any(each.contents != version.contents for each in sent)
        first_choice = files = self._files(version.burst_key, version.number if corrects else 1)
        while True:
            if found := [file.path for file in files if self._is_unclaimed(file.path)]:
                doubt = doubt or f"{self._stage.location(found[0])} is there already, and the state has no record of it"
            elif taken.isdisjoint(file.path.casefold() for file in files):
                break
            if files is not first_choice or corrects or version.number == 1:
                version.number += 1
            files = self._files(version.burst_key, version.number)
        known_doubt = earlier[-1].doubt if earlier else ""
        if doubt and not known_doubt and self._context.options.send:
            raise _may_have_been_sent(doubt)
        for file, wanted in zip(files, first_choice, strict=True):
            file.sent_as = "" if file.name == wanted.name else wanted.name
        version.files = files
        version.doubt = known_doubt or (doubt and redact(f"they may have it already, since {doubt}"))

    def _files(self, burst_key: str, label: int) -> list[ReportFile]:
        """Not yet written. `label` is the number in their names."""
        planned = self._format.files(self._sheets, burst_key)
        is_split = bool(self._report.split_rows) or any(file.part > 1 for file in planned)
        paths = (self._layout.path_of(burst_key, label, file, is_split=is_split) for file in planned)
        return [ReportFile(self._report.stage, path, file.rows, 0) for path, file in zip(paths, planned, strict=True)]

    def _claim(self, stored: StoredReport, made: list[Version]) -> None:
        """Before a file is written, so that a killed process leaves none that seems to be a stranger's."""
        claims = [PathClaim(*version.key, file.stage, file.path) for version in made for file in version.files]
        for path, times in Counter(claim.path.casefold() for claim in claims).items():
            if times > 1:
                raise MilkrunError(f"two sheets would write the same path, {path}; rename one")
        self._state.reports.claim_paths(stored.key, ((self._stage.location(claim.path), claim) for claim in claims))

    def _write(self, stored: StoredReport, made: list[Version], passwords: Mapping[str, str | None]) -> None:
        uploads = [
            (file, planned, passwords[version.burst_key])
            for version in made
            for file, planned in zip(version.files, self._format.files(self._sheets, version.burst_key), strict=True)
        ]

        def put(at: int) -> int:
            file, planned, password = uploads[at]
            self._context.stop.check()
            local = planned.make(self._scratch / f"file-{at}", password)
            file.size, file.sha256 = local.stat().st_size, sha256_of(local) if self._report.send else ""
            self._stage.put(local, file.path)
            local.unlink(missing_ok=True)
            return at

        # More threads than cores, since each file also waits for the disk.
        threads = min(max(2 * CORES, self._stage.parallel_transfers), len(uploads) or 1)
        for at in in_parallel(put, range(len(uploads)), threads):
            self._context.progress(f"storing file {at + 1:,} of {len(uploads):,}")

    def remove_stale(self, stored: StoredReport) -> None:
        """The files that belong to no version: those of a replaced one, or of a build that was cut off."""
        wanted = {(file.stage, file.path) for version in stored.versions.values() for file in version.files}
        records = self._state.reports
        stale = [claim for claim in records.claimed_paths(stored.key) if (claim.stage, claim.path) not in wanted]
        for claim in stale:
            if claim.stage in self._context.resources.environment.stages:
                self._context.resources.stage(claim.stage).delete(claim.path)
        records.release_paths(stored.key, stale)


def _may_have_been_sent(doubt: str) -> MilkrunError:
    return MilkrunError(
        f"this report may have been sent before: {doubt}. Nothing was written or sent.\n"
        'If the state was lost, restore it. If another project or environment writes here, change the "stage".\n'
        "To go on, run it with --no-send, which builds new files beside any old ones. Nobody gets them until you "
        "ask: `milkrun send` with `--to ADDRESS` or `--all`.",
        details={"needs_review": True},
    )


def _described(chart: Chart) -> list[object]:
    further = [chart.y2, chart.series, chart.stacked]
    return [chart.type, chart.x, chart.y, chart.title, *(further if any(further) else ())]


def _excerpt(sheet: BuiltSheet, burst_key: str) -> Excerpt:
    cut, view = sheet.cut_for(burst_key), sheet.view
    return Excerpt(
        sheet.name,
        view.headings,
        [column.type.kind for column in view.columns],
        cut.first_rows,
        cut.rows,
        {heading: code for heading, code in zip(view.headings, view.formats, strict=True) if code},
        charts=[first_points(chart, CHART_POINTS) for chart in sheet.charts_for(burst_key)],
        kpis=sheet.kpis_for(burst_key),
        totals=sheet.totals_for(burst_key),
        fills=cut.first_fills,
    )
