"""The notation of `trailer` and `control_text`, such as `TRAILER,{rows},{amount}`."""

import re
from typing import NamedTuple

_PART = re.compile(r"\{([^{}]*)\}|\*+|\s+|.", re.DOTALL)
_FIELD = re.compile(r"(?s)(.*?)(?::(?=[\d.])([1-9]\d?)?(?:\.(\d))?)?")
_ROWS = re.compile(r"rows(?: ?\+ ?(\d{1,3}))?")
# It takes all the digits, so that a `*` beside it cannot make 13 of 113.
_COUNT = r"(?<!\d)\d{1,30}(?:[.,']\d{3}){0,5}(?!\d)"
_SUM = r"(?<![\d(+−-])[-+−($€£¥]{0,3}\d(?:[\d.,'’ \xa0\u202f]{0,40}\d)?(?!\d)(?: ?[$€£¥])?[-)]?"
LONGEST_TEXT = 2000


class ControlField(NamedTuple):
    # The column whose sum it is. None for the count of rows.
    column: str | None
    # What the count includes beyond the rows, such as the header.
    extra_rows: int = 0
    # The last digits are decimals, though no mark shows it.
    implied_decimals: int = 0


class ControlText:
    """Raises ValueError, with what to write instead."""

    def __init__(self, notation: str) -> None:
        self.notation = notation
        self.fields: list[ControlField] = []
        # What stands between the stars.
        stretches, is_open = [""], False
        for part in _PART.finditer(notation.strip()):
            if part[1] is not None:
                field, width = _field(part[1])
                if is_open and not width:
                    raise ValueError(
                        f"nothing shows where {part[0]} starts; give widths, as in {{rows:6}}{{amount:12}}"
                    )
                self.fields.append(field)
                figure = rf"[-+\d., ]{{{width}}}" if width else _SUM if field.column else _COUNT
                if part.string.startswith(",", part.end()) and not width:  # Then a comma most likely ends it.
                    figure = f"{figure.replace('.,', '.')}|{figure}"
                if not stretches[-1]:  # A star must not take the start of a figure.
                    figure = rf"(?<!\d[.,])(?:{figure})"
                stretches[-1] += f"({figure})" if width else rf"\s*+({figure})\s*?"
            elif part[0] in "{}":
                raise ValueError(f'a "{part[0]}" has no partner; write {{rows}} for the count, or {{COLUMN}} for a sum')
            elif part[0][0] == "*":
                stretches.append("")
            else:
                stretches[-1] += r"\s+" if part[0].isspace() else re.escape(part[0])
            is_open = part[1] is not None and not width
        if not notation.strip("* \t\r\n"):
            raise ValueError('this would fit any line; write it like "TRAILER,{rows},{amount}"')
        first, *others = stretches
        # Each stretch keeps the first place that it fits, so that many stars take no longer than one.
        middle = "".join(f"(?>.*?{stretch})" for stretch in others[:-1])
        self._pattern = re.compile(first + middle + (f".*?{others[-1]}" if others else "") + r"\s*", re.DOTALL)

    def read(self, text: str) -> list[tuple[ControlField, str]] | None:
        """Each field with its figure as it is written. None if the text is of another form."""
        text = text[: LONGEST_TEXT + 1]
        found = len(text) <= LONGEST_TEXT and (self._pattern.fullmatch(text) or self._pattern.fullmatch(text.strip()))
        return list(zip(self.fields, map(str.strip, found.groups()), strict=True)) if found else None


def _field(text: str) -> tuple[ControlField, int]:
    found = _FIELD.fullmatch(text)
    assert found
    name, width, decimals = found[1].strip(), int(found[2] or 0), int(found[3] or 0)
    if not name:
        raise ValueError(f"{{{text}}} names nothing; write {{rows}} for the count, or {{COLUMN}} for a sum")
    if not (rows := _ROWS.fullmatch(name)):
        return ControlField(name, implied_decimals=decimals), width
    if decimals:
        raise ValueError("a count has no decimals; write it like {rows:6}")
    return ControlField(None, int(rows[1] or 0)), width
