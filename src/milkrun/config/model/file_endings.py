"""What a file's name says about its format and its companions."""

import re
from pathlib import PurePosixPath

from milkrun.config.model.openpgp import without_pgp_ending

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".zip": "zip"}
LINE_ENDINGS = (".jsonl", ".ndjson")
FORMATS = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".json", *LINE_ENDINGS), "json"),
    ".parquet": "parquet",
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    ".xls": "xls",
    ".xlsb": "xlsb",
    ".ods": "ods",
}
WORKBOOKS = ("xlsx", "xls", "xlsb", "ods")
# The keys that are not listed hold for every format.
FORMATS_OF_KEYS = {
    "sheet": WORKBOOKS,
    "records": ("json",),
    "encoding": ("csv", "fixed", "json"),
    **dict.fromkeys(("delimiter", "quotes"), ("csv",)),
    **dict.fromkeys(("header", "header_rows", "skip_rows", "skip_footer", "totals"), ("csv", "fixed", *WORKBOOKS)),
    "trailer": ("csv", "fixed", *WORKBOOKS),
    "short_rows": ("csv", "fixed"),
    "widths": ("fixed",),
}


def ending_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def companion_of(path: str, template: str) -> str:
    """The marker or control file of a file, in its folder. {name} is the file's name, and {stem} lacks its ending."""
    file = PurePosixPath(path)
    return str(file.parent / re.sub(r"\{(name|stem)\}", lambda part: getattr(file, part[1]), template))


def format_of_pattern(pattern: str) -> tuple[str | None, bool | None]:
    """The format of the files that match, and whether they are zip archives. None for what it leaves open."""
    pattern = without_pgp_ending(pattern)
    compression = COMPRESSIONS.get(ending_of(pattern))
    if compression == "zip":
        return None, True
    kind = FORMATS.get(ending_of(PurePosixPath(pattern).stem if compression else pattern))
    return kind, False if kind or compression else None
