"""Compares the matching files with the ledger, to find those that have to be read."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.parallel import in_parallel
from milkrun.stages.base import changed_while_read
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.decrypt import PlainTexts
from milkrun.tasks.load.discover import Source, stage_folders
from milkrun.tasks.load.ledger import LedgerEntry, skipped_copies
from milkrun.tasks.load.mailed_again import MailedAgain
from milkrun.tasks.load.newest_mails import without_outdated

_HASHED_AT_ONCE = 16 << 20


class Arrival(NamedTuple):
    """A file to load."""

    source: Source
    path: Path
    entry: LedgerEntry
    # Rows under the same `_file` are in the table.
    loaded_before: bool

    def confirm_unchanged(self) -> None:
        """After reading: the rows and the hash are of one and the same contents."""
        if self.source.stage.writes_in_place and not self.source.is_unchanged():
            raise changed_while_read(self.entry.file)


class LoadPlan:
    """Which files are to be loaded, and which are in the table already."""

    def __init__(
        self, context: TaskContext, spec: Load, entries: Sequence[LedgerEntry], not_reloaded: Collection[str] = ()
    ) -> None:
        self._not_reloaded = not_reloaded
        self._context = context
        self._spec = spec
        self._part = json.dumps(spec.part, ensure_ascii=False) if spec.part else ""
        # A place has several entries once a second file has been loaded from it. The latest is last.
        self._by_location: dict[str, list[LedgerEntry]] = defaultdict(list)
        for entry in entries:
            self._by_location[entry.location].append(entry)
        self._by_name = {entry.file: entry for entry in entries}
        self._names = set(self._by_name)
        self._copies = skipped_copies(entries)
        self._mailed_again = MailedAgain(spec, entries, reloads=context.options.reload)
        self.arrivals: list[Arrival] = []
        # The files whose very contents are loaded already, with their entries as they should now be.
        self.present: list[tuple[Source, LedgerEntry]] = []
        self.warnings: list[str] = []

    def make(self, sources: Sequence[Source], scratch: Path) -> None:
        unknown = []
        earlier_files = [] if self._context.options.reload else list(self._by_name.values())
        current = self._mailed_again.without_superseded(sources, scratch)
        for source in without_outdated(self._spec, current, earlier_files):
            known = self._latest(source)
            looks_loaded = known and (known.version, known.part) == (source.file.version, self._part)
            # A version can miss a change, so nothing is ever purged on its word alone.
            if known and looks_loaded and not (self._loads_again(known) or self._spec.purge):
                self.present.append((source, known))
            else:
                unknown.append(source)

        def fetched(source: Source) -> tuple[Source, Path, str]:
            self._context.stop.check()
            path = source.stage.fetch(source.file.path, scratch)
            path = texts.add(source, path) if texts else path
            return source, path, digest_of(source, path)

        texts = PlainTexts(self._context, self._spec, scratch) if self._spec.decrypt else None
        with texts or nullcontext(), ThreadPoolExecutor(1) as pool:
            # Hashing leaves a core idle, and importing Arrow takes about as long.
            if any(source.file.size > _HASHED_AT_ONCE for source in unknown):
                pool.submit(import_module, "milkrun.tasks.load.write")
            for number, found in enumerate(in_parallel(fetched, unknown, sources[0].stage.parallel_transfers), 1):
                self._context.progress(f"fetching file {number:,} of {len(unknown):,}")
                self._classify(*found)

    def _latest(self, source: Source) -> LedgerEntry | None:
        return self._by_location[source.location][-1] if source.location in self._by_location else None

    def _loads_again(self, known: LedgerEntry) -> bool:
        # What an interrupted purge has left is only a part of the files that make up the table.
        left_over = self._spec.purge and known.purge == "due"
        is_asked = self._context.options.reload and known.file not in self._not_reloaded
        return is_asked or (self._spec.takes_every_match and not left_over)

    def _classify(self, source: Source, path: Path, digest: str) -> None:
        spec = self._spec
        known = self._latest(source) or self._mailed_again.earlier(source, digest) or self._moved(source, digest)
        # In a merge an older file that comes again is news, since the later load wins.
        history = self._by_location.get(source.location, []) if spec.mode == "append" else []
        same = next((entry for entry in (known, *history) if entry and entry.sha256 == digest), None)
        seen = LedgerEntry(source.name, source.location, source.file.version, digest, source.file.size, part=self._part)
        earlier = same or (known if known and known.purge != "done" else None)
        if earlier and earlier.part != seen.part and not (spec.native or self._loads_again(earlier)):
            from milkrun.tasks.load.parts import require_same_part

            require_same_part(self._context, spec, earlier, seen, path)
        if same and not self._loads_again(same):
            self.present.append((source, same._replace(location=seen.location, version=seen.version, part=seen.part)))
            if same.purge == "done":
                self.warnings.append(f"{source.name} has come again with the same contents, and was not loaded twice")
            return
        if (copy := same or known) and copy.file in self._copies and (same or copy.purge != "done"):
            # It gave no rows, so there are none to replace.
            self.arrivals.append(Arrival(source, path, seen._replace(file=copy.file), loaded_before=False))
            return
        if known and not same and known.purge != "done" and spec.mode == "append" and not self._context.options.reload:
            if spec.on_change == "skip":
                self.warnings.append(
                    f"{source.name} has changed since it was loaded; its new contents were passed over"
                )
                return
            if spec.on_change in (None, "fail"):
                # With `purge`, a correction cannot be told from a new file, so `replace` is refused.
                corrections = (
                    [] if spec.purge else [Advice("if changes are always corrections", {"on_change": "replace"})]
                )
                further = "if it holds only further rows and cannot have a name of its own"
                raise refusal(
                    f"{source.name} has changed since it was loaded into {self._context.render(spec.table)}. "
                    "If it is a correction, run with --reload to replace its rows",
                    [*corrections, Advice(further, {"on_change": "append"})],
                    needs_reload=True,
                )
        appends = spec.on_change == "append" and not self._context.options.reload
        is_another_file = known and (known.purge == "done" or appends) and not spec.takes_every_match
        replaced = same or (None if is_another_file else known)
        name = replaced.file if replaced else self._free_name(source, from_the_same_place=known is not None)
        self.arrivals.append(Arrival(source, path, seen._replace(file=name), replaced is not None))

    def _moved(self, source: Source, digest: str) -> LedgerEntry | None:
        """Moving a stage must not load its files a second time."""
        namesake = self._by_name.get(source.name)
        if not namesake or namesake.purge == "done":
            return None
        if "://" in namesake.location or namesake.location.startswith("@"):
            return None
        root = self._context.resources.environment.root
        if namesake.sha256 == digest:
            return None if (root / namesake.location).exists() else namesake
        # With other contents it may be another stage's file, unless the whole folder has gone and no stage names it.
        folder = namesake.location.removesuffix(source.name)
        return None if (root / folder).exists() or folder in stage_folders(self._context) else namesake

    def _free_name(self, source: Source, *, from_the_same_place: bool) -> str:
        """`_file` must tell two files of one name apart, or reloading one would delete the other's rows."""
        name = stem = source.location if source.name in self._names and not from_the_same_place else source.name
        number = 1
        while name in self._names:
            name = f"{stem} ({(number := number + 1)})"
        self._names.add(name)
        return name


class NativeLoadPlan(LoadPlan):
    """Nothing is fetched, so the stage's checksum of a file, or else its version, stands in for the hash."""

    def make(self, sources: Sequence[Source], scratch: Path) -> None:
        # A file may have been noted under another hash. On Snowflake its version starts with its checksum.
        digests = {entry.version.rpartition("-")[0]: entry.sha256 for entry in self._by_name.values()}
        unchanged = {}
        for source in sources:
            if (known := self._latest(source)) and known.version == source.file.version:
                unchanged[source.location] = digests[source.file.checksum] = known.sha256
        for source in sources:
            checksum, version = source.file.checksum, source.file.version
            digest = digests.get(checksum, f"checksum {checksum}") if checksum else f"version {version}"
            self._classify(source, scratch, unchanged.get(source.location, digest))


def digest_of(source: Source, path: Path) -> str:
    try:
        with path.open("rb") as file:
            # In large steps, since each waits for Python's lock while another thread has it.
            digest = hashlib.sha256()
            while data := file.read(_HASHED_AT_ONCE):
                digest.update(data)
            return digest.hexdigest()
    except OSError as error:
        raise MilkrunError(f"cannot read {source.location}: {error.strerror}") from error
