"""The column types that a load may declare."""

import re

from milkrun.core.errors import suggest

# The most digits that a decimal holds on DuckDB and Snowflake, and in Arrow's decimal128.
MOST_DIGITS = 38
_KINDS = {
    spelling: spellings[0]
    for spellings in [
        ("text", "varchar", "string"),
        ("integer", "int", "bigint"),
        ("float", "double", "double precision"),
        ("boolean", "bool"),
        ("date",),
        ("time",),
        ("timestamp", "datetime"),
        ("timestamptz", "timestamp with time zone"),
    ]
    for spelling in spellings
}
_DECIMAL = re.compile(r"(?:decimal|numeric|number) ?\( ?(\d{1,3}) ?(?:, ?(\d{1,3}) ?)?\)")


def declared_type(text: str) -> tuple[str, int, int]:
    """The kind, precision and scale that a value of `columns` names."""
    spelling = " ".join(text.lower().split())
    if spelling in _KINDS:
        return _KINDS[spelling], 0, 0
    if found := _DECIMAL.fullmatch(spelling):
        precision, scale = int(found[1]), int(found[2] or 0)
        if max(scale, 1) <= precision <= MOST_DIGITS:
            return "decimal", precision, scale
    if spelling.startswith(("decimal", "numeric", "number")):
        raise ValueError(f'write "{text}" like "decimal(12,2)", in quotes, with up to {MOST_DIGITS} digits')
    raise ValueError(f'unknown type "{text}"; {suggest(text, [*_KINDS.values(), "decimal(12,2)"])}')
