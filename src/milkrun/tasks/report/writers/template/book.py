"""What a template holds: its sheets with their cells and tables, and its names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from lxml import etree

from milkrun.tasks.report.writers.template.package import (
    MAIN,
    RELATION_ID,
    Element,
    Package,
    Unfillable,
    child,
    every,
    is_on,
)
from milkrun.tasks.report.writers.template.references import (
    Area,
    Corner,
    area_of,
    copied,
    letters,
    only_reference,
    with_table_name,
)


@dataclass(slots=True)
class TemplateCell:
    style: int = 0
    # Its `t`, and what it holds: the text of `v`, or the element `is`.
    kind: str = "n"
    value: str | None = None
    inline: Element = None
    formula: str | None = None
    formula_attributes: dict[str, str] = field(default_factory=dict)
    # Those that mark a spilling formula, or a picture in the cell.
    attributes: dict[str, str] = field(default_factory=dict)
    # The column of `values` that goes here, as a hole for all of the cell that follows its address.
    hole: str | None = None

    @property
    def is_constant(self) -> bool:
        return self.formula is None and (self.value is not None or self.inline is not None)

    @property
    def is_blank(self) -> bool:
        return self.formula is None and self.hole is None and not self.is_constant

    def clear(self) -> None:
        self.kind, self.value, self.inline = "n", None, None
        self.attributes.pop("vm", None)


@dataclass
class TemplateTable:
    name: str
    root: Element
    area: Area

    @property
    def body(self) -> Area:
        above, below = int(self.root.get("headerRowCount", 1)), int(self.root.get("totalsRowCount", 0))
        return self.area._replace(top=self.area.top + above, bottom=self.area.bottom - below)


class TemplateSheet:
    def __init__(self, package: Package, name: str, part: str) -> None:
        self.name, self.part = name, part
        self.root = _with_default_namespace(package, part)
        self.rows: dict[int, dict[int, TemplateCell]] = {}
        self.row_attributes: dict[int, dict[str, str]] = {}
        self.merged = [area_of(each.get("ref")) for each in every(self.root, "mergeCell")]
        self.tables = [
            TemplateTable(root.get("displayName") or root.get("name"), root, area_of(root.get("ref")))
            for root in map(package.xml, package.related(part, "table"))
        ]
        self._read_cells()

    def _read_cells(self) -> None:
        data = child(self.root, "sheetData")
        row = 0
        for element in data:
            row, column = int(element.get("r", row + 1)), 0
            plain = {name: value for name, value in element.items() if name not in ("r", "spans") and name[0] != "{"}
            self.row_attributes[row] = plain
            for each in element.iterchildren(f"{{{MAIN}}}c"):
                column = Corner.read(each.get("r")).column if each.get("r") else column + 1
                self.rows.setdefault(row, {})[column] = _cell(each)
        data.clear()
        self._spell_out_shared_formulas()
        for table in self.tables:
            for _, _, cell in self.cells(table.area):
                cell.formula = cell.formula and with_table_name(cell.formula, table.name)
        for _, _, cell in self.cells():
            if cell.formula is not None:
                cell.clear()
                # The other cells of an array hold its saved results as if they were typed in.
                if "ref" in cell.formula_attributes:
                    self.clear(area_of(cell.formula_attributes["ref"]))

    def _spell_out_shared_formulas(self) -> None:
        """Cells that share a formula may move apart."""
        sharing = [each for each in self.cells() if each[2].formula_attributes.get("t") == "shared"]
        first = {cell.formula_attributes["si"]: (row, at, cell.formula) for row, at, cell in sharing if cell.formula}
        for row, column, cell in sharing:
            top, left, formula = first[cell.formula_attributes["si"]]
            cell.formula, cell.formula_attributes = copied(formula, row - top, column - left), {}

    def cells(self, area: Area | None = None) -> Iterator[tuple[int, int, TemplateCell]]:
        is_short = area and area.bottom - area.top < len(self.rows)
        for row in range(area.top, area.bottom + 1) if area and is_short else self.rows:
            for column, cell in self.rows.get(row, {}).items():
                if area is None or area.holds(row, column):
                    yield row, column, cell

    def runs(self, outside: Sequence[Area] = ()) -> Iterator[tuple[int, list[int]]]:
        """The row and the columns of cells that stand side by side, with no blank one between them."""
        for row, cells in self.rows.items():
            used = (
                at for at, cell in cells.items() if not cell.is_blank and not any(it.holds(row, at) for it in outside)
            )
            for _, run in groupby(enumerate(sorted(used)), lambda counted: counted[1] - counted[0]):
                yield row, [column for _, column in run]

    def cell(self, row: int, column: int) -> TemplateCell:
        """A cell that was never written has the style of its row, or else of its column."""
        if found := self.rows.get(row, {}).get(column):
            return found
        if is_on(self.row_attributes.get(row, {}).get("customFormat")):
            return TemplateCell(int(self.row_attributes[row].get("s", 0)))
        for each in self.root.iterfind("{*}cols/{*}col"):
            if int(each.get("min")) <= column <= int(each.get("max")):
                return TemplateCell(int(each.get("style", 0)))
        return TemplateCell()

    def clear(self, area: Area) -> None:
        for _, _, cell in self.cells(area):
            cell.clear()

    def address(self, row: int, column: int) -> str:
        return f"{self.name}!{letters(column)}{row}"


class TemplateBook:
    def __init__(self, package: Package) -> None:
        self.package = package
        self.part = next(iter(package.related("", "officeDocument")), "xl/workbook.xml")
        self.root = package.xml(self.part)
        if self.root.tag != f"{{{MAIN}}}workbook":
            raise Unfillable("it is no workbook, or a Strict Open XML one; save it from Excel as an Excel Workbook")
        links = {each.id: each for each in package.relationships(self.part)}
        listed = [(each.get("name"), links[each.get(RELATION_ID)]) for each in child(self.root, "sheets")]
        # Sheets of charts too, since a name's scope is a position in this list.
        self.order = [name for name, _ in listed]
        self.sheets = {
            name.lower(): TemplateSheet(package, name, link.part)
            for name, link in listed
            if link.kind == "worksheet" and link.part
        }
        self.names = every(self.root, "definedName")
        # As the template has them, since the elements get holes.
        self._meanings = [(each.get("name").lower(), each.text or "") for each in self.names]
        self.strings_part = next(iter(package.related(self.part, "sharedStrings")), None)
        self.strings = every(package.xml(self.strings_part), "si") if self.strings_part else []
        self.counts_from_1904 = any(is_on(each.get("date1904")) for each in every(self.root, "workbookPr"))

    def text(self, cell: TemplateCell) -> str | None:
        """None for a cell that holds anything else."""
        if not cell.is_constant or cell.kind not in ("s", "str", "inlineStr"):
            return None
        holder = self.strings[int(cell.value or 0)] if cell.kind == "s" else cell.inline
        if holder is None:
            return cell.value
        return unescaped("".join(each.text or "" for each in (*holder.findall("{*}t"), *holder.findall("{*}r/{*}t"))))

    def named(self, name: str) -> list[tuple[TemplateSheet, Area]]:
        """A name may be defined for the workbook, and again for each sheet."""
        found = []
        for defined, meaning in self._meanings:
            if defined == name.lower():
                reference = only_reference(meaning)
                if reference is None or reference.sheet.lower() not in self.sheets:
                    raise Unfillable(f'the name "{name}" stands for {meaning}; point it at cells of this workbook')
                found.append((self.sheets[reference.sheet.lower()], reference.area))
        return found

    def has_name(self, sheet: TemplateSheet, row: int, column: int) -> bool:
        return (sheet.name, row, column) in self.cell_names

    @cached_property
    def places(self) -> list[tuple[str, TemplateSheet, Area]]:
        """The names that stand for cells, in lower case, without those that Excel keeps for itself."""
        return [
            (name, self.sheets[reference.sheet.lower()], reference.area)
            for name, meaning in self._meanings
            if not name.startswith("_xl") and (reference := only_reference(meaning))
            if reference.sheet.lower() in self.sheets
        ]

    @cached_property
    def cell_names(self) -> dict[tuple[str, int, int], str]:
        """Those that a value could fill, by their sheet, row and column."""
        return {
            (sheet.name, area.top, area.left): name
            for name, sheet, area in self.places
            if area[:2] == area[2:] or area in sheet.merged
        }

    def typed(self, sheet: TemplateSheet, row: int, left: int, right: int) -> dict[int, bool]:
        """For each of these columns in which something is typed, whether that is a figure and not text."""
        cells = sheet.cells(Area(row, left, row, right))
        return {column: self.text(cell) is None for _, column, cell in cells if cell.is_constant}

    def user_of(self, name: str) -> str | None:
        """The address of a cell whose formula has this name."""
        used = re.compile(rf"(?i)(?<![\w.]){re.escape(name)}(?![\w.(])")
        for sheet in self.sheets.values():
            for row, column, cell in sheet.cells():
                if cell.formula and used.search(cell.formula):
                    return sheet.address(row, column)
        return None

    @property
    def own_names(self) -> list[str]:
        """Without those that Excel keeps for itself."""
        return [name for each in self.names if not (name := each.get("name")).startswith("_xl")]


def unescaped(text: str) -> str:
    return re.sub("_x([0-9A-Fa-f]{4})_", lambda code: chr(int(code[1], 16)), text)


def _cell(element: Element) -> TemplateCell:
    cell = TemplateCell(int(element.get("s", 0)), element.get("t", "n"))
    cell.attributes = {name: value for name, value in element.items() if name in ("cm", "vm", "ph")}
    for each in element:
        if each.tag == f"{{{MAIN}}}v":
            cell.value = each.text
        elif each.tag == f"{{{MAIN}}}f":
            cell.formula = each.text or ""
            cell.formula_attributes = {name: value for name, value in each.items() if name[0] != "{"}
        elif each.tag == f"{{{MAIN}}}is":
            cell.inline = each
    return cell


def _with_default_namespace(package: Package, part: str) -> Element:
    """Rows are written with no prefix, whatever the program that saved the template used."""
    root = package.xml(part)
    if root.nsmap.get(None) != MAIN:
        others = {prefix: uri for prefix, uri in root.nsmap.items() if prefix and uri != MAIN}
        plain = etree.Element(root.tag, dict(root.attrib), nsmap={None: MAIN, **others})
        plain.extend(root)
        package.replace(part, plain)
    return package.xml(part)
