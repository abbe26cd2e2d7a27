"""The keys of the load task."""

from collections.abc import Mapping
from itertools import combinations
from typing import Literal

from msgspec import field

from milkrun.config.model.base import (
    Count,
    FunctionName,
    Positive,
    Problems,
    Query,
    TableWritten,
    Template,
    WarehouseName,
    exactly_one,
)
from milkrun.config.model.column_types import declared_type
from milkrun.config.model.file_endings import FORMATS_OF_KEYS, companion_of, format_of_pattern
from milkrun.config.model.openpgp import Decrypt
from milkrun.config.model.quality import Check, Rule
from milkrun.config.model.wait import Files
from milkrun.core.control_text import ControlText
from milkrun.core.dateformats import EXCEL, date_pattern, read_differently
from milkrun.core.units import Lookback, Margin

PARTITION_KINDS = ("date", "timestamp", "timestamptz")
# https://cloud.google.com/bigquery/docs/clustered-tables#cluster_column_types
UNCLUSTERED_KINDS = ("float", "time", "binary", "nested")
_MOST_CLUSTERED = 4

_FOR_EVERY_SOURCE = (
    "query", "source", "python", "table", "mode", "key", "period_column", "ignore_changes", "delete_missing",
    "delete_limit", "cursor", "lookback", "rules", "columns", "new_columns", "order_by", "allow_empty", "partition_by",
    "partition_every", "cluster_by",
)  # fmt: skip
_MODES_OF_KEYS = {
    **dict.fromkeys(("key", "order_by", "delete_missing"), ("merge", "history")),
    "period_column": ("period",),
    "ignore_changes": ("history",),
    "cursor": ("append", "merge", "history"),
}


class Load(Files, kw_only=True):
    """Fills a table from files, a query or a Python function."""

    query: Query | None = None
    """In place of files: a query, or a `.sql` file, that gives the rows."""
    source: WarehouseName | None = field(default=None, name="from")
    """The warehouse or database that `query` runs on. Default: the task's own."""
    python: FunctionName | None = None
    """In place of files: a function in the project that gives the rows, as `module:function`."""
    table: TableWritten
    """The table to fill. It and its schema are created when missing."""
    mode: Literal["append", "replace", "merge", "period", "history"] | None = None
    """`append` adds rows once, `replace` takes the place of all rows, `merge` updates rows by `key`, `period` takes
    the place of the run's period, and `history` keeps each version of a `key`. Default: `append`, except beside a
    `cursor`."""
    key: list[Template] = []
    """The columns that identify a row, in the modes `merge` and `history`."""
    period_column: Template | None = None
    """In the mode `period`: the date or timestamp column that says which period a row is in."""
    ignore_changes: list[str] = []
    """In the mode `history`: columns whose changes start no new version, such as the time of an export."""
    delete_missing: bool = False
    """In a `merge` or `history`: whether the source has all rows each time, so that a key that it lacks has gone."""
    delete_limit: Margin | None = None
    """The most keys that `delete_missing` takes away at once: a count, or a share of them. Default: `50%`."""
    cursor: Template | None = None
    """For a query or function: a column that rises when a row is added or changed. Only newer rows are then read."""
    lookback: Lookback | None = None
    """How far behind the cursor to start, for rows that commit late: a duration, or a count for a cursor that is a
    number. Default: `15m` or `1000` for a query, and nothing for a function."""
    rules: list[Rule] = []
    """Rules for the table as it would be after the load. If one fails, nothing is published."""
    columns: dict[str, str] = {}
    """Declared types by column name, such as `{zip: text}`. The others are inferred."""
    on_error: Literal["abort", "skip_file", "continue"] = "abort"
    """What a bad row does: `abort` the load, leave its file out, or go to `milkrun.rejects` with `continue`."""
    new_columns: Literal["add", "fail", "ignore"] | None = None
    """What becomes of a column that the table does not have. Default: `add` for files, else `fail`."""
    on_change: Literal["fail", "replace", "append", "skip"] | None = None
    """In the mode `append`: what a loaded file with new contents does. Default: `fail`."""
    duplicates: Literal["fail", "skip", "load"] | None = None
    """What a file with rows does whose contents were loaded under another name. Not beside a `key`. Default: `fail`."""
    order_by: str | None = None
    """Which row wins a merge: that of the last file by `name` or by `modified` time, or that with the highest value
    in a column. Default: the newer file, if names and times leave no doubt."""
    allow_empty: bool = False
    """Whether a source with no rows may empty the table, or its period."""
    ready: str | None = None
    """A marker that must exist before a file is read, such as `{name}.done` or `{stem}.ok`."""
    purge: bool = False
    """Whether to delete each file from its stage once it is committed."""
    decrypt: Decrypt | None = None
    """Opens files that are encrypted with OpenPGP."""
    native: bool = False
    """Whether Snowflake or BigQuery reads the CSV files itself, so that none passes through this machine."""
    partition_by: str | None = None
    """BigQuery: the date or timestamp column that a new table is partitioned by. Other warehouses only check it."""
    partition_every: Literal["hour", "day", "month", "year"] | None = None
    """How much time a partition holds. Default: `day`."""
    cluster_by: list[str] = []
    """BigQuery: up to four columns that a new table is clustered by. Other warehouses only check them."""

    # What a file leaves ambiguous.
    format: Literal["csv", "fixed", "json", "parquet", "xlsx", "xls", "xlsb", "ods"] | None = None
    """The files' format. Default: by each file's ending."""
    member: str | None = None
    """Zip: a glob that picks one file of the archive."""
    sheet: str | None = None
    """Workbooks: the sheet's name. Default: the only one with data, or the only one that fits the table."""
    records: str | None = None
    """JSON: the key that holds the rows, such as `result.items`; `.` takes the object as one row."""
    encoding: str | None = None
    """Text files: a Python codec, such as `cp1252`. Default: UTF-8. A byte-order mark overrides it."""
    delimiter: str | None = None
    """CSV: one ASCII character, or `tab`. Default: the comma, semicolon, tab or pipe that the file shows."""
    quotes: bool = True
    """CSV: `false` if fields are never quoted, so that a quote is text."""
    header: bool = True
    """CSV and workbooks: `false` if the first row is data. Columns then match by position."""
    column_order: list[str] = []
    """With `header: false`: the names of the file's columns. Default: the table's, else those of `columns`."""
    skip_rows: Count | None = None
    """CSV and workbooks: how many lines stand above the header. Default: titles are found."""
    header_rows: Positive | None = None
    """How many lines the header takes. They are joined into names."""
    short_rows: Literal["reject", "pad"] | None = None
    """Text: whether a row that lacks its last fields is a bad row, or has NULLs there. Default: a bad row."""
    widths: dict[str, Positive] = {}
    """With `format: fixed`: each column's name and width in characters, such as `{code: 4, city: 20}`."""
    skip_footer: Count = 0
    """How many lines to leave out at the end, unchecked."""
    totals: Literal["drop", "reject", "keep"] | None = None
    """What becomes of a row that looks like a total: it is left out, is a bad row, or is data. Default: it is left
    out if two signs prove it, and stops the load if there is only one."""
    trailer: str | None = None
    """The last line of each file, with its control totals, such as `TRAILER,{rows},{amount}`."""
    control_file: str | None = None
    """A file beside each file that holds its control totals, such as `{stem}.ctl`."""
    control_text: str | None = None
    """What that file holds, written like `trailer`. Default: `{rows}`."""
    trim: bool = False
    """Whether to drop the spaces around text, as is always done around numbers and dates."""
    null_values: list[str] = []
    """Texts that mean NULL, as an empty field does."""
    decimal: Literal[".", ","] | dict[str, Literal[".", ","]] | None = None
    """The decimal mark, or those of some columns, such as `{lat: "."}`. Default: what clear values show."""
    percent: Literal["fraction", "number"] | None = None
    """Reads `12%` as 0.12, or as 12. Default: it is no number."""
    date_format: list[str] = []
    """How dates are written, such as `%d/%m/%Y`, or `excel` for day counts like 45407. Default:
    what the file's clear values show."""

    def __post_init__(self) -> None:
        if self.delimiter in ("\\t", "tab"):
            self.delimiter = "\t"
        if self.reads_files or self.cursor is None:
            self.mode = self.mode or "append"
        if self.reads_files:
            self.new_columns = self.new_columns or "add"

    @property
    def reads_files(self) -> bool:
        return self.query is None and self.python is None

    @property
    def has_key(self) -> bool:
        return self.mode in ("merge", "history")

    @property
    def takes_every_match(self) -> bool:
        """Whether all matching files are read each time, and not only the new ones."""
        return self.mode in ("replace", "period")

    @property
    def takes_snapshots(self) -> bool:
        """Whether its rows tell how things stood at one time."""
        return self.mode == "history" or self.delete_missing

    @property
    def removes_others(self) -> bool:
        """Whether it takes away rows that its own source does not have."""
        return self.takes_every_match or self.delete_missing

    @property
    def all_at_once(self) -> str:
        """Advice in place of several loads that would take away each other's rows."""
        return "match all files in one pattern" if self.reads_files else "give all rows in one query or function"

    @property
    def part(self) -> dict[str, str]:
        """The keys that pick one part of a file."""
        keys = {"member": self.member, "sheet": self.sheet, "records": self.records}
        return {key: value for key, value in keys.items() if value is not None}

    @property
    def copies_by_name(self) -> bool:
        """Whether a warehouse that reads the file picks values by name, and leaves out those it has no column for."""
        return self.format in ("json", "parquet") or (self.header and self.new_columns == "ignore")

    def decimal_of(self, column: str) -> str | None:
        if not isinstance(self.decimal, dict):
            return self.decimal
        return next((mark for name, mark in self.decimal.items() if name.lower() == column.lower()), None)

    def problems(self) -> Problems:
        yield from exactly_one(self, "pattern", "regex", "query", "python")
        yield from self._source_problems()
        if self.reads_files:
            yield from super().problems()
        yield from self.problems_apart_from_files()

    def _source_problems(self) -> Problems:
        if self.source is not None and self.query is None:
            yield "from", '"from" names the warehouse that a "query" runs on; add the query, or remove it'
        if self.reads_files:
            if self.cursor:
                yield "cursor", '"cursor" is for a query or a function; each file loads once without it'
            return
        plain = Load(table="")
        for key in self.__struct_fields__:
            if key not in _FOR_EVERY_SOURCE and getattr(self, key) != getattr(plain, key):
                yield key, f'"{key}" is only for files; remove it'

    def _mode_problems(self) -> Problems:
        if (mode := self.mode) is None:
            yield "cursor", 'add "mode: merge" and a "key" if the rows can change, or "mode: append" if they never do'
            return
        if self.has_key and not self.key:
            yield "mode", f'a {mode} needs a "key": the column or columns that identify a row'
        if mode == "period" and not self.period_column:
            yield "mode", 'the mode period needs "period_column": the column that holds the date or time of a row'
        for key, modes in _MODES_OF_KEYS.items():
            if getattr(self, key) and mode not in modes:
                wanted = " or ".join(modes)
                yield key, f'"{key}" has no effect unless the mode is {wanted}; set the mode, or remove the key'
        if self.on_change and mode != "append":
            yield "on_change", f'"on_change" is for the mode append; a {mode} takes a changed file anyway'
        if self.duplicates and self.has_key:
            yield "duplicates", f'"duplicates" has no effect in a {mode}, where a copy doubles no row; remove the key'
        if self.allow_empty and not self.removes_others:
            yield "allow_empty", '"allow_empty" has no effect unless the mode is replace or period, or rows are deleted'
        for key, needed in {"delete_limit": "delete_missing", "lookback": "cursor"}.items():
            if getattr(self, key) is not None and not getattr(self, needed):
                yield key, f'"{key}" has no effect without "{needed}"; add that, or remove it'
        if self.delete_missing and self.cursor:
            yield "delete_missing", 'a "cursor" reads only some rows, and the others would count as gone; keep one'
        if self.delete_missing and self.on_error != "abort":
            yield "on_error", 'a row that is left out would count as gone; remove "on_error" or "delete_missing"'
        if self.reads_files and self.takes_snapshots and self.order_by in ("name", "modified"):
            yield (
                "order_by",
                'snapshots are ordered by the dates in their names; "order_by" takes a column here',
            )
        for name in {*map(str.lower, self.ignore_changes)} & {*map(str.lower, self.key)}:
            yield "ignore_changes", f'"{name}" is part of the key; remove it here'
        if self.rules:
            yield from Check(rules=self.rules, table=self.table).problems()
        if any(rule.into for rule in self.rules):
            yield (
                "rules",
                'a failed load writes nothing, so its rules take no "into"; load a staging table and check that',
            )

    def keys_without_effect(self, kind: str | None, *, is_zip: bool | None) -> Problems:
        """On a file of this format. None stands for what is not known yet."""
        if self.member is not None and is_zip is False:
            yield "member", '"member" is only for zip archives; remove it'
        plain = Load(table="")
        for key, kinds in FORMATS_OF_KEYS.items():
            if kind and kind not in kinds and getattr(self, key) != getattr(plain, key):
                yield key, f'"{key}" is only for {" and ".join(kinds)} files, not for {kind}; remove it'

    def problems_apart_from_files(self) -> Problems:
        kind, is_zip = format_of_pattern(self.pattern or "")
        yield from self.keys_without_effect(self.format or kind, is_zip=is_zip)
        yield from self._mode_problems()
        if self.format == "fixed" and not self.widths:
            yield "format", 'fixed-width text needs "widths", such as {code: 4, city: 20}'
        if self.widths and self.format != "fixed":
            yield "widths", '"widths" is for fixed-width text; add "format: fixed"'
        if self.header_rows and not self.header:
            yield "header_rows", 'with "header: false" there is no header; remove one of the two'
        if self.control_text and not self.control_file:
            yield "control_text", 'add "control_file", which names the file that holds this text'
        for key in ("trailer", "control_text"):
            if (notation := getattr(self, key)) is not None:
                try:
                    ControlText(notation)
                except ValueError as error:
                    yield key, str(error)
        for key in ("ready", "control_file"):
            if (name := getattr(self, key)) and companion_of("x.y", name) == "x.y":
                yield key, f'"{name}" is the file itself; write it like "{{name}}.done"'
        if self.on_change == "replace" and self.purge:
            message = "after a purge a corrected file is a new one, so its rows would be added to the old ones"
            yield "on_change", f'{message}; remove "purge", or use "mode: merge" with a "key"'
        if self.column_order and self.header:
            yield "column_order", '"column_order" has no effect unless columns match by position; set "header: false"'
        if self.partition_every and not self.partition_by:
            yield "partition_every", 'add "partition_by", which names the column that holds the time'
        if len(self.cluster_by) > _MOST_CLUSTERED:
            yield "cluster_by", f"a table is clustered by at most {_MOST_CLUSTERED} columns; keep those filtered most"
        for key in ("columns", "column_order", "cluster_by"):
            names = getattr(self, key)
            if len(set(map(str.lower, names))) < len(names):
                yield key, "a column is named twice; name each once"
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n\0'):
            yield "delimiter", "the delimiter is one ASCII character, or tab, and not a quote or a line break"
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, ValueError):
                yield "encoding", f'unknown encoding "{self.encoding}"; name a Python codec such as cp1252 or utf-16'
        yield from self._date_format_problems()
        kinds = {}
        for name, text in self.columns.items():
            try:
                kinds[name.lower()] = declared_type(text)[0]
            except ValueError as error:
                yield "columns", f'column "{name}": {error}'
        yield from self.layout_problems(kinds)

    def layout_problems(self, kinds: Mapping[str, str]) -> Problems:
        """`kinds` holds those columns whose type is known, in lower case."""
        name = self.partition_by or ""
        kind = kinds.get(name.lower(), "timestamp")
        if kind not in PARTITION_KINDS:
            yield "partition_by", f'"partition_by" needs a date or a timestamp, and "{name}" is {kind}'
        if kind == "date" and self.partition_every == "hour":
            yield "partition_every", f'"{name}" is a date, which has no hours to partition by'
        for name in self.cluster_by:
            if kinds.get(name.lower()) in UNCLUSTERED_KINDS:
                yield "cluster_by", f'"cluster_by" cannot take "{name}", which is {kinds[name.lower()]}'

    def _date_format_problems(self) -> Problems:
        patterns = {}
        for date_format in (each for each in self.date_format if each != EXCEL):
            try:
                patterns[date_format] = date_pattern(date_format)
            except ValueError as error:
                yield "date_format", str(error)
        for one, other in combinations(patterns, 2):
            if read_differently(patterns[one], patterns[other]):
                message = f'"{one}" and "{other}" read the same value as two different days'
                yield "date_format", f"{message}; keep one, and load files of the other kind in a task of their own"
