"""From a source's Arrow types to the table's. A value arrives exactly, or the load stops."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.core.errors import MilkrunError
from milkrun.core.text import shorten, some
from milkrun.tasks.arrow_text import as_json, as_text
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.schema import planned_column
from milkrun.tasks.load.sources.columns import SourceLoad
from milkrun.tasks.load.target import Target, TargetColumn
from milkrun.tasks.load.values.types import TEXT, Converter, Evidence, arrow_type, evidence_of
from milkrun.warehouses.read_only import is_too_wide
from milkrun.warehouses.remote import arrow_type_of, column_type_of
from milkrun.warehouses.types import MOST_DIGITS, Column, ColumnType, Kind

# A field's metadata says what its text stands for.
_TAG = b"type"
JSON, DIGITS, BINARY_AS_HEX = b"json", b"digits", b"hex"

_NUMBER: frozenset[Kind] = frozenset(["decimal", "float"])
_UNSIGNED = ColumnType("decimal", 20, 0)
_ANY_DIGITS, _JSON = ColumnType("decimal"), ColumnType("nested")


def tagged(batch: pa.RecordBatch, names: Sequence[str], tags: Sequence[bytes | None]) -> pa.Table:
    fields, arrays = [], []
    for name, tag, values in zip(names, tags, batch.columns, strict=True):
        is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
        if tag == BINARY_AS_HEX and is_text:
            values = pa.array(
                [each if each is None else bytes.fromhex(each) for each in values.to_pylist()], pa.binary()
            )
        fields.append(pa.field(name, values.type, metadata={_TAG: tag} if is_text and tag in (JSON, DIGITS) else None))
        arrays.append(values)
    return pa.table(arrays, schema=pa.schema(fields))


def _own_type(field: pa.Field) -> ColumnType:
    tag, kind = (field.metadata or {}).get(_TAG), field.type
    if tag:
        return _JSON if tag == JSON else _ANY_DIGITS
    if kind == pa.uint64():
        return _UNSIGNED
    own = ColumnType("binary") if pa.types.is_large_binary(kind) else column_type_of(kind)
    return _ANY_DIGITS if is_too_wide(own) or own.scale < 0 else own


def _evidence(own: ColumnType, values: pa.ChunkedArray) -> Evidence:
    if own == _ANY_DIGITS:
        text = as_text(values.combine_chunks())
        found = evidence_of(text)
        if found.before_point + found.after_point > MOST_DIGITS:  # The zeros at the end say nothing.
            found = evidence_of(pc.replace_substring_regex(text, r"^(-?\d+\.\d*[1-9])0+$|^(-?\d+)\.0+$", r"\1\2"))
        return found._replace(kinds=found.kinds & {"decimal"}) if found.has_values else found
    match own.kind:
        case "integer":
            digits = max(len(str(abs(each or 0))) for each in pc.min_max(values).as_py().values())
            return Evidence(_NUMBER | {"integer"}, digits)
        case "decimal":
            return Evidence(_NUMBER, own.precision - own.scale, own.scale)
        case "date":
            return Evidence(frozenset(["date", "timestamp"]))
        case "float" | "boolean" | "time" | "timestamp" | "timestamptz":
            return Evidence(frozenset([own.kind]))
    return TEXT


class TypeSurvey:
    """A query's columns have types of their own. A function's may differ from one piece to the next."""

    def __init__(self, *, has_own_types: bool) -> None:
        self._has_own_types = has_own_types
        # All by name in lower case.
        self.names: dict[str, str] = {}
        self._types: dict[str, set[ColumnType]] = defaultdict(set)
        self._evidence: dict[str, Evidence] = defaultdict(Evidence)

    def add(self, rows: pa.Table) -> None:
        for field, values in zip(rows.schema, rows.columns, strict=True):
            key, own = field.name.lower(), _own_type(field)
            self.names.setdefault(key, field.name)
            # Text is also what a column is called when nothing tells its type.
            if values.null_count < len(values) or own.kind != "text":
                self._types[key].add(own)
                self._evidence[key] = self._evidence[key].joined(_evidence(own, values))

    def add_without_rows(self, columns: Sequence[Column], tags: Sequence[bytes | None]) -> None:
        empty = [
            pa.array([], pa.string() if tag else arrow_type_of(own))
            for (_, own), tag in zip(columns, tags, strict=True)
        ]
        names = [column.name for column in columns]
        self.add(tagged(pa.record_batch(empty, names=names), names, tags))

    def planned(self, context: TaskContext, target: Target, name: str, warnings: list[str]) -> TargetColumn:
        key = name.lower()
        types, column = self._types[key], planned_column(context, target, name, self._evidence[key])
        before = target.columns.get(key)
        if key in target.declared or not types or (before and before.origin != "empty"):
            return column
        if len(types) > 1:
            if column.type.kind == "text":
                kinds = some(sorted({each.kind.replace("nested", "JSON") for each in types}))
                warnings.append(f'the column "{name}" is text, since its values are of several kinds: {kinds}')
            return column
        (own,) = types
        if own == _ANY_DIGITS:
            if target.dialect.unlimited_decimal and not before:
                return TargetColumn(column.name, target.dialect.unlimited_decimal, "declared")
            if column.type.kind == "text" and column.origin != "empty":
                warnings.append(
                    f'the column "{name}" is text, since no decimal of {MOST_DIGITS} digits holds its values'
                )
        elif not before and (own.kind in ("nested", "binary") or (own.kind == "decimal" and self._has_own_types)):
            return TargetColumn(column.name, own, "inferred" if own.kind == "decimal" else "declared")
        return column


def converted(rows: pa.Table, planned: dict[str, TargetColumn], load: SourceLoad, zone: str) -> pa.Table:
    """With the planned columns, in their order and spelling."""
    fields, columns = {field.name.lower(): field for field in rows.schema}, {}
    for key, column in planned.items():
        wanted = _arrow_type(column, load.target)
        if key not in fields or (values := rows[fields[key].name]).null_count == len(rows):
            columns[column.name] = pa.nulls(len(rows), wanted)
        else:
            columns[column.name] = _as(values, _own_type(fields[key]), column, wanted, load, zone)
    return pa.table(columns)


def _arrow_type(column: TargetColumn, target: Target) -> pa.DataType:
    dialect = target.dialect
    if column.type.kind in ("binary", "timestamptz"):
        return arrow_type_of(column.type)
    if dialect.holds_json(column.type):
        return pa.string()
    if name := dialect.arrow_type(column.type):
        return arrow_type(name, column.type)
    raise MilkrunError(
        f'rows from elsewhere cannot be loaded exactly into the {column.type.native} column "{column.name}" of '
        f"{target.name}; load them into a text or JSON column, and cast it in a sql task"
    )


def _as(
    values: pa.ChunkedArray, own: ColumnType, column: TargetColumn, wanted: pa.DataType, load: SourceLoad, zone: str
) -> pa.Array | pa.ChunkedArray:
    dialect, kind = load.target.dialect, column.type.kind
    if load.spec.python and own.kind != "nested" and dialect.holds_json(column.type):
        # Beside dicts and lists, a string is a JSON string.
        return pc.if_else(values.is_valid(), as_json(values.combine_chunks()), None)
    if values.type == wanted and (wanted != pa.string() or kind != "decimal" or own.kind == "decimal"):
        return values
    problem = f'{load.source} gives {own.kind} for "{column.name}", which is {dialect.type_name(column.type)}'
    advice = f"change it at the source, or alter the column of {load.target.name}"
    if (own.kind == "binary") != (kind == "binary"):
        raise MilkrunError(f"{problem}; {advice}")
    try:
        # Arrow's cast within these kinds is exact, or raises.
        if own.kind == kind and kind in ("integer", "date", "binary", "text", "timestamp", "timestamptz", "time"):
            return values.cast(wanted)
        text = as_text(values.combine_chunks())
    except pa.ArrowException as error:
        raise MilkrunError(f"{problem} and cannot hold all of it ({error}); {advice}") from error
    # `007` is no number in a column that only got numbers so far.
    typed, invalid = Converter(column.type, wanted, zone, column.origin == "inferred").convert(text)
    if invalid is not None:
        raise MilkrunError(
            f"{problem} and cannot hold {shorten(text.filter(invalid)[0].as_py(), 80)!r} exactly; {advice}"
        )
    return typed
