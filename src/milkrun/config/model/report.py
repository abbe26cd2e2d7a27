"""The keys of the report task."""

import re
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from milkrun.config.model.base import (
    Addresses,
    ChannelName,
    MessageTemplate,
    Model,
    PathTemplate,
    Positive,
    Problems,
    Query,
    SecretTemplate,
    StageName,
    exactly_one,
)
from milkrun.config.model.openpgp import Encrypt
from milkrun.core.kinds import FORMATS
from milkrun.core.units import Duration

FormatName = Annotated[str, Meta(extra={"one of": FORMATS})]

# The longest that the clouds sign for.
LINK_LIFETIME = Duration(7 * 86400)


class Send(Model, kw_only=True):
    """A message that carries the report; or, with `stage`, a folder to drop its files in."""

    exclusive: ClassVar = {"stage": ("stage", "path", "overwrite", "encrypt")}

    channel: ChannelName = "email"
    """A channel of milkrun.yml."""
    to: list[Addresses] = []
    """The recipients. One value may hold several, with commas."""
    cc: list[Addresses] = []
    """Further recipients, shown as copied in a mail."""
    bcc: list[Addresses] = []
    """Further recipients, whom a mail does not show."""
    sender: Addresses | None = field(name="from", default=None)
    """A mail's sender. Default: the channel's."""
    subject: MessageTemplate | None = None
    """Default: the report's name, period and row count."""
    body: MessageTemplate | None = None
    """Markdown. Default: a sentence with the report's name, period and row count."""
    attach: Literal["auto", "link", "none"] = "auto"
    """`auto` attaches the files, zips them or links to them, whichever fits first."""
    link_lifetime: Duration | None = None
    """How long a link works, from `1m` to `7d`. Default: `7d`."""
    stage: StageName | None = None
    """Drops the files on this stage instead of sending a message."""
    path: PathTemplate | None = None
    """The folder of a drop. Default: the stage itself."""
    overwrite: bool = False
    """Lets a drop replace a different file of the same name."""
    encrypt: Encrypt | None = None
    """Encrypts the files of a drop with OpenPGP."""

    def problems(self) -> Problems:
        if self.stage is None and self.encrypt:
            yield (
                "encrypt",
                'only a drop on a "stage" is encrypted, and this would go out plain; for a mail, see "password"',
            )
        if self.stage is None and (self.path is not None or self.overwrite):
            yield "", '"path" and "overwrite" belong to a drop; add the "stage" to drop the files on'
        if self.link_lifetime is not None and self.attach == "none":
            yield "link_lifetime", 'with "attach: none" there is no link; remove one of the two'
        elif self.link_lifetime is not None and not 60 <= self.link_lifetime <= LINK_LIFETIME:
            yield "link_lifetime", "a signed link lasts from a minute to seven days; write it like 12h or 3d"


# Below the header.
XLSX_ROWS = 1_048_575
XLSX_COLUMNS = 16_384
_SHEET_NAME = re.compile(r"(?!')(?!history$)[^][:*?/\\\x00-\x1f\ud800-\udfff\ufffe\uffff]+(?<!')", re.IGNORECASE)
# In UTF-16 units, of which an emoji takes two: https://github.com/qrilka/xlsx/issues/155
_LONGEST_SHEET_NAME = 31


class CsvOptions(Model, kw_only=True):
    """How a CSV file is written."""

    delimiter: str = ","
    """One character, or `tab`."""
    null_text: str = ""
    """What stands for NULL. Text that equals it is quoted."""
    bom: bool | None = None
    """The byte-order mark that Excel needs to read UTF-8. Default: on if the report is sent to people."""
    escape_formulas: bool = True
    """Text that a spreadsheet would run gets a leading `'`."""

    def __post_init__(self) -> None:
        if self.delimiter in ("\\t", "tab"):
            self.delimiter = "\t"

    def problems(self) -> Problems:
        if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
            yield "delimiter", "the delimiter is one character, other than a quote or a line break"
        elif set(self.null_text) & {self.delimiter, '"', "\r", "\n"}:
            yield "null_text", "null_text cannot hold the delimiter, a quote or a line break"


class Chart(Model, kw_only=True):
    """A chart of the sheet's rows: a series for each `y` column, over `x`."""

    type: Literal["line", "column", "bar", "area", "pie"] = "line"
    """`column` is upright, and `bar` lies on its side."""
    x: str
    """The column that labels the rows."""
    y: list[str]
    """The columns of numbers."""
    title: str | None = None
    """Default: made of the columns' names."""

    @property
    def heading(self) -> str:
        return self.title or f"{', '.join(self.y)} by {self.x}"

    def problems(self) -> Problems:
        if not self.y or (self.type == "pie" and len(self.y) > 1):
            yield "y", 'name one column in "y"' + ("; a pie has no more" if self.y else " at least")


class Presentation(Model, kw_only=True):
    chart: Chart | None = None
    """Drawn in a workbook and, with `inline`, in the message."""
    formats: dict[str, str] = {}
    """An Excel number format for each column named, such as `0.0%`."""
    inline: bool = False
    """The first rows, and the chart, also appear in the message."""


class Sheet(Presentation, kw_only=True):
    """One query of a report."""

    query: Query
    """The query, or its `.sql` file."""
    shared: bool = False
    """In a burst, everybody gets the whole sheet."""


class Burst(Model, kw_only=True):
    """One set of files and messages per row of `recipients`."""

    by: str
    """The column that says whose a row is. The recipients and each sheet that is not `shared` hold it."""
    recipients: Query
    """A query with a row for each recipient, which templates see as `row`."""
    unmatched: Literal["fail", "ignore"] = "fail"
    """What becomes of rows with a NULL key, no recipient or no address. `ignore` leaves them out, and warns."""


class Report(Presentation, kw_only=True):
    """Writes query results to files, and sends them."""

    extended_by = FORMATS

    query: Query | None = None
    """The query, or its `.sql` file."""
    sheets: dict[str, Query | Sheet] | None = None
    """Instead of `query`: several by name, as the sheets of a workbook or else a file each."""
    format: FormatName = "csv"
    """The kind of file."""
    stage: StageName = "reports"
    """Where the files land."""
    path: PathTemplate | None = None
    """The folder above the dated ones. Default: the pipeline's name."""
    name: PathTemplate | None = None
    """The file's name. Default: the task's name."""
    split_rows: Positive | None = None
    """Rows in each file. Default: 500,000 for a workbook, and otherwise no limit."""
    if_empty: Literal["send", "skip"] = "send"
    """With no rows, `send` writes a header and says so; `skip` writes and sends nothing."""
    burst: Burst | None = None
    """Cuts the rows by recipient."""
    csv: CsvOptions = field(default_factory=CsvOptions)
    """Options for the format `csv`."""
    password: SecretTemplate | None = None
    """Encrypts the workbook. It may be `${VAR}`, or a column of the recipient's `row`."""
    send: list[Send] = []
    """The messages that carry the report, and the folders to drop it in."""
    native: bool = False
    """Snowflake or BigQuery writes the CSV file to the stage itself."""

    @property
    def format_options(self) -> Any:
        """Those of a format that declares its own, or their defaults."""
        options = FORMATS.get(self.format).settings
        return options and (getattr(self, self.format) if self.format in self.added_keys else options())

    @property
    def all_sheets(self) -> dict[str, Sheet]:
        """A report of one query has one sheet, with no name."""
        sheets = self.sheets or {
            "": Sheet(query=self.query or "", chart=self.chart, formats=self.formats, inline=self.inline)
        }
        return {name: Sheet(query=sheet) if isinstance(sheet, str) else sheet for name, sheet in sheets.items()}

    def problems(self) -> Problems:
        yield from exactly_one(self, "query", "sheets")
        if self.sheets == {}:
            yield "sheets", "there are no sheets; add one, with its query"
        if self.burst and all(sheet.shared for sheet in self.all_sheets.values()):
            yield "burst", "every sheet is shared, so there is nothing to cut by recipient"
        if self.sheets and (self.chart or self.formats or self.inline):
            yield "sheets", 'with "sheets", put "chart", "formats" and "inline" under the sheet that they are for'
        if self.format != "csv" and self.csv != CsvOptions():
            yield "csv", f'"csv" has no effect on the format {self.format}; remove it'
        yield from self._option_problems()
        yield from self._encryption_problems()
        named = re.search(r"\.(csv|xlsx|parquet)\s*$", (self.name or "").lower())
        if named and named[1] != self.format:
            yield "name", f'the name ends in .{named[1]}, but the format is {self.format}; set "format: {named[1]}"'
        yield from self._workbook_problems() if self.format == "xlsx" else self._plain_file_problems()

    @property
    def keys_by_stage(self) -> dict[str, list[str]]:
        """The public keys of its encrypted drops, as they are written."""
        keys: dict[str, list[str]] = {}
        for send in self.send:
            if send.stage and send.encrypt:
                keys.setdefault(send.stage, []).extend(send.encrypt.to)
        return keys

    def _encryption_problems(self) -> Problems:
        if self.stage in self.keys_by_stage:
            yield "send", f'the plain files are stored on "{self.stage}"; drop the encrypted ones on another stage'
        for stage in sorted(self.keys_by_stage.keys() & {send.stage or "" for send in self.send if not send.encrypt}):
            yield "send", f'one drop on "{stage}" has "encrypt" and another has not; add it there, or use another stage'

    def _option_problems(self) -> Problems:
        for key in self.added_keys:
            if key != self.format:
                yield key, f'"{key}" has no effect on the format {self.format}; remove it'
        try:
            _ = self.format_options
        except TypeError:  # Not all of them have a default.
            yield "format", f'the format {self.format} needs options; add them under the key "{self.format}"'

    def _plain_file_problems(self) -> Problems:
        if self.password is not None:
            yield "password", 'only a workbook can be encrypted; add "format: xlsx"'
        if any((sheet.chart or sheet.formats) and not sheet.inline for sheet in self.all_sheets.values()):
            yield "", '"chart" and "formats" show only in a workbook or a message; add "format: xlsx" or "inline: true"'

    def _workbook_problems(self) -> Problems:
        if (self.split_rows or 0) > XLSX_ROWS:
            yield "split_rows", f"a sheet holds at most {XLSX_ROWS:,} rows; split sooner"
        if self.password is not None and any(sheet.inline for sheet in self.all_sheets.values()):
            yield "password", 'an inline sheet would show in the message what the password protects; remove "inline"'
        names = list(self.sheets or ())
        for name in names:
            is_allowed = _SHEET_NAME.fullmatch(name) and len(name.encode("utf-16-le")) <= 2 * _LONGEST_SHEET_NAME
            if not is_allowed or sum(name.lower() == other.lower() for other in names) > 1:
                rules = (
                    f"1 to {_LONGEST_SHEET_NAME} characters, where an emoji counts as two, none of []:*?/\\, "
                    "no ' at either end, unique whatever its case, not History"
                )
                yield "sheets", f'Excel refuses the sheet name "{name}" ({rules}); rename it'
        yield from self._number_format_problems()

    def _number_format_problems(self) -> Problems:
        for name, sheet in self.all_sheets.items():
            for column, code in sheet.formats.items():
                from milkrun.config.number_formats import number_format_problem

                if problem := number_format_problem(code):
                    whose = f'the number format of "{column}"' + (f' in the sheet "{name}"' if name else "")
                    yield "sheets" if name else "formats", f"Excel would misread {code!r}, {whose}: {problem}"
