"""The XML of the cells that are no samples, and the shared strings that they still use."""

from collections.abc import Mapping
from xml.sax.saxutils import escape, quoteattr

from lxml import etree

from milkrun.tasks.report.writers.template.book import TemplateBook, TemplateCell, TemplateSheet
from milkrun.tasks.report.writers.template.follow import Follower, Purpose
from milkrun.tasks.report.writers.template.package import Unfillable, remove, unset
from milkrun.tasks.report.writers.template.references import area_of, letters, references_in


def attributes_xml(attributes: Mapping[str, str]) -> str:
    return "".join(f" {name}={quoteattr(value)}" for name, value in attributes.items())


class KeptCells:
    def __init__(self, book: TemplateBook, follower: Follower) -> None:
        self._book, self._follower = book, follower
        # The new number of each shared string, by its old one.
        self._strings: dict[int, int] = {}

    def rows(self, sheet: TemplateSheet) -> str:
        """Of a sheet in which nothing moves."""
        return "".join(
            f'<row r="{row}"{attributes_xml(sheet.row_attributes.get(row, {}))}>'
            + "".join(
                f'<c r="{letters(column)}{row}"{self.after_address(sheet, row, column)}'
                for column in sorted(sheet.rows.get(row, ()))
            )
            + "</row>"
            for row in sorted({*sheet.rows, *sheet.row_attributes})
        )

    def after_address(self, sheet: TemplateSheet, row: int, column: int) -> str:
        cell = sheet.rows[row][column]
        if cell.hole:
            return cell.hole
        start = (f' s="{cell.style}"' if cell.style else "") + attributes_xml(cell.attributes)
        if cell.formula is not None:
            return f"{start}>{self._formula(sheet, cell, sheet.address(row, column))}</c>"
        if cell.inline is not None:
            return f'{start} t="inlineStr">{etree.tostring(cell.inline, encoding="unicode", with_tail=False)}</c>'
        if cell.value is None:
            return f"{start}/>"
        value = self._strings.setdefault(int(cell.value), len(self._strings)) if cell.kind == "s" else cell.value
        return f"{start}{attributes_xml({} if cell.kind == 'n' else {'t': cell.kind})}><v>{escape(str(value))}</v></c>"

    def _formula(self, sheet: TemplateSheet, cell: TemplateCell, where: str) -> str:
        """With no result, which would be that of the samples."""
        attributes = dict(cell.formula_attributes)
        if attributes.get("t") == "array" and "cm" not in cell.attributes:
            self._require_room(sheet, cell, where)
        for name in {"ref", "r1", "r2"} & attributes.keys():
            attributes[name] = self._follower.formula(attributes[name], sheet, where, Purpose.PLACE)
        return f"<f{attributes_xml(attributes)}>{escape(self._follower.formula(cell.formula or '', sheet, where))}</f>"

    def _require_room(self, sheet: TemplateSheet, cell: TemplateCell, where: str) -> None:
        """An array that does not spill keeps its size. With a cell for each sample, it would drop the other rows."""
        array = area_of(cell.formula_attributes["ref"])
        for reference in references_in(cell.formula or ""):
            layout = self._follower.layouts.get((reference.sheet or sheet.name).lower())
            for region in layout.regions if layout else ():
                sizes = (array.bottom - array.top + 1, array.right - array.left + 1)
                if reference.area.overlaps(region.body) and 1 < len(region.samples) in sizes:
                    raise Unfillable(
                        f"the array formula in {where} has a cell for each sample of {region.title}, and cannot grow; "
                        "make it a column of the table, or enter it as a formula that spills"
                    )

    def drop_unused_strings(self) -> None:
        if self._book.strings_part:
            root = self._book.package.xml(self._book.strings_part)
            used = [self._book.strings[number] for number in self._strings]
            remove(*root)
            root.extend(used)
            unset(root, "count")
            root.set("uniqueCount", str(len(used)))
