"""Writes the least that is an .xlsb workbook, by [MS-XLSB], since no free program does."""

import struct

from support.files import zipped


def _record(kind, body=b""):
    def variable(number):
        return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + variable(number >> 7)

    return variable(kind) + variable(len(body)) + body


def _text(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def xlsb(cells, number_format="0.00"):
    """Cells by row and column, from 0. Each number has the format."""
    sheet = _record(0x81) + _record(0x94, bytes(16)) + _record(0x91)
    for (row, column), value in cells.items():
        sheet += _record(0, struct.pack("<I", row) + bytes(21))
        place = struct.pack("<II", column, 0)
        is_text = isinstance(value, str)
        sheet += _record(6, place + _text(value)) if is_text else _record(5, place + struct.pack("<d", value))
    one, link = struct.pack("<I", 1), struct.pack("<II", 0, 1) + _text("rId1") + _text("Data")
    formats = _record(0x267, one) + _record(0x2C, struct.pack("<H", 164) + _text(number_format)) + _record(0x268)
    styles = _record(0x269, one) + _record(0x2F, struct.pack("<HH", 0, 164) + bytes(12)) + _record(0x26A)
    links = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'.format
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    return zipped(
        {
            "_rels/.rels": links(f"{kinds}/officeDocument", "xl/workbook.bin"),
            "xl/workbook.bin": _record(0x83) + _record(0x8F) + _record(0x9C, link) + _record(0x90) + _record(0x84),
            "xl/_rels/workbook.bin.rels": links(f"{kinds}/worksheet", "worksheets/sheet1.bin"),
            "xl/styles.bin": formats + styles,
            "xl/worksheets/sheet1.bin": sheet + _record(0x92) + _record(0x82),
        }
    )
