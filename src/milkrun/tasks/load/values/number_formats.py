"""Numbers with thousands separators or a decimal comma, and how to write them plainly."""

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.tasks.load.values import numbers
from milkrun.tasks.load.values.text import every, matches

_SPACES = r" \x{a0}\x{202f}\x{2009}'’"
_LAKHS = r"[1-9]\d?(?:,\d\d)+,\d{3}"


def _grouped(separators: str) -> str:
    return rf"[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+"


_WITH_POINT = rf"{numbers.EVIDENT}|-?(?:{_grouped(',')}|{_LAKHS}|{_grouped(_SPACES)})(?:\.\d+)?"
_WITH_COMMA = rf"-?(?:{_grouped('.')}|{_grouped(_SPACES)}|0|[1-9]\d*)(?:,\d+(?:[eE][+-]\d{{1,3}})?)?"
_UNSIGNED = rf"\d[\d.,{_SPACES}]*"
# In a column that may be text, `(1)` and `2-` are not taken for accountants' negatives.
_WITH_FRACTION = rf"{_UNSIGNED}[.,]\d+"
# A plain number that would be a thousand times as large with a decimal comma.
LIKE_THOUSANDS = r"^-?\d{1,3}\.\d{3}$"
# Phone numbers and network addresses.
_CODE = r"\d{3}[. ]\d{3}[. ]\d{3}(?:[. ]\d{3})?|\d\d?(?:\.(?:1\d\d|2[0-4]\d|25[0-5])){3}"


def written_with(mark: str | None) -> str:
    """The pattern of a number with this decimal mark, or with either."""
    number = {".": _WITH_POINT, ",": _WITH_COMMA, None: f"{_WITH_POINT}|{_WITH_COMMA}"}[mark]
    return rf"−?(?:{number})|\({_WITH_FRACTION}\)|{_WITH_FRACTION}-"


ANY = written_with(None)


def are_numbers(values: pa.Array) -> bool:
    return numbers.are_whole(values) or every(matches(values, ANY))


def are_codes(values: pa.Array) -> bool:
    return every(matches(values, _CODE))


def are_plain(values: pa.Array) -> bool:
    return numbers.only_holds(values, "0123456789.-") and not pc.any(pc.ends_with(values, "-")).as_py()


def show_point(plain: pa.Array) -> bool:
    """Whether one of these plain numbers has a point that cannot separate thousands."""
    return bool(pc.match_substring_regex(plain, r"\.(?:\d\d?|\d{4,})\z|(?:\A-?0|\d{4})\.\d").true_count)


def marks_of(values: pa.Array) -> dict[str, pa.Array]:
    """Which values show a decimal point, which a comma, and which could be read with either."""
    if every(pc.ascii_is_decimal(values)):
        return {}
    signed = with_minus(values)
    point, comma = matches(signed, _WITH_POINT), matches(signed, _WITH_COMMA)
    both = pc.and_(point, comma)
    has_point = pc.match_substring(signed, ".")
    return {
        ".": pc.and_(pc.and_not(point, comma), pc.match_substring_regex(signed, "[.,]")),
        ",": pc.and_not(comma, point),
        "1.234": pc.and_(both, has_point),
        "1,234": pc.and_(both, pc.match_substring(signed, ",")),
    }


def plainly(values: pa.Array, mark: str) -> pa.Array:
    """What is no number with this decimal mark stays no number."""
    if every(pc.ascii_is_decimal(values)):
        return values
    signed = with_minus(values)
    if mark == ".":
        return pc.if_else(matches(signed, _WITH_POINT), _ungrouped(signed, ","), signed)
    plain = pc.replace_substring(_ungrouped(signed, "."), ",", ".")
    return pc.if_else(matches(signed, _WITH_COMMA), plain, pc.replace_substring(signed, ".", "·"))


def _ungrouped(values: pa.Array, separator: str) -> pa.Array:
    if numbers.only_holds(values, "0123456789.,-"):  # Which spares the regular expression.
        return pc.replace_substring(values, separator, "")
    return pc.replace_substring_regex(values, f"[{separator}{_SPACES}]", "")


def with_minus(values: pa.Array) -> pa.Array:
    negative = rf"\A(?:−({_UNSIGNED})|\(({_UNSIGNED})\)|({_UNSIGNED})-)\z"
    signs = pc.starts_with(values, "−"), pc.starts_with(values, "("), pc.ends_with(values, "-")
    if not any(sign.true_count for sign in signs):
        return values
    return pc.replace_substring_regex(values, negative, r"-\1\2\3")
