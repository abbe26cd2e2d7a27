"""Picks the sheet of a workbook to load. Where a second one may hold rows of the table too, it stops."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from milkrun.core.errors import MilkrunError, Stopped, suggest
from milkrun.core.text import some
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import InputFile
from milkrun.tasks.load.readers.cells import Row, bare_name, column_at, column_kind, filled_count, is_like_data
from milkrun.tasks.load.readers.header import SAMPLE_ROWS, find_layout

_MOST_OFFERS = 5


def chosen_sheet(
    names: Sequence[str], filled: Callable[[], list[str]], first_rows: Callable[[str], list[Row]], source: InputFile
) -> str:
    if (wanted := source.spec.sheet) is not None:
        for name in [*filter(wanted.__eq__, names), *names]:
            if name.strip().lower() == wanted.strip().lower():
                return name
        raise refusal(f'{source.name} has no sheet "{wanted}"; {suggest(wanted, names)}', _offers(filled()))
    candidates = filled()
    if not candidates:
        raise MilkrunError(f"{source.name} is empty; even a sheet with no rows needs its header")
    if source.usual_sheet in set(names) - set(candidates):
        raise refusal(
            f'{source.name}: the sheet "{source.usual_sheet}", which earlier files were loaded from, is empty',
            _offers(candidates),
        )
    if len(candidates) == 1:
        return candidates[0]
    samples = {}
    for name in candidates:
        try:
            samples[name] = first_rows(name)
        except Stopped:
            raise
        except MilkrunError:  # It is past a limit, so nothing is known of it.
            continue
    likely, is_certain = _likely(samples, source)
    if is_certain and len(samples) == len(candidates) and source.usual_sheet not in set(candidates) - set(likely):
        return likely[0]
    order = sorted(samples, key=lambda name: (name not in likely, name != source.usual_sheet))
    listed = some([f'"{name}"' for name in candidates], 20)
    raise refusal(f"{source.name} has data in the sheets {listed}, and a load takes one", _offers(order))


def _offers(names: Sequence[str]) -> list[Advice]:
    return [Advice(f'for "{name}"', {"sheet": name}) for name in names[:_MOST_OFFERS]]


def _likely(samples: dict[str, list[Row]], source: InputFile) -> tuple[list[str], bool]:
    """The sheets that may hold the rows, and whether that is just one."""
    tables = [name for name, rows in samples.items() if _holds_a_table(rows)]
    known = set(map(bare_name, source.table_columns or source.spec.columns))
    if not known or not source.spec.header:
        return tables, len(tables) == 1
    fitting = [name for name, rows in samples.items() if _fits(rows, known, source)]
    # Rows that go on in another sheet may have no header there, or one in other words.
    shapes = [_shape(samples[name]) for name in fitting]
    others = {name: samples[name] for name in tables if fitting and name not in fitting}
    alike = [name for name, rows in others.items() if _shape(rows) in shapes or is_like_data(rows[0], rows[1:])]
    return fitting + alike or tables, len(fitting) == 1 and not alike


def _holds_a_table(rows: Sequence[Row]) -> bool:
    """Notes stand in one column, and are a few sentences."""
    wide = [row for row in rows if filled_count(row) > 1]
    if len(rows) == SAMPLE_ROWS or len(wide) > 1 or any(filled_count(row) > 2 or row is rows[0] for row in wide):
        return True
    cells = ["".join(row.cells) for row in rows[1:]]
    return bool(cells) and (bool(column_kind(cells)) or 2 * sum(len(cell.split()) > 3 for cell in cells) < len(cells))


def _fits(rows: Sequence[Row], known: Collection[str], source: InputFile) -> bool:
    """Generously, and in any of its first rows, so that a sheet with a renamed column or odd titles counts too."""

    def shared(cells: Sequence[str]) -> int:
        return len({bare_name(cell) for cell in cells if bare_name(cell) in known})

    # One name in a row further down is more likely a line of a glossary.
    most = max((shared(row.cells) for row in rows), default=0)
    with suppress(MilkrunError):
        names = find_layout(rows, source._replace(understood={})).names
        if shared(names) == len(names) > 1:
            return True
        most = max(shared(names), most if most > 1 else 0)
    return 2 * most >= len(known)


def _shape(rows: Sequence[Row]) -> list[str | None]:
    """The kinds of the columns, going by the lower rows."""
    lower = rows[2 * len(rows) // 3 :]
    columns = (column_at(place, lower) for place in range(max((len(row.cells) for row in lower), default=0)))
    return [column_kind(column) for column in columns if any(column)]
