"""What floats over a sheet's cells: the logo and the charts."""

from milkrun.tasks.report.writers.workbook.grid import DECLARATION, DRAWING, RELATIONSHIPS, shortened, xml_text

# A column counted from 0 and the pixels into it; and the same of a row counted from 1.
Corner = tuple[int, float, int, float]
_UNITS_PER_PIXEL = 9525


class SheetDrawing:
    def __init__(self) -> None:
        # What each anchor shows: a chart's XML, or None for the logo.
        self.contents: list[str | None] = []
        self._anchors: list[str] = []

    def add_logo(self, name: str, start: Corner, size: tuple[float, float]) -> None:
        self._add(
            None,
            start,
            size,
            f"<xdr:pic><xdr:nvPicPr>{self._names('Logo', name)}"
            '<xdr:cNvPicPr><a:picLocks noChangeAspect="1"/></xdr:cNvPicPr></xdr:nvPicPr>'
            f'<xdr:blipFill><a:blip r:embed="{self._next_link}"/><a:stretch><a:fillRect/></a:stretch></xdr:blipFill>'
            '<xdr:spPr><a:prstGeom prst="rect"><a:avLst/></a:prstGeom></xdr:spPr></xdr:pic>',
        )

    def add_chart(self, xml: str, title: str, start: Corner, end: Corner | tuple[float, float]) -> None:
        """`end` is the other corner, which moves with the columns, or a size."""
        self._add(
            xml,
            start,
            end,
            f'<xdr:graphicFrame macro=""><xdr:nvGraphicFramePr>{self._names("Chart", title)}<xdr:cNvGraphicFramePr/>'
            '</xdr:nvGraphicFramePr><xdr:xfrm><a:off x="0" y="0"/><a:ext cx="0" cy="0"/></xdr:xfrm>'
            f'<a:graphic><a:graphicData uri="{DRAWING}/chart">'
            f'<c:chart xmlns:c="{DRAWING}/chart" r:id="{self._next_link}"/></a:graphicData></a:graphic>'
            "</xdr:graphicFrame>",
        )

    def xml(self) -> str:
        names = f'xmlns:xdr="{DRAWING}/spreadsheetDrawing" xmlns:a="{DRAWING}/main" xmlns:r="{RELATIONSHIPS}"'
        return f"{DECLARATION}<xdr:wsDr {names}>{''.join(self._anchors)}</xdr:wsDr>"

    @property
    def _next_link(self) -> str:
        return f"rId{len(self.contents) + 1}"

    def _names(self, kind: str, description: str) -> str:
        """The description is what a screen reader says."""
        number = len(self.contents) + 1
        return f'<xdr:cNvPr id="{number + 1}" name="{kind} {number}" descr="{xml_text(shortened(description, 250))}"/>'

    def _add(self, content: str | None, start: Corner, end: Corner | tuple[float, float], shape: str) -> None:
        if len(end) == 2:
            tag, rest = "oneCellAnchor", f'<xdr:ext cx="{_units(end[0])}" cy="{_units(end[1])}"/>'
        else:
            tag, rest = "twoCellAnchor", _corner("to", end)
        self._anchors.append(f"<xdr:{tag}>{_corner('from', start)}{rest}{shape}<xdr:clientData/></xdr:{tag}>")
        self.contents.append(content)


def _units(pixels: float) -> int:
    return round(pixels * _UNITS_PER_PIXEL)


def _corner(tag: str, corner: Corner) -> str:
    column, x, row, y = corner
    return (
        f"<xdr:{tag}><xdr:col>{column}</xdr:col><xdr:colOff>{_units(x)}</xdr:colOff>"
        f"<xdr:row>{row - 1}</xdr:row><xdr:rowOff>{_units(y)}</xdr:rowOff></xdr:{tag}>"
    )
