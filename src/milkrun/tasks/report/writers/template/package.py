"""The zip file of a workbook: its parts, and the relationships between them."""

import hashlib
import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from lxml import etree

from milkrun.core.errors import MilkrunError
from milkrun.core.units import ByteSize

Element: TypeAlias = Any

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATION_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
TYPES = "[Content_Types].xml"

LARGEST_TEMPLATE = ByteSize(200_000_000)
# Parsed XML takes many times its size, so the tags are counted first.
MOST_TAGS = 5_000_000
MOST_PARTS = 10_000
_SAVE_AGAIN = "save it from Excel as an Excel Workbook"


class Unfillable(MilkrunError):
    """The template cannot be filled correctly. The caller adds the file's name."""


class Relationship(NamedTuple):
    id: str
    # The last word of its type, such as `worksheet`.
    kind: str
    # None for an address outside the file.
    part: str | None


def tag(element: Element) -> str:
    """Without its namespace."""
    return str(element.tag).rpartition("}")[2]


def every(element: Element, *tags: str) -> list[Element]:
    """At any depth and in any namespace, since Excel's later additions repeat the first names in new ones."""
    return list(element.iter(*(f"{{*}}{name}" for name in tags)))


def child(element: Element, name: str) -> Element:
    return element.find(f"{{*}}{name}")


def ensure_child(parent: Element, name: str, after: tuple[str, ...]) -> Element:
    """The child of that name. If there is none it is made, behind the last of those that must come before it."""
    if child(parent, name) is None:
        position = max((at + 1 for at, each in enumerate(parent) if tag(each) in after), default=0)
        parent.insert(position, etree.Element(etree.QName(etree.QName(parent).namespace, name)))
    return child(parent, name)


def remove(*elements: Element) -> None:
    for element in elements:
        if element is not None and element.getparent() is not None:
            element.getparent().remove(element)


def unset(element: Element, *attributes: str) -> None:
    for name in attributes:
        element.attrib.pop(name, None)


def is_on(value: str | None) -> bool:
    return value in ("1", "true")


class Package:
    def __init__(self, content: bytes) -> None:
        self.digest = hashlib.sha256(content).hexdigest()
        self.raw = _unzip(content)
        self._names = {name.lower(): name for name in self.raw}
        self._trees: dict[str, Element] = {}
        self._tags = 0

    def xml(self, part: str) -> Element:
        """Changes to the tree are kept."""
        if part not in self._trees:
            self._trees[part] = self._parse(part)
        return self._trees[part]

    def _parse(self, part: str) -> Element:
        if part not in self.raw:
            raise Unfillable(f"it is no workbook, as it has no {part}; {_SAVE_AGAIN}")
        self._tags += self.raw[part].count(b"<")
        if self._tags > MOST_TAGS:
            raise Unfillable(f"it has more XML tags than the limit of {MOST_TAGS:,}; keep only a few sample rows")
        parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
        try:
            root = etree.fromstring(self.raw[part], parser)
        except etree.XMLSyntaxError as error:
            raise Unfillable(f"its part {part} is damaged ({error.msg}); {_SAVE_AGAIN}") from error
        if root.getroottree().docinfo.doctype:
            raise Unfillable(f"its part {part} has a DOCTYPE, which no workbook has; {_SAVE_AGAIN}")
        return root

    def replace(self, part: str, root: Element) -> None:
        self._trees[part] = root

    def relationships(self, part: str) -> list[Relationship]:
        """Those of the package itself for the part ""."""
        if _relationships_of(part) not in self.raw:
            return []
        found = []
        for element in self.xml(_relationships_of(part)):
            path = posixpath.normpath(posixpath.join("/", posixpath.dirname(part), element.get("Target", "")))
            path = path.lstrip("/").lower()
            inside = self._names.get(path) or self._names.get(unquote(path))
            kind = element.get("Type", "").rpartition("/")[2]
            found.append(
                Relationship(element.get("Id"), kind, None if element.get("TargetMode") == "External" else inside)
            )
        return found

    def related(self, part: str, *kinds: str) -> list[str]:
        return [each.part for each in self.relationships(part) if each.kind in kinds and each.part]

    def unlink(self, part: str, *kinds_or_ids: str) -> None:
        """A part that nothing leads to any more is left out of the file."""
        if relationships := self.relationships(part):
            for element, each in zip(list(self.xml(_relationships_of(part))), relationships, strict=True):
                if each.kind in kinds_or_ids or each.id in kinds_or_ids:
                    remove(element)

    def reachable(self) -> dict[str, str]:
        """The kind of each part that some relationship leads to."""
        kinds: dict[str, str] = {}
        waiting = [""]
        while waiting:
            for each in self.relationships(waiting.pop()):
                if each.part and each.part not in kinds:
                    kinds[each.part] = each.kind
                    waiting.append(each.part)
        return kinds

    def of_kind(self, *kinds: str) -> list[str]:
        return [part for part, kind in self.reachable().items() if kind in kinds]

    def content_type(self, part: str) -> Element:
        """Its entry in the list of types."""
        types = self.xml(TYPES)
        for entry in every(types, "Override"):
            if entry.get("PartName", "").lower() == f"/{part.lower()}":
                return entry
        return etree.SubElement(types, types.tag.replace("Types", "Override"), PartName=f"/{part}", ContentType="")

    def contents(self) -> Iterator[tuple[str, bytes]]:
        """The parts as they are now. One that was never parsed keeps its bytes."""
        parts = list(self.reachable())
        kept = [*parts, *(name for part in ("", *parts) if (name := _relationships_of(part)) in self.raw)]
        listed = {f"/{name.lower()}" for name in kept}
        overrides = every(self.xml(TYPES), "Override")
        remove(*(entry for entry in overrides if unquote(entry.get("PartName", "")).lower() not in listed))
        for name in (TYPES, *kept):
            if name in self._trees:
                yield name, etree.tostring(self._trees[name], xml_declaration=True, encoding="UTF-8", standalone=True)
            else:
                yield name, self.raw[name]


def _relationships_of(part: str) -> str:
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def _unzip(content: bytes) -> dict[str, bytes]:
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise Unfillable(f'it is encrypted, or an old .xls file; {_SAVE_AGAIN} with no password, and use "password"')
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if len(members) > MOST_PARTS or sum(member.file_size for member in members) > LARGEST_TEMPLATE:
                raise Unfillable(
                    f"it unpacks to more than the limit of {LARGEST_TEMPLATE} or {MOST_PARTS:,} parts; "
                    "keep only a few sample rows, and compress its pictures"
                )
            if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
                raise Unfillable(f"it is compressed in a way that Excel cannot read; {_SAVE_AGAIN}")
            # With a size, so that a part which lies about its own is not unpacked to the end.
            return {member.filename: archive.open(member).read(member.file_size + 1) for member in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise Unfillable(f"it is no workbook, or it is damaged ({error}); {_SAVE_AGAIN}") from error
