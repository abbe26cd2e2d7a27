"""Reads PDF files back, with pypdf and with poppler."""

import io
import re
import shutil
import subprocess
from html import unescape
from typing import NamedTuple

import pytest
from pypdf import PdfReader
from pypdf.generic import IndirectObject, StreamObject


def only_pdf(project):
    (path,) = (project.root / "reports").rglob("*.pdf")
    return path


def attached_pdfs(project):
    """By recipient."""
    return {
        str(mail["To"]): part.get_content()
        for mail in project.outbox()
        for part in mail.walk()
        if part.get_content_type() == "application/pdf"
    }


def reader_of(pdf, password=None):
    return PdfReader(io.BytesIO(pdf if isinstance(pdf, bytes) else pdf.read_bytes()), strict=True, password=password)


def pages_of(pdf, password=None):
    """The text of each page in the file's own order, with single spaces."""
    return [" ".join(page.extract_text().split()) for page in reader_of(pdf, password).pages]


def text_of(pdf, password=None):
    return " ".join(pages_of(pdf, password))


def everything_in(pdf, password=None):
    """The pages' text, and every object and stream, whether or not anything refers to it."""
    reader = reader_of(pdf, password)
    texts, raws = [text_of(pdf, password)], [pdf]
    for number in range(1, reader.trailer["/Size"]):
        found = reader.get_object(IndirectObject(number, 0, reader))
        texts.append(repr(found))
        if isinstance(found, StreamObject):
            raws.append(found.get_data())
    # Without NULs, UTF-16 of Latin letters reads like ASCII.
    return "\n".join([*texts, *(raw.replace(b"\0", b"").decode("latin-1") for raw in raws)])


class Word(NamedTuple):
    text: str
    left: float
    top: float
    right: float
    bottom: float


def placed_words(path):
    """Each page's width and words."""
    if not shutil.which("pdftotext"):
        pytest.skip("poppler's pdftotext is not installed")
    done = subprocess.run(["pdftotext", "-bbox", path, "-"], capture_output=True, text=True, check=True)
    assert not done.stderr
    word = r'<word xMin="(.+?)" yMin="(.+?)" xMax="(.+?)" yMax="(.+?)">(.*?)</word>'
    return [
        (float(width), [Word(unescape(text), *map(float, box)) for *box, text in re.findall(word, words)])
        for width, words in re.findall(r'<page width="(.+?)"(.*?)</page>', done.stdout, re.DOTALL)
    ]
