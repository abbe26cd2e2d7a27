"""MySQL's types, as a result's description gives them."""

from typing import NamedTuple

from pymysql.constants import FIELD_TYPE, FLAG

from milkrun.warehouses.types import ColumnType

_BINARY_CHARSET = 63
# With their sizes on the wire.
INTEGERS = {
    FIELD_TYPE.TINY: ("tinyint", 1),
    FIELD_TYPE.SHORT: ("smallint", 2),
    FIELD_TYPE.YEAR: ("year", 2),
    FIELD_TYPE.INT24: ("mediumint", 4),
    FIELD_TYPE.LONG: ("int", 4),
    FIELD_TYPE.LONGLONG: ("bigint", 8),
}
_PLAIN = {
    FIELD_TYPE.FLOAT: ColumnType("float", native="float"),
    FIELD_TYPE.DOUBLE: ColumnType("float", native="double"),
    FIELD_TYPE.DATE: ColumnType("date", native="date"),
    FIELD_TYPE.NEWDATE: ColumnType("date", native="date"),
    FIELD_TYPE.DATETIME: ColumnType("timestamp", native="datetime"),
    FIELD_TYPE.TIMESTAMP: ColumnType("timestamptz", native="timestamp"),
    # From -838 to 838 hours: a duration, which no warehouse's time of day holds.
    FIELD_TYPE.TIME: ColumnType("other", native="time"),
    FIELD_TYPE.JSON: ColumnType("nested", native="json"),
    FIELD_TYPE.GEOMETRY: ColumnType("binary", native="geometry"),
    FIELD_TYPE.NULL: ColumnType("text", native="null"),
}
_MOST_SCALE = 38


class ResultField(NamedTuple):
    """https://mariadb.com/kb/en/result-set-packets/#column-definition-packet"""

    name: str
    code: int
    flags: int
    length: int
    scale: int
    charset: int
    # The database, table and column that it comes straight from. The table is empty for an expression.
    origin: tuple[str, str, str]

    @property
    def is_unsigned(self) -> bool:
        return bool(self.flags & FLAG.UNSIGNED)

    @property
    def is_computed_bit(self) -> bool:
        """The server sends such a number as its bits or as its digits, as the query's plan has it."""
        return self.code == FIELD_TYPE.BIT and bool(self.flags & FLAG.BINARY or not self.origin[1])

    @property
    def may_be_json(self) -> bool:
        """MariaDB describes JSON as what it is stored as: long text with a binary collation."""
        is_long_text = self.code in (FIELD_TYPE.BLOB, FIELD_TYPE.LONG_BLOB) and self.charset != _BINARY_CHARSET
        return is_long_text and bool(self.flags & FLAG.BINARY) and all(self.origin)

    @property
    def type(self) -> ColumnType:
        if self.code in INTEGERS:
            native = INTEGERS[self.code][0] + (" unsigned" if self.is_unsigned and self.code != FIELD_TYPE.YEAR else "")
            if native == "bigint unsigned":
                return ColumnType("decimal", 20, 0, native)
            return ColumnType("integer", native=native)
        if self.code == FIELD_TYPE.BIT:
            native = f"bit({self.length})"
            return ColumnType("decimal", 20, 0, native) if self.length >= 64 else ColumnType("integer", native=native)
        if self.code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
            if self.scale > _MOST_SCALE:
                return ColumnType("decimal", native="decimal")
            # The length counts the sign and the point.
            digits = max(self.length - (self.scale > 0) - (not self.is_unsigned), self.scale, 1)
            return ColumnType("decimal", digits, self.scale, f"decimal({digits},{self.scale})")
        if self.code in _PLAIN:
            return _PLAIN[self.code]
        if self.charset == _BINARY_CHARSET:
            return ColumnType("binary", native="binary")
        return ColumnType(
            "text", native="enum" if self.flags & FLAG.ENUM else "set" if self.flags & FLAG.SET else "text"
        )
