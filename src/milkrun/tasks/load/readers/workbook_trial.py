"""Opens an .xls, .xlsb or .ods workbook in a process of its own first, which has a limit on its memory.

Calamine allocates the whole rectangle around a sheet's cells and a copy of each text for each cell, and an allocation
that fails ends the process. A few bytes can ask for that in more ways than a scan of these formats would find.
"""

import json
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import python_calamine

from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.batches import BATCH_BYTES, InputFile
from milkrun.tasks.load.readers.compression import damaged, opened_zip
from milkrun.tasks.load.readers.limits import LARGEST_WORKBOOK, MOST_CELLS, require_cells
from milkrun.tasks.load.readers.xlsx_scan import MarkedTotal, no_result

# It imports nothing of milkrun, so that it starts quickly. It maps the file, since both processes share the offset.
_TRIAL = """
import contextlib, json, mmap, resource, sys
library, memory, wanted = sys.argv[1:]
sys.path.append(library)
import python_calamine
file = mmap.mmap(0, 0, access=mmap.ACCESS_READ)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
with contextlib.suppress(ValueError, OSError):
    resource.setrlimit(resource.RLIMIT_AS, (int(memory), int(memory)))
class Stream:
    read = file.read
    def seek(self, *place):
        file.seek(*place)
        return file.tell()
try:
    book = python_calamine.CalamineWorkbook.from_filelike(Stream())
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == python_calamine.SheetTypeEnum.WorkSheet]
    needed = [name for name in names if name.strip().lower() == json.loads(wanted)] or names
    ends = {name: book.get_sheet_by_name(name, load_merged_cells=False).end for name in needed}
    print(json.dumps({"names": names, "ends": ends}))
except MemoryError:
    raise
except BaseException as error:
    print(json.dumps({"error": str(error)}))
"""
_ODS_FORMULA = re.compile(
    rb"<table:table-cell\b(?![^>]*\boffice:value-type=)[^>]*\btable:formula=[^>]*+(?:(?<=/)>|>\s*</)"
)


class TrialSurvey:
    def __init__(self, file: BinaryIO, kind: str, source: InputFile) -> None:
        self._file, self._kind, self._source = file, kind, source
        found = _tried(file, source)
        if "error" in found:
            file.seek(0)
            if "password" in found["error"].lower() or "EncryptionInfo".encode("utf-16-le") in file.read(BATCH_BYTES):
                raise MilkrunError(f"{source.name} is encrypted; save it without a password")
            if "limit exceeded" in found["error"]:
                raise _too_large(source)
            # Calamine tries each format in turn, and then does not say what was wrong.
            is_vague = kind == "ods" and "Cannot detect" in found["error"]
            raise _too_large(source) if is_vague else damaged(source.name, found["error"])
        self.names: list[str] = found["names"]
        self._ends: dict[str, list[int] | None] = found["ends"]

    def filled(self) -> list[str]:
        return [name for name, end in self._ends.items() if end]

    def require_safe(self, name: str) -> None:
        row, column = self._ends[name] or (0, 0)
        require_cells(row + 1, column + 1, f'{self._source.name}, sheet "{name}"')

    def require_results(self, name: str) -> None:
        """Only .ods can leave out a formula's result."""
        if self._kind != "ods":
            return
        with opened_zip(self._file, self._source.name) as archive:
            content = archive.read("content.xml")
        sheets = re.split(rb"<table:table\s", content)[1:] if b"table:formula=" in content else []
        if any(_ODS_FORMULA.search(xml) for sheet, xml in zip(self.names, sheets, strict=False) if sheet == name):
            raise no_result(f'{self._source.name}, sheet "{name}": a formula has no saved result')

    def marked_totals(self, name: str) -> list[MarkedTotal]:
        return []


def _tried(file: BinaryIO, source: InputFile) -> Any:
    wanted = source.spec.sheet and source.spec.sheet.strip().lower()
    library = str(Path(python_calamine.__file__).parents[1])
    command = [sys.executable, "-I", "-S", "-c", _TRIAL, library, str(int(LARGEST_WORKBOOK)), json.dumps(wanted)]
    with subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            answer = None
            while answer is None:
                source.stop.check()
                with suppress(subprocess.TimeoutExpired):
                    answer, _ = process.communicate(timeout=0.2)
        finally:
            process.kill()
    if process.returncode:
        raise _too_large(source)
    return json.loads(answer)


def _too_large(source: InputFile) -> MilkrunError:
    return MilkrunError(
        f"{source.name} holds more than the limit of {MOST_CELLS:,} cells or {LARGEST_WORKBOOK}, or is damaged or "
        "encrypted; delete stray cells far from the table, or save it as CSV"
    )
