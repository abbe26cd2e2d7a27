"""How dates, times and the like are spelled for the databases that milkrun only reads."""

import math
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from milkrun.core.errors import MilkrunError


def typed_literal(value: object, dialect: str) -> str | None:
    """None where the usual spelling holds."""
    if isinstance(value, float) and dialect in ("mysql", "sqlite", "tsql"):
        if not math.isfinite(value):
            raise MilkrunError(f"{dialect} has no way to write the number {value}; give the template another value")
        return f"({value!r}{'' if 'e' in repr(value) else 'e0'})"
    if isinstance(value, bool) and dialect in ("sqlite", "tsql", "oracle"):
        return str(int(value))
    spell = {"mysql": _mysql, "sqlite": _sqlite, "tsql": _tsql, "oracle": _oracle, "ansi": _ansi}.get(dialect)
    return spell(value) if spell else None


def _mysql(value: object) -> str | None:
    match value:
        # It has no literal with a zone. A named zone is the pipeline's, and so the session's.
        case datetime() if value.tzinfo and not isinstance(value.tzinfo, ZoneInfo):
            return f"CONVERT_TZ({_ansi(value.astimezone(UTC).replace(tzinfo=None))}, '+00:00', @@session.time_zone)"
        case datetime():
            return _ansi(value.replace(tzinfo=None))
        case bytes():
            return f"X'{value.hex()}'"
    return None


def _sqlite(value: object) -> str | None:
    """As its own date functions write them."""
    match value:
        case datetime():
            return f"'{value.replace(tzinfo=None).isoformat(' ')}'"
        case date() | time():
            return f"'{value.isoformat()}'"
        case timedelta():
            return f"'{value.total_seconds():+f} seconds'"
        case bytes():
            return f"X'{value.hex()}'"
    return None


def _tsql(value: object) -> str | None:
    match value:
        case datetime():
            return f"CAST('{value.isoformat()}' AS {'DATETIMEOFFSET' if value.tzinfo else 'DATETIME2'})"
        case date() | time():
            return f"CAST('{value.isoformat()}' AS {'DATE' if isinstance(value, date) else 'TIME'})"
        case timedelta():
            raise MilkrunError("SQL Server has no intervals; use DATEADD, or add the duration inside the {{ … }}")
        case bytes():
            return f"0x{value.hex()}"
    return None


def _oracle(value: object) -> str | None:
    match value:
        case datetime() if value.tzinfo:
            return f"TIMESTAMP '{value.replace(tzinfo=None).isoformat(' ')} {value.isoformat()[-6:]}'"
        case timedelta():
            return f"NUMTODSINTERVAL({value.total_seconds():f}, 'SECOND')"
        case float():
            return f"TO_BINARY_DOUBLE('{value!r}')" if not math.isfinite(value) else f"({value!r}d)"
    return _ansi(value)


def _ansi(value: object) -> str | None:
    return f"TIMESTAMP '{value.isoformat(' ')}'" if isinstance(value, datetime) else None
