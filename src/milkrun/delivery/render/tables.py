"""The first rows of an inline sheet, as a table."""

from collections.abc import Sequence
from typing import NamedTuple

from milkrun.core.formats import NUMBERS, formatted
from milkrun.core.text import count, shorten
from milkrun.delivery.render.brand import Look, text_on
from milkrun.delivery.render.kpis import figure_text
from milkrun.delivery.render.style import INK, RULE, as_html, note, scrolling
from milkrun.state.excerpts import TABLE_ROWS, Excerpt, Figure

# Gmail clips a mail whose HTML passes about 100 KB, and a phone has little width.
_COLUMNS, _CHARACTERS = 8, 80
# In pixels: the size of the text and the space beside it, on a wide screen and on a phone.
WIDE, NARROW = (13, 6), (12, 4)
# A longer word may be broken anywhere, and a longer text is not squeezed narrower.
_LONGEST_WORD, _NARROWEST_TEXT = 20, 12
_UNBROKEN = (*NUMBERS, "date")
_USUAL = frozenset("0123456789abcdefghknopqrsuvxyz")
_MARK = "*"

ON_A_PHONE = f".rows{{font-size:{NARROW[0]}px!important}}.rows th,.rows td{{padding:6px {NARROW[1]}px!important}}"


class ShownTable(NamedTuple):
    """What is shown of a sheet's rows, as texts."""

    excerpt: Excerpt
    header: list[str]
    rows: list[list[str]]
    # Empty if there are none.
    totals: list[str]
    # Of each cell of `rows`.
    fills: list[list[str | None]]

    def least_width(self, size: int, padding: int) -> int:
        """In pixels, with its texts wrapped. The reader's font is not known, so this errs on the wide side."""

        def ems(cell: str, kind: str) -> float:
            if kind in _UNBROKEN:
                return _ems(cell)
            return max(map(_ems, [cell[:_NARROWEST_TEXT], *(word[:_LONGEST_WORD] for word in cell.split())]))

        widths = (
            max(ems(heading, "text"), *(ems(row[at], kind) for row in self._lines), 0)
            for at, (heading, kind) in enumerate(zip(self.header, self.excerpt.kinds, strict=False))
        )
        return round(sum(width * size + 2 * padding for width in widths))

    @property
    def _lines(self) -> list[list[str]]:
        return [*self.rows, self.totals] if self.totals else self.rows

    @property
    def notes(self) -> str:
        rows, columns = self.excerpt.total_rows, len(self.excerpt.columns)
        if not rows:
            return "No rows."
        cuts = [
            f"the first {shown} of {count(total, noun)}"
            for shown, total, noun in ((TABLE_ROWS, rows, "row"), (_COLUMNS, columns, "column"))
            if total > shown
        ]
        of_all = " The totals are those of all rows." if self.totals and rows > TABLE_ROWS else ""
        return f"Showing {' and '.join(cuts)}.{of_all}" if cuts else ""

    def text(self) -> str:
        lines, notes = [self.header, *self._lines], [self.notes]
        if any(map(any, self.fills)):
            marks = ["", *(_MARK * any(fills) for fills in self.fills), ""]
            lines = [[*line, mark] for line, mark in zip(lines, marks, strict=False)]
            notes.append(f"{_MARK} marks a highlighted row.")
        to_the_right = [kind in NUMBERS for kind in self.excerpt.kinds[:_COLUMNS]] + [False]
        table = aligned(lines, to_the_right, has_totals=bool(self.totals))
        return "\n\n".join(filter(None, [table, " ".join(filter(None, notes))]))

    def html(self, look: Look, name: str) -> str:
        """`name` is the class by which `as_cards` finds it."""
        kinds = self.excerpt.kinds

        def cell(at: int, text: str, style: str, *, is_heading: bool = False) -> str:
            if any(len(word) > _LONGEST_WORD for word in text.split()) and (is_heading or kinds[at] not in _UNBROKEN):
                style += "word-break:break-all;"
            elif not is_heading and (kinds[at] in _UNBROKEN or ("-" in text and " " not in text)):
                style += "white-space:nowrap;"
            tag, align = "th" if is_heading else "td", "right" if kinds[at] in NUMBERS else "left"
            label = f'<small style="display:none;mso-hide:all;">{as_html(self.header[at])} </small>'
            content = as_html(text) if is_heading or not text else label + as_html(text)
            return f'<{tag} align="{align}" style="{style}">{content}</{tag}>'

        def filled(fill: str | None) -> str:
            ink = f"color:{text_on(fill)};" if fill and text_on(fill) != INK else ""
            return f"border-bottom:1px solid {RULE};" + (f"background-color:{fill};{ink}" if fill else "")

        heading = f"background-color:{look.accent};color:{look.on_accent};"
        lines = [
            '<tr class="head">' + "".join(cell(*each, heading, is_heading=True) for each in enumerate(self.header))
        ]
        for row, fills in zip(self.rows, self.fills, strict=True):
            start = f'<tr style="background-color:{fills[0]};">' if fills[0] and len(set(fills)) == 1 else "<tr>"
            lines.append(start + "".join(cell(at, text, filled(fills[at])) for at, text in enumerate(row)))
        if self.totals:
            total = f"font-weight:bold;border-top:2px solid {look.accent_text};"
            cells = [cell(*each, total) for each in enumerate(self.totals)]
            if (at := _label_at(self.excerpt)) is not None:
                cells[at] = f'<td style="{total}">{self.totals[at]}</td>'
            lines.append(f'<tr style="background-color:{look.tint};">{"".join(cells)}')
        table = (
            f'<table class="rows {name}" width="100%" cellpadding="{WIDE[1]}" cellspacing="0" style="margin:0 0 14px;'
            f'border-collapse:collapse;font-size:{WIDE[0]}px;line-height:18px;">{"</tr>".join(lines)}</tr></table>'
        )
        return scrolling(table) + (note(self.notes) if self.notes else "")

    def as_cards(self, name: str) -> str:
        """CSS for a screen that is too narrow: each row becomes a card, with a label above each value."""
        kinds = self.excerpt.kinds
        widths = (len(cell) for row in self._lines for cell, kind in zip(row, kinds, strict=False) if kind in _UNBROKEN)
        longest = max(widths, default=0)
        width = "33.3%" if longest <= 12 and len(self.header) > 4 else "50%" if longest <= 19 else "100%"
        return (
            f".{name},.{name} tbody,.{name} tr{{display:block!important}}.{name} tr.head{{display:none!important}}"
            f".{name} tr{{padding:5px 0;border-top:1px solid #c9d0d8;font-size:{WIDE[0]}px}}"
            f".{name} td{{display:inline-block!important;box-sizing:border-box;width:{width};padding:3px 6px!important;"
            "border:0!important;text-align:left!important;vertical-align:top;white-space:normal!important}"
            f".{name} small{{display:block!important;font-size:11px;line-height:15px;font-weight:normal;opacity:.75}}"
        )


def table_of(excerpt: Excerpt) -> ShownTable | None:
    """None for a sheet whose only row is all in its KPIs."""

    def cell(text: str | None, at: int) -> str:
        shown = formatted(text, excerpt.kinds[at], excerpt.formats.get(excerpt.columns[at]))
        return shown if excerpt.kinds[at] in NUMBERS else shorten(shown, _CHARACTERS)

    in_kpis = {(name, each.text) for each in excerpt.kpis for name in (each.name, each.label)}
    if excerpt.total_rows == 1 and in_kpis.issuperset(zip(excerpt.columns, excerpt.rows[0], strict=True)):
        return None
    rows = [[cell(text, at) for at, text in enumerate(row[:_COLUMNS])] for row in excerpt.rows[:TABLE_ROWS]]
    fills = [row[:_COLUMNS] for row in excerpt.fills[:TABLE_ROWS]] or [[None] * len(row) for row in rows]
    totals = list(map(_total, excerpt.totals[:_COLUMNS])) if rows and any(excerpt.totals[:_COLUMNS]) else []
    if totals and (at := _label_at(excerpt)) is not None:
        totals[at] = "Total"
    return ShownTable(excerpt, excerpt.columns[:_COLUMNS], rows, totals, fills)


def _ems(text: str) -> float:
    return sum(
        0.34 if each in " .,:-/()ijlt" else 0.6 if each in _USUAL else 0.76 if each < "\u2e80" else 1 for each in text
    )


def _label_at(excerpt: Excerpt) -> int | None:
    return next((at for at, total in enumerate(excerpt.totals[:_COLUMNS]) if not total), None)


def _total(total: Figure | None) -> str:
    """A figure that is no sum says what it is."""
    if not total:
        return ""
    return figure_text(total) if total.function in ("sum", "") else f"{total.function} {figure_text(total)}"


def aligned(rows: list[list[str]], to_the_right: Sequence[bool], *, has_totals: bool = False) -> str:
    """Columns of plain text, with a rule below the first row."""
    rows = [[" ".join(cell.splitlines()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for at in (1, -1) if has_totals else (1,):
        rows.insert(
            at, [("-" if heading or width > 1 else " ") * width for heading, width in zip(rows[0], widths, strict=True)]
        )
    return "\n".join(
        "  ".join((cell.rjust if to_the_right[at] else cell.ljust)(widths[at]) for at, cell in enumerate(row)).rstrip()
        for row in rows
    )
