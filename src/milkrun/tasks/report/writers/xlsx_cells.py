"""The SQL that gives a value's cell in a worksheet. What Excel cannot hold as a number or date becomes text."""

from milkrun.core.errors import MilkrunError
from milkrun.warehouses.duckdb.dialect import DUCKDB
from milkrun.warehouses.types import ColumnType

DIGITS = 15
LONGEST_TEXT = 32_767
_DECIMALS_KEPT = 5
# Excel counts a 29 February 1900 that never was, so this is day zero only from that March on.
_DAY_ZERO = "1899-12-30"
_CONTROL = r"\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}"
_SMALL_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT", "UINTEGER")
_FORMATS = {
    "integer": "0",  # Without it, Excel shows a long number with an exponent.
    "float": "General",
    "date": "yyyy-mm-dd",
    "time": "hh:mm:ss",
    "timestamp": "yyyy-mm-dd hh:mm:ss",
    "timestamptz": "yyyy-mm-dd hh:mm:ss",
}


def default_format(column_type: ColumnType) -> str | None:
    if column_type.kind != "decimal":
        return _FORMATS.get(column_type.kind)
    scale = min(column_type.scale, 30)
    return "0" if not scale else "#,##0." + ("0" * scale if scale <= 6 else "00" + "#" * (scale - 2))


def cell(value: str, column_type: ColumnType, style: int) -> str:
    """Cells have no address, so a NULL takes an empty one. Text gets no style."""
    return _cell(value, column_type, "<c", f'<c s="{style}"')


def cell_content(value: str, column_type: ColumnType, *, rounds: bool = False) -> str:
    """All of a cell that follows `<c`, its address and its style. It is never NULL.

    `rounds`: a decimal stays a number if Excel loses only digits far behind the point.
    """
    return _cell(value, column_type, "", "", rounds=rounds)


def is_passed_over(value: str, column_type: ColumnType, *, rounds: bool = False) -> str:
    """Whether a formula might miss it: a number or date that is written as text, or an empty text."""
    text = DUCKDB.text(value, column_type)
    number, fits = _as_number(value, text, column_type, rounds=rounds)
    return f"{value} IS NOT NULL AND NOT ({fits})" if number else f"{text} = ''"


def text_length(value: str, column_type: ColumnType) -> str:
    text = DUCKDB.text(value, column_type)
    # Excel counts UTF-16 units, which only a long text is worth counting exactly.
    units = rf"length({text}) + length(regexp_replace({text}, '[^\x{{10000}}-\x{{10ffff}}]', '', 'g'))"
    return f"CASE WHEN strlen({text}) > {LONGEST_TEXT} THEN {units} ELSE length({text}) END"


def too_long(row: int, column: str, sheet: str, length: int) -> MilkrunError:
    return MilkrunError(
        f'row {row:,}, column "{column}" of the sheet "{sheet}" has {length:,} characters, '
        f"and an Excel cell holds {LONGEST_TEXT:,}; shorten it in the query, or use CSV"
    )


def _cell(value: str, column_type: ColumnType, start: str, start_of_number: str, *, rounds: bool = False) -> str:
    text, empty = DUCKDB.text(value, column_type), f"'{start}/>'"
    if column_type.kind == "boolean":
        return f"""coalesce('{start_of_number} t="b"><v>' || CAST({value} AS INTEGER) || '</v></c>', {empty})"""
    number, fits = _as_number(value, text, column_type, rounds=rounds)
    if number is None:
        return f"coalesce({_text_cell(text, start)}, {empty})"
    as_number = f"concat('{start_of_number}><v>', {number}, '</v></c>')"
    as_text = f"""'{start} t="inlineStr"><is><t>' || {text} || '</t></is></c>'"""
    return f"CASE WHEN {fits} THEN {as_number} ELSE coalesce({as_text}, {empty}) END"


def _as_number(value: str, text: str, column_type: ColumnType, *, rounds: bool) -> tuple[str | None, str]:
    """The number that Excel stores, and when it can."""
    in_range = f"{value} BETWEEN -{'9' * DIGITS} AND {'9' * DIGITS}"
    match column_type.kind:
        case "integer" | "decimal" if column_type.native in _SMALL_INTEGERS or 0 < column_type.precision <= DIGITS:
            return text, f"{value} IS NOT NULL"
        case "integer":
            return text, in_range
        case "decimal":
            digits = f"strlen(trim(replace({text}, '.', ''), '-0'))"
            kept = min(column_type.scale, _DECIMALS_KEPT) if rounds else column_type.scale
            is_small = f"abs(CAST({value} AS DOUBLE)) < 1e{DIGITS - kept - 1}"
            is_short = f"{digits} <= {DIGITS} AND abs(CAST({value} AS DOUBLE)) < 1e{DIGITS}"
            return text, f"CASE WHEN {is_small} THEN TRUE ELSE {is_short} END"
        case "float":
            return text, f"{value} = 0 OR abs(CAST({value} AS DOUBLE)) BETWEEN 1e-307 AND 9.9e307"
        case "date":
            return f"{value} - DATE '{_DAY_ZERO}'", f"{value} BETWEEN DATE '1900-03-01' AND DATE '9999-12-31'"
        case "time":
            return f"epoch_us(CAST({value} AS TIME)) // 1000 / 86400e3", f"{value} < TIME '24:00:00'"
        case "timestamp" | "timestamptz":
            # Excel has no zones, so it gets the pipeline's wall clock. It would round microseconds, perhaps
            # into the next day.
            local = f"CAST({value} AS TIMESTAMP)"
            days = f"(epoch_us({local}) - epoch_us(TIMESTAMP '{_DAY_ZERO}')) // 1000 / 86400e3"
            return days, f"{local} BETWEEN TIMESTAMP '1900-03-01' AND TIMESTAMP '9999-12-31 23:59:59'"
    return None, ""


def _text_cell(text: str, start: str) -> str:
    escaped = f"replace(replace(replace(replace({text}, '&', '&amp;'), '<', '&lt;'), '>', '&gt;'), chr(13), '&#13;')"
    run = '<r><t xml:space="preserve">'
    # `_x0041_` would be read as an escape. Cut into two runs it is not, in any reader.
    cut = f"""regexp_replace({escaped}, '_(x[0-9A-Fa-f]{{4}})', '_</t></r>{run}\\1', 'g')"""
    controls = f"if(regexp_matches(letter, '[{_CONTROL}]'), printf('_x%04X_', unicode(letter)), letter)"
    spelled = f"array_to_string(list_transform(string_split({cut}, ''), lambda letter: {controls}), '')"
    space = f"""if({text} LIKE ' %' OR {text} LIKE '% ', ' xml:space="preserve">', '>')"""
    return f"""CASE
        WHEN NOT regexp_matches({text}, '[&<>\\x00-\\x1f\\x{{fffe}}\\x{{ffff}}]|_x')
            THEN concat('{start} t="inlineStr"><is><t', {space}, {text}, '</t></is></c>')
        WHEN regexp_matches({text}, '[{_CONTROL}]|_x[0-9A-Fa-f]{{4}}')
            THEN '{start} t="inlineStr"><is>{run}' || {spelled} || '</t></r></is></c>'
        ELSE '{start} t="inlineStr"><is><t xml:space="preserve">' || {escaped} || '</t></is></c>'
    END"""
