"""How far an incremental load has come, and from where it reads next."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from milkrun.config.model.load import Load
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.text import shorten
from milkrun.core.units import Duration
from milkrun.tasks.load.batch_ledger import LoadedBatch
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.remote import python_values
from milkrun.warehouses.types import Column

if TYPE_CHECKING:
    import pyarrow as pa

_USUAL_TIME, _USUAL_COUNT = Duration(15 * 60), 1000
_DAY = 86_400
_READERS: dict[str, Callable[[str], Any]] = {
    "number": lambda text: int(text) if text.lstrip("-").isdigit() else Decimal(text),
    "date": date.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "timestamptz": datetime.fromisoformat,
    "text": str,
}


def _type_of(value: object) -> str:
    if isinstance(value, datetime):
        return "timestamptz" if value.tzinfo else "timestamp"
    return "date" if isinstance(value, date) else "text" if isinstance(value, str) else "number"


def _time_in(text: str) -> datetime | None:
    """SQLite and most APIs have no times but ISO text."""
    with suppress(ValueError):
        return datetime.fromisoformat(text) if text[4:5] == text[7:8] == "-" else None
    return None


class Cursor:
    """Its position is the highest value that has been loaded."""

    def __init__(self, spec: Load, last: LoadedBatch | None, zone: ZoneInfo) -> None:
        self.name = str(spec.cursor)
        self._lookback = spec.lookback.amount if spec.lookback else None
        self._is_query = spec.query is not None
        self._zone = zone
        # Taken before the rows are read. A mistyped year 2207 must not hide all rows until then.
        self._now = clock.now()
        self.position: Any = None
        if last and last.cursor_type and last.cursor_value is not None:
            self.position = _READERS[last.cursor_type](last.cursor_value)

    def start(self, column: Column | None = None) -> Any:
        """The lowest value to read, or None for all rows. `column` is the cursor's, as the source has it now."""
        if column and self._kind_of(column) != _type_of(self.position):
            self.position = None
        return None if self.position is None else self._less_lookback(self.position)

    def follow(self, values: "pa.ChunkedArray", column: Column) -> None:
        """Moves on to the highest of these."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if values.null_count == len(values):
            return
        kind = self._kind_of(column)
        if (limit := self._limit(kind, pc.min(values).as_py() if kind == "text" else "")) is not None:
            if kind.startswith("timestamp"):
                values = values.cast(pa.timestamp("us", values.type.tz), safe=False)
            values = values.filter(pc.less_equal(values, limit))
        elif pa.types.is_floating(values.type):
            values = values.filter(pc.is_finite(values))
        (highest,) = python_values(pa.repeat(pc.max(values), 1))
        self._move_to(Decimal(highest) if column.type.is_number and isinstance(highest, str) else highest)

    def follow_table(self, warehouse: Warehouse, relation: str, column: Column) -> None:
        """The same for rows that stay in the warehouse."""
        dialect, kind = warehouse.dialect, self._kind_of(column)
        value = dialect.comparable(f"arrived.{dialect.name(column.name)}", column.type)
        text = warehouse.value(f"SELECT min({value}) FROM {relation} AS arrived") if kind == "text" else ""
        limit = self._limit(kind, text or "")
        is_past = "TRUE" if limit is None else f"{value} <= {dialect.literal(limit)}"
        self._move_to(warehouse.value(f"SELECT max({value}) FROM {relation} AS arrived WHERE {is_past}"))

    def stored_in(self, batch: LoadedBatch) -> LoadedBatch:
        value = self.position
        if value is None:
            return batch
        text = value.isoformat() if isinstance(value, date) else str(value)
        return batch._replace(cursor_type=_type_of(value), cursor_value=text)

    def _move_to(self, value: Any) -> None:
        if value is None or (isinstance(value, float | Decimal) and not math.isfinite(value)):
            return
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC)
        self._less_lookback(value)  # A lookback that does not fit shows in the first run, not in the second.
        if self.position is None or _type_of(value) != _type_of(self.position) or value > self.position:
            self.position = value

    def _kind_of(self, column: Column) -> str:
        kind = "number" if column.type.is_number else column.type.kind
        if kind not in _READERS:
            raise MilkrunError(f'the cursor "{column.name}" is {kind}; name a column of times or numbers')
        return kind

    def _limit(self, kind: str, text: str) -> date | str | None:
        """The present, as such a cursor has it. `text` is one of its values, if those are text."""
        local = self._now.astimezone(self._zone).replace(tzinfo=None)
        if not text:
            return {"timestamptz": self._now, "timestamp": local, "date": local.date()}.get(kind)
        self._less_lookback(text)
        if not (moment := _time_in(text)):
            return None
        now = self._now.astimezone(moment.tzinfo).replace(tzinfo=None) if moment.tzinfo else local
        return f"{now.isoformat(text[10:11] or ' ', 'seconds')}~"  # After any fraction and any offset.

    def _less_lookback(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text_less_lookback(value)
        is_time, amount = isinstance(value, date), self._lookback
        if amount is None:
            amount = (_USUAL_TIME if is_time else _USUAL_COUNT) if self._is_query else 0
        if amount and isinstance(amount, Duration) != is_time:
            holds, example = ("times", "10m or 2d") if is_time else ("numbers", "1000")
            raise MilkrunError(f'the cursor "{self.name}" holds {holds}; write "lookback" like {example}')
        if not is_time:
            return value - int(amount)
        if not isinstance(value, datetime):
            return value - min(timedelta(days=math.ceil(amount / _DAY)), value - date.min)
        back = timedelta(seconds=amount)
        if value.tzinfo is None:  # When clocks go back, so do the times that a database writes with no zone.
            first, second = (value.replace(tzinfo=self._zone, fold=fold).utcoffset() for fold in (0, 1))
            back += abs(first - second) if first is not None and second is not None else timedelta()
        return value - min(back, value - datetime.min.replace(tzinfo=value.tzinfo))

    def _text_less_lookback(self, text: str) -> str:
        moment = _time_in(text)
        if moment is None and (self._is_query or self._lookback):
            raise MilkrunError(
                f'the cursor "{self.name}" is text like {shorten(text, 40)!r}, in which 9 comes after 10 and nothing '
                'can be looked back; give it as a number or a time, or declare its type in "columns"'
            )
        if moment is None or (earlier := self._less_lookback(moment if len(text) > 10 else moment.date())) == moment:
            return text
        if not isinstance(earlier, datetime):
            return str(earlier)
        # Spelled like the text, and with no fraction, so that it is no later in any comparison.
        spelled = earlier.isoformat(text[10], "seconds")
        return spelled.replace("+00:00", "Z") if text.endswith("Z") else spelled
