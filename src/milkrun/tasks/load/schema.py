"""Decides the table's columns after this load: which are new, and which widen."""

from decimal import Decimal
from typing import NamedTuple

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError, suggest
from milkrun.core.text import some
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import FILE_COLUMN
from milkrun.tasks.load.read import ParsedFiles
from milkrun.tasks.load.target import Target, TargetColumn, same_type
from milkrun.tasks.load.values.numbers import FLOAT_DIGITS
from milkrun.tasks.load.values.types import TEXT, Evidence
from milkrun.warehouses.types import Kind


class SchemaPlan(NamedTuple):
    # The columns that the files fill, by name in lower case.
    columns: dict[str, TargetColumn]
    warnings: list[str]


def plan_columns(context: TaskContext, spec: Load, target: Target, reading: ParsedFiles) -> SchemaPlan:
    names, warnings = _match_headers(spec, target, reading)
    if reading.rejects.skipped:
        return SchemaPlan({}, [])
    for by, named in {"columns": spec.columns, "decimal": spec.decimal}.items():
        for name in named if isinstance(named, dict) else ():
            if name.lower() not in names and name.lower() not in target.columns:
                raise MilkrunError(f'"{by}" names "{name}", which no file has; {suggest(name, names.values())}')
    for key in set(map(str.lower, spec.key)) - set(target.columns):
        if key in names and reading.evidence[key].after_point:  # As numbers, the keys 1.1 and 1.10 would be one.
            reading.evidence[key] = TEXT
            reading.spellings.load_as_written(key)
    columns = {key: planned_column(context, target, name, reading.evidence[key]) for key, name in names.items()}
    if target.existing and (added := [names[key] for key in names if key not in target.columns]):
        warnings.append(f"added to {target.name}: {_listed(added)}")
    for key, column in columns.items():
        if key in target.columns and column.type.kind == "text" != target.columns[key].type.kind:
            warnings.append(f'the column "{column.name}" of {target.name} is text from now on, as "columns" declares')
    return SchemaPlan(columns, warnings)


def _match_headers(spec: Load, target: Target, reading: ParsedFiles) -> tuple[dict[str, str], list[str]]:
    known = {key: column.name for key, column in target.columns.items() if key != FILE_COLUMN}
    filled: dict[str, str] = {}
    lacking: dict[str, list[str]] = {}
    ignored: dict[str, str] = {}
    for number, header in reading.headers.items():
        file, brought = reading.names[number], {name.lower(): name for name in header}
        absent = [name for key, name in known.items() if key not in brought]
        new = {key: name for key, name in brought.items() if key not in known}
        if not header and not reading.row_counts[number]:  # Such as the JSON [].
            continue
        if problem := _header_problem(spec, target, header, absent, list(new.values()) if known else []):
            reading.rejects.refuse_file(number, refusal(f"{file} {problem[0]}", problem[1], file=file))
            continue
        if absent:
            lacking.setdefault(_listed(absent), []).append(file)
        (ignored if known and spec.new_columns == "ignore" else known).update(new)
        filled |= {key: known[key] for key in brought if key in known}
    warnings = [f"no values for {absent} in {some(files)}" for absent, files in lacking.items()]
    return filled, warnings + ([f"left out: {_listed(list(ignored.values()))}"] if ignored else [])


def _header_problem(
    spec: Load, target: Target, header: list[str], absent: list[str], new: list[str]
) -> tuple[str, list[Advice]] | None:
    if absent and new:
        return (
            f"lacks {_listed(absent)} and brings {_listed(new)}, which looks like a rename; "
            f"correct its header, or rename or add the column in {target.name}"
        ), []
    if new and spec.new_columns == "fail":
        ways = [Advice("to add it", {"new_columns": "add"}), Advice("to leave it out", {"new_columns": "ignore"})]
        return f"brings {_listed(new)}, which {target.name} does not have", ways
    for name in spec.key:
        if name.lower() not in map(str.lower, header):
            return f'has no column "{name}" for the key; {suggest(name, header)}', []
    return None


def _listed(names: list[str]) -> str:
    return some([f'"{name}"' for name in names])


def planned_column(context: TaskContext, target: Target, name: str, evidence: Evidence) -> TargetColumn:
    column = target.columns.get(name.lower())
    name = target.dialect.new_name(name) if column is None else column.name
    if column is None and name.lower() in target.declared:
        return TargetColumn(name, target.declared[name.lower()], "declared")
    inferred = TargetColumn(name, evidence.type, "inferred" if evidence.has_values else "empty")
    if column is None:
        return inferred
    if column.origin == "inferred" and name.lower() in target.declared:  # It is to become text.
        return column._replace(type=target.declared[name.lower()])
    if column.origin == "declared" or not evidence.has_values:
        return column
    if column.origin == "empty":  # A statement may have filled it since.
        filled = _ask(context, target, "count(NULLIF(trim({}), ''))", name)
        return column._replace(origin="inferred") if filled else inferred
    return _widened(context, target, column, evidence)


def _widened(context: TaskContext, target: Target, column: TargetColumn, evidence: Evidence) -> TargetColumn:
    kind, precision, scale, _ = column.type
    if kind == "date" and evidence.type.kind == "timestamp":
        return column._replace(type=evidence.type)
    fits_decimal = evidence.after_point <= scale and evidence.before_point <= precision - scale
    if kind not in ("integer", "decimal") or (kind in evidence.kinds and (kind == "integer" or fits_decimal)):
        return column
    extremes = (_ask(context, target, f"{end}({{}})", column.name) for end in ("min", "max"))
    before = max(len(str(abs(int(extreme or 0)))) for extreme in extremes)
    kinds: frozenset[Kind] = frozenset(["decimal", "float"] if before + scale <= FLOAT_DIGITS else ["decimal"])
    # Exact sums matter more than the spelling `1e-05`, so the column stays decimal if it can.
    wider = Evidence(kinds, before, scale).joined(evidence._replace(has_exponents=False)).type
    if not wider.is_number or same_type(wider, column.type):
        return column
    return column._replace(type=target.dialect.widened(column.type, wider))


def _ask(context: TaskContext, target: Target, aggregate: str, column: str) -> int | Decimal | None:
    with context.warehouse(only_reads=True) as warehouse:
        selected = aggregate.format(target.dialect.name(column))
        answer: int | Decimal | None = warehouse.value(f"SELECT {selected} FROM {target.dialect.table(target.place)}")
    context.resources.release_idle()
    return answer
