"""Looks into a finished workbook: all its text, its XML against the standard's schemas, and LibreOffice's results."""

import html
import io
import re
import shutil
import subprocess
import zipfile
from functools import cache

from lxml import etree
from support.project import shared_file
from support.servers import require

_DRAWING = "http://schemas.openxmlformats.org/drawingml/2006"
_SCHEMAS = {
    "http://schemas.openxmlformats.org/spreadsheetml/2006/main": "sml.xsd",
    f"{_DRAWING}/chart": "dml-chart.xsd",
    f"{_DRAWING}/spreadsheetDrawing": "dml-spreadsheetDrawing.xsd",
    f"{_DRAWING}/main": "dml-main.xsd",
}
_COMPATIBILITY = "{http://schemas.openxmlformats.org/markup-compatibility/2006}"


def parts_of(workbook):
    """It takes a path or bytes."""
    with zipfile.ZipFile(io.BytesIO(workbook) if isinstance(workbook, bytes) else workbook) as archive:
        assert len(set(archive.namelist())) == len(archive.namelist())
        return {name: archive.read(name) for name in archive.namelist()}


def texts_of(workbook):
    """Each part's name and text: as it stands, without its tags, and read as UTF-16."""
    for name, content in parts_of(workbook).items():
        text = content.decode(errors="replace")
        forms = (text, html.unescape(re.sub("<[^>]*>", "", text)), content.decode("utf-16-le", errors="replace"))
        yield name, "\n".join(forms)


def found_in(workbook, *words):
    """Which of the words stand in which parts."""
    return [(name, word) for name, text in texts_of(workbook) for word in words if word in text]


@cache
def _schema(file):
    return etree.XMLSchema(etree.parse(shared_file(f"ooxml/{file}")))


def schema_errors(workbook):
    """As a reader sees the parts that knows only the standard, and so drops what is marked as ignorable."""
    errors = []
    for name, content in parts_of(workbook).items():
        if not name.endswith((".xml", ".rels")):
            continue
        root = etree.fromstring(content, etree.XMLParser(huge_tree=True))
        if file := _SCHEMAS.get(etree.QName(root).namespace):
            # A prefix that is listed but not declared makes Excel refuse the file.
            ignored = [f"{{{root.nsmap[prefix]}}}*" for prefix in root.get(f"{_COMPATIBILITY}Ignorable", "").split()]
            etree.strip_elements(root, f"{_COMPATIBILITY}*", *ignored)
            # Excel itself writes xml:space, which the schemas leave out.
            etree.strip_attributes(root, f"{_COMPATIBILITY}*", "{http://www.w3.org/XML/1998/namespace}space", *ignored)
            if not _schema(file).validate(root):
                errors += [(name, re.sub(r"\{http[^}]*\}", "", each.message)) for each in _schema(file).error_log]
    return errors


def converted(files, folder, to="xlsx"):
    """The files as LibreOffice saves them after it has calculated them. Their names must differ."""
    require(shutil.which("soffice"), "LibreOffice", "install it to run this test")
    own_profile = f"-env:UserInstallation={(folder.parent / 'libreoffice').as_uri()}"
    command = ["soffice", own_profile, "--headless", "--convert-to", to, "--outdir", folder, *files]
    subprocess.run(command, check=True, capture_output=True, timeout=600)
    return [folder / f"{file.stem}.{to}" for file in files]


def rezipped(workbook, changes):
    """`changes` has, for a part, its new text, or a pair of a text in it and what replaces that, or a list of pairs."""
    parts = parts_of(workbook)
    for name, change in changes.items():
        if isinstance(change, str | bytes):
            parts[name] = change
            continue
        for old, new in change if isinstance(change, list) else [change]:
            assert old.encode() in parts[name], f"{old} is not in {parts[name]}"
            parts[name] = parts[name].replace(old.encode(), new.encode(), 1)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()
