"""The keys of the report task."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from milkrun.config.model.approval import Approve
from milkrun.config.model.base import (
    Model,
    PathTemplate,
    Positive,
    Problems,
    Query,
    SecretTemplate,
    StageName,
    Template,
    exactly_one,
)
from milkrun.config.model.send import Send
from milkrun.config.model.sheets import Presentation, PrintSetup, Sheet
from milkrun.core.kinds import FORMATS

FormatName = Annotated[str, Meta(extra={"one of": FORMATS})]

# Uses of the recipient's row in a template, with nothing between them.
ROW_TAG = re.compile(r"(?:\{\{(?:(?!\}\}).)*?\brow\b.*?\}\})+")
_KEYS_WITH_FILES = {"files", "stage", "path", "name", "title", "values", "if_empty", "burst", "send", "approve"}
_TEMPLATE_FORMATS = {"xlsx": "xlsx", "xlsm": "xlsx", "xltx": "xlsx", "xltm": "xlsx", "typ": "pdf"}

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


class Burst(Model, kw_only=True):
    """One set of files and messages per row of `recipients`."""

    by: str
    """The column that says whose a row is. The recipients and each sheet that is not `shared` hold it."""
    recipients: Query
    """A query with a row for each recipient, which templates see as `row`."""
    unmatched: Literal["fail", "ignore"] = "fail"
    """What becomes of rows with a NULL key, no recipient or no address. `ignore` leaves them out, and warns."""


class OnlyNew(Model, kw_only=True):
    """Sends each recipient only the rows that have not reached them yet."""

    key: list[str] = []
    """The columns that tell the rows apart. Default: all that are shown, so that a changed row is a new one."""


class ReportFiles(Model, kw_only=True):
    """Files that a `command` or `python` task has made."""

    stage: StageName
    """The stage that they are on."""
    pattern: PathTemplate
    """A glob inside the stage. In a burst it names each recipient's files with `row`."""
    fresh: bool | None = None
    """Whether a `command` or `python` task of this run must have written them. Default: yes, unless it is dated."""

    def problems(self) -> Problems:
        names = ROW_TAG.sub("\0", self.pattern).split("/")
        if any("\0" in name and re.search(r"[*?]", name) for name in names):
            yield "pattern", "with a wildcard and a value in one name, a could get the files of a_b; give each a folder"


class Report(Presentation, kw_only=True):
    """Writes query results to files, and sends them."""

    extended_by = FORMATS

    query: Query | None = None
    """The query, or its `.sql` file."""
    sheets: dict[str, Query | Sheet] | None = None
    """Instead of `query`: several by name, as the sheets of a workbook or else a file each."""
    files: ReportFiles | None = None
    """Instead of `query`: files that another task has made."""
    format: list[FormatName] = field(default_factory=lambda: ["csv"])
    """The kind of file, or several."""
    title: Template | None = None
    """Heads a workbook's sheets and a PDF file. It may use `values`, and the recipient's `row`."""
    template: list[str] = []
    """A workbook to fill, or a `.typ` layout for the format `pdf`, or one of each."""
    values: Query | None = None
    """A query of one row, or in a burst one for each key. Texts, KPIs and a template's named cells can show it."""
    print: PrintSetup = field(default_factory=PrintSetup)
    """The paper and its orientation."""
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
    only_new: bool | OnlyNew = False
    """Each row reaches each recipient once."""
    csv: CsvOptions = field(default_factory=CsvOptions)
    """Options for the format `csv`."""
    password: SecretTemplate | None = None
    """Encrypts the workbook or PDF file. It may be `${VAR}`, or a column of the recipient's `row`."""
    send: list[Send] = []
    """The messages that carry the report, and the folders to drop it in."""
    approve: Approve | None = None
    """Nothing is sent until somebody has approved it."""
    native: bool = False
    """Snowflake or BigQuery writes the CSV file to the stage itself."""

    def options_of(self, format_name: str) -> Any:
        """Those of a format that declares its own, or their defaults."""
        options = FORMATS.get(format_name).settings
        return options and (getattr(self, format_name) if format_name in self.added_keys else options())

    def template_for(self, format_name: str) -> str | None:
        return next((each for each in self.template if _format_of_template(each) == format_name), None)

    @property
    def endings(self) -> list[str]:
        """Of its files. A template with macros gives a workbook with macros."""
        has_macros = (self.template_for("xlsx") or "").lower().endswith("m")
        return ["xlsm" if name == "xlsx" and has_macros else name for name in self.format]

    @property
    def address_queries(self) -> set[str]:
        return {query for send in self.send for query in send.address_queries}

    @property
    def row_key(self) -> list[str]:
        return self.only_new.key if isinstance(self.only_new, OnlyNew) else []

    @property
    def is_designed(self) -> bool:
        """Whether it is made to be read. Only then does a column `paid_on` get the heading "Paid on" unasked."""
        return self.title is not None or "pdf" in self.format

    @property
    def all_sheets(self) -> dict[str, Sheet]:
        """A report of one query has one sheet, with no name."""
        if self.files:
            return {}
        sheets = self.sheets or {"": Sheet(query=self.query or "", **{key: getattr(self, key) for key in self.given()})}
        return {name: Sheet(query=sheet) if isinstance(sheet, str) else sheet for name, sheet in sheets.items()}

    def problems(self) -> Problems:
        yield from exactly_one(self, "query", "sheets", "files")
        for key in ("approve", "only_new"):
            if getattr(self, key) and not self.send:
                yield key, f'"{key}" is about sending, and this report goes to nobody; add "send"'
        if self.files:
            yield from self._files_problems(self.files)
            yield from self._encryption_problems()
            return
        if self.sheets == {}:
            yield "sheets", "there are no sheets; add one, with its query"
        if (self.burst or self.only_new) and all(sheet.shared for sheet in self.all_sheets.values()):
            yield (
                "burst" if self.burst else "only_new",
                "every sheet is shared, so there is nothing to cut by recipient",
            )
        if self.sheets and (misplaced := self.given()):
            yield "sheets", f'with "sheets", put {_listed(misplaced)} under the sheet concerned'
        if not self.format or len(set(self.format)) < len(self.format):
            yield "format", "name one format or several, each once"
            return
        if "csv" not in self.format and self.csv != CsvOptions():
            yield "csv", f'"csv" has no effect on the format {self._formats}; remove it'
        yield from self._option_problems()
        yield from self._encryption_problems()
        named = re.search(r"\.(csv|xlsx|parquet|pdf)\s*$", (self.name or "").lower())
        if named and named[1] not in self.format:
            yield "name", f'the name ends in .{named[1]}, but the format is {self._formats}; set "format: {named[1]}"'
        yield from self._template_problems()
        yield from self._unseen_keys()
        yield from self._password_problems()
        if "xlsx" in self.format:
            yield from self._workbook_problems()
        if {"xlsx", "pdf"} & set(self.format):
            yield from self._number_format_problems()

    @property
    def _formats(self) -> str:
        return " and ".join(self.format)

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

    def _files_problems(self, files: ReportFiles) -> Problems:
        usual = Report()
        for key in (key for key in Report.__struct_fields__ if key not in {*_KEYS_WITH_FILES, "query", "sheets"}):
            if getattr(self, key) != getattr(usual, key):
                yield key, f'"files" are sent as they are, so "{key}" cannot apply to them; remove it'
        if self.burst and not ROW_TAG.search(files.pattern):
            yield "files", f'everybody would get all the files; put {{{{ row.{self.burst.by} }}}} in the "pattern"'

    def _option_problems(self) -> Problems:
        for key in self.added_keys:
            if key not in self.format:
                yield key, f'"{key}" has no effect on the format {self._formats}; remove it'
        for name in self.format:
            try:
                self.options_of(name)
            except TypeError:  # Not all of them have a default.
                yield "format", f'the format {name} needs options; add them under the key "{name}"'

    def _template_problems(self) -> Problems:
        for template in self.template:
            if not (name := _format_of_template(template)):
                yield "template", f"{template} is no template; give a .xlsx, .xlsm, .xltx, .xltm or .typ file"
            elif name not in self.format:
                yield "template", f'{template} is a template for the format {name}; set "format: {name}"'
            elif template != self.template_for(name):
                yield "template", f"there are two templates for the format {name}; keep one"

    def _unseen_keys(self) -> Problems:
        """Those that nothing would show."""
        if "pdf" in self.format or ("xlsx" in self.format and not self.template_for("xlsx")):
            return
        advice = "design it in the template, or add" if self.template else 'add "format: xlsx", "format: pdf" or'
        for sheet in self.all_sheets.values():
            if not sheet.inline and (keys := sheet.given("chart", "charts", "formats", "totals", "kpis", "highlight")):
                yield "", f'these files cannot show {_listed(keys)}; {advice} "inline: true"'

    def _password_problems(self) -> Problems:
        if self.password is not None and set(self.format) - {"xlsx", "pdf"}:
            yield "password", 'only a workbook or a PDF file can be encrypted; set "format: xlsx" or "format: pdf"'
        elif self.password is not None and any(sheet.inline for sheet in self.all_sheets.values()):
            yield "password", 'an inline sheet would show in the message what the password protects; remove "inline"'

    def _workbook_problems(self) -> Problems:
        if (self.split_rows or 0) > XLSX_ROWS:
            yield "split_rows", f"a sheet holds at most {XLSX_ROWS:,} rows; split sooner"
        # In a template they also name tables, whose names may be longer.
        names = [] if self.template_for("xlsx") else list(self.sheets or ())
        for name in names:
            is_allowed = _SHEET_NAME.fullmatch(name) and len(name.encode("utf-16-le")) <= 2 * _LONGEST_SHEET_NAME
            if not is_allowed or sum(name.lower() == other.lower() for other in names) > 1:
                rules = (
                    f"1 to {_LONGEST_SHEET_NAME} characters, where an emoji counts as two, none of []:*?/\\, "
                    "no ' at either end, unique whatever its case, not History"
                )
                yield "sheets", f'Excel refuses the sheet name "{name}" ({rules}); rename it'

    def _number_format_problems(self) -> Problems:
        for name, sheet in self.all_sheets.items():
            for column, code in sheet.formats.items():
                from milkrun.config.number_formats import number_format_problem
                from milkrun.core.formats import is_understood

                key = "sheets" if name else "formats"
                whose = f'the number format of "{column}"' + (f' in the sheet "{name}"' if name else "")
                if problem := number_format_problem(code):
                    yield key, f"Excel would misread {code!r}, {whose}: {problem}"
                elif "pdf" in self.format and not (is_understood(code, "decimal") or is_understood(code, "date")):
                    yield key, f"a PDF file cannot show {code!r}, {whose}; simplify it, or make the text in the query"


def _format_of_template(path: str) -> str | None:
    return _TEMPLATE_FORMATS.get(path.rpartition(".")[2].strip().lower())


def _listed(keys: list[str]) -> str:
    return ", ".join(f'"{key}"' for key in keys)
