"""Verifies the control totals that a load declares, in `trailer` or in a control file."""

import re
from collections.abc import Collection, Iterator, Sequence

from milkrun.config.model.file_endings import companion_of
from milkrun.config.model.load import Load
from milkrun.core.control_text import LONGEST_TEXT, ControlField, ControlText
from milkrun.core.errors import MilkrunError, suggest
from milkrun.core.text import count, shorten
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.arrivals import Arrival
from milkrun.tasks.load.batches import InputFile
from milkrun.tasks.load.decrypt import open_control_file
from milkrun.tasks.load.summaries.figures import MOST_DECIMALS, ONE, Parts, StatedFigure, figure, is_count
from milkrun.tasks.load.summaries.rows import FileRows

MISSING = "Rows may be missing, so the file was not loaded; ask its sender for a complete one"

Stated = list[tuple[ControlField, str]]


def read_trailer(rows: FileRows, position: int, source: InputFile) -> Stated:
    notation = ControlText(source.spec.trailer or "")
    found = "it has no rows"
    for _, cells, raw in rows.fetch([position] if position >= 0 else []):
        for text in _spellings(cells, raw, rows.delimiter, list(source.spec.widths.values())):
            if (stated := notation.read(text)) is not None:
                return stated
        found = f"line {rows.line(position)} is {shorten(raw, 80)!r}"
    raise MilkrunError(
        f'{source.name} does not end with the trailer "{notation.notation}": {found}. It may have been cut short, '
        'so it was not loaded; ask its sender for a complete one, or correct "trailer"'
    )


def _spellings(cells: list[str], raw: str, delimiter: str, widths: Sequence[int]) -> Iterator[str]:
    """Quotes, and the empty cells that fill a trailer up to the table's width, need not be declared."""
    yield raw
    if widths:  # The reader has cut the line up, and taken the spaces from its cells.
        for pad in (str.ljust, str.rjust):
            yield "".join(map(pad, cells, widths))
        yield "".join(cells)
    for separator in (delimiter, ","):
        yield separator.join(cells)
        yield separator.join(cells).rstrip(separator)


def read_control_file(arrival: Arrival, source: InputFile) -> tuple[str, Stated]:
    """Its name, and what it states."""
    notation = ControlText(source.spec.control_text or "{rows}")
    stage, path = arrival.source.stage, companion_of(arrival.source.file.path, source.spec.control_file or "")
    name = path.rpartition("/")[2]
    if not stage.stat(path):
        raise MilkrunError(f"{source.name} has no control file {name} beside it; run again once that has arrived")
    with open_control_file(arrival.path, stage, path) as file:
        data = file.read(4 * LONGEST_TEXT + 4)
    is_utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = data.decode("utf-16" if is_utf16 else source.spec.encoding or "utf-8", "replace").lstrip("\ufeff")
    if (stated := notation.read(text)) is None:
        raise MilkrunError(
            f'{name} holds {shorten(text.strip(), 80)!r}, which does not fit "{notation.notation}"; say what it holds '
            'in "control_text", with {rows} for the count, {COLUMN} for a sum and * for anything else'
        )
    return name, stated


def verify(
    stated: Stated, rows: FileRows, without: Collection[int], unseen: int, key: str, holder: str, source: InputFile
) -> dict[int, str]:
    """Returns the decimal mark that each column needs to add up, by its place.

    `unseen` bad rows are not among `rows`. `holder` is what states the figures, in the notation of `key`.
    """
    marks: dict[int, str] = {}
    places, name = {column.lower(): place for place, column in enumerate(rows.names)}, source.name
    for field, text in stated:
        if field.column is None:
            if not is_count(text, (found := len(rows) + unseen - len(without)) + field.extra_rows):
                beside = f" and {count(field.extra_rows, 'other line')}" if field.extra_rows else ""
                problem = f"{name} has {count(found, 'row')}{beside}, but {holder} counts {text}. {MISSING}"
                raise refusal(problem, list(_ways_to_count(text, found, rows, key, source.spec)))
            continue
        if field.column.lower() not in places and len(rows) > len(without):
            raise MilkrunError(f'{name} has no column "{field.column}" to add up; {suggest(field.column, rows.names)}')
        sums = []
        if (place := places.get(field.column.lower())) is not None:
            sums = list(map(Parts, rows.readings_without(place, rows.mask(without))))
        if place is not None and (agreeing := [each for each in sums if _agrees(each, text, field.implied_decimals)]):
            marks |= {place: agreeing[0].mark} if len(agreeing) == 1 else {}
        elif sums or text.strip("0.,"):
            raise MilkrunError(
                f'"{field.column}" adds up to {sums[0] if sums else 0} in {name}, but {holder} has {text}. {MISSING}'
            )
    return marks


def _ways_to_count(text: str, found: int, rows: FileRows, key: str, spec: Load) -> Iterator[Advice]:
    for extra, what in ((1, "the header or the trailer"), (2, "the header and the trailer")):
        if is_count(text, found + extra):
            notation = re.sub(r"\{ *rows[ +\d]*(?=[:}])", f"{{rows+{extra}", getattr(spec, key) or "{rows}")
            yield Advice(f"if the count includes {what}", {key: notation})
    if spec.widths and found and is_count(text, found - 1):
        yield Advice(f"if line {rows.line(0)} is a header record", {"skip_rows": rows.line(0), "header": False})


def _agrees(parts: Parts, text: str, implied: int) -> bool:
    # A control file need not have the decimal mark of its data.
    stated = figure(text, parts.mark) or figure(text, ".") or figure(text, ",")
    if stated and implied and not stated.decimals:
        stated = StatedFigure(stated.value // 10**implied, implied)
    if not stated:
        return False
    # Exactly, unless it has fewer decimals than the rows.
    half_digit: int = ONE // 10 ** min(stated.decimals, MOST_DECIMALS) // 2
    return abs(stated.value - parts.sum) <= (
        half_digit if 0 < stated.decimals < parts.decimals or parts.decimals > MOST_DECIMALS else 0
    )
