"""A native chart."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from milkrun.core.formats import NUMBERS, formatted
from milkrun.delivery.render.brand import Look, text_on
from milkrun.delivery.render.style import FAINT, INK, RULE
from milkrun.state.excerpts import CHART_POINTS, ChartData, Series
from milkrun.tasks.report.writers.workbook.grid import DECLARATION, DRAWING, shortened, stored_number, xml_text

_MOST_MARKED_POINTS = 16
_LONGEST_TITLE = 250
_NO_LINE = "<a:ln><a:noFill/></a:ln>"
_DIGITS = re.compile(
    r'(?P<kept>"[^"]*"|\[[^]]*\]|[\\_*].)'
    r"|(?P<whole>[#,0]*0)(?:\.(?P<decimals>0*)#*)?(?P<thousands>,{0,4})(?P<exponent>[Ee][-+]0+)?"
)


class ChartCells(NamedTuple):
    """References, as XML text."""

    x: str
    # Of each series.
    names: list[str]
    values: list[str]
    points: int
    x_format: str | None


def chart_xml(data: ChartData, cells: ChartCells, look: Look, font: str, width: float) -> str:
    writer = _ChartWriter(data, cells, look)
    has_legend = len(data.series) > 1 or data.type == "pie" or data.series[0].label.lower() not in data.title.lower()
    position = "r" if data.type == "pie" else "b"
    legend = f'<c:legend><c:legendPos val="{position}"/><c:overlay val="0"/>{_labels()}</c:legend>'
    base = f'<a:p><a:pPr><a:defRPr><a:latin typeface="{font}"/></a:defRPr></a:pPr><a:endParaRPr lang="en-US"/></a:p>'
    return (
        f'{DECLARATION}<c:chartSpace xmlns:c="{DRAWING}/chart" xmlns:a="{DRAWING}/main"><c:roundedCorners val="0"/>'
        f'<c:chart>{_title(data.title, 11, INK, bold=True)}<c:autoTitleDeleted val="0"/>'
        f"<c:plotArea><c:layout/>{writer.plots(width)}<c:spPr><a:noFill/></c:spPr></c:plotArea>{legend * has_legend}"
        '<c:plotVisOnly val="1"/><c:dispBlanksAs val="gap"/></c:chart>'
        f"<c:spPr>{_fill('#ffffff')}{_line(RULE)}</c:spPr><c:txPr><a:bodyPr/><a:lstStyle/>{base}</c:txPr>"
        "</c:chartSpace>"
    )


class _ChartWriter:
    def __init__(self, data: ChartData, cells: ChartCells, look: Look) -> None:
        self._data, self._cells, self._colours = data, cells, look.colours
        # A copy of the points, for previews that do not read the cells.
        self._is_cached = len(data.x) == cells.points <= CHART_POINTS
        numbers = [text and stored_number(text, data.x_kind, None) for text in data.x] if self._is_cached else []
        if numbers.count(None) == data.x.count(None) and data.x_kind != "text":
            self._x = self._points("num", cells.x, numbers, cells.x_format)
        else:
            self._x = self._points("str", cells.x, [text and xml_text(text) for text in data.x])

    def plots(self, width: float) -> str:
        data = self._data
        first = [at for at, each in enumerate(data.series) if not each.on_second_axis]
        second = [at for at, each in enumerate(data.series) if each.on_second_axis]
        plots = self._plot(data.type, first, 1) + (self._plot("line", second, 3) if second else "")
        if data.type == "pie":
            return plots
        across, up = ("l", "b") if data.type == "bar" else ("b", "l")
        is_named = bool(second) or data.type == "scatter"
        axes = self._x_axis(1, across, width) + self._y_axis(2, up, first, is_named=is_named)
        if second:
            axes += self._x_axis(3, across, width) + self._y_axis(4, "r", second, is_named=True)
        return plots + axes

    def _plot(self, kind: str, positions: list[int], x_axis: int) -> str:
        series = f'<c:varyColors val="{int(kind == "pie")}"/>' + "".join(self._series(kind, at) for at in positions)
        axes, is_stacked = f'<c:axId val="{x_axis}"/><c:axId val="{x_axis + 1}"/>', self._data.stacked
        match kind:
            case "pie":
                return f'<c:pieChart>{series}<c:firstSliceAng val="0"/></c:pieChart>'
            case "scatter":
                return f'<c:scatterChart><c:scatterStyle val="lineMarker"/>{series}{axes}</c:scatterChart>'
            case "line":
                return f'<c:lineChart><c:grouping val="standard"/>{series}<c:marker val="1"/>{axes}</c:lineChart>'
            case "area":
                grouping = "stacked" if is_stacked else "standard"
                return f'<c:areaChart><c:grouping val="{grouping}"/>{series}{axes}</c:areaChart>'
        return (
            f'<c:barChart><c:barDir val="{kind[:3]}"/><c:grouping val="{"stacked" if is_stacked else "clustered"}"/>'
            f'{series}<c:gapWidth val="60"/><c:overlap val="{100 if is_stacked else 0}"/>{axes}</c:barChart>'
        )

    def _series(self, kind: str, at: int) -> str:
        series, colour = self._data.series[at], self._colours[at % len(self._colours)]
        label = f'<c:strCache><c:ptCount val="1"/><c:pt idx="0"><c:v>{xml_text(series.label)}</c:v></c:pt></c:strCache>'
        values = self._points("num", self._cells.values[at], series.values)
        x, y = ("xVal", "yVal") if kind == "scatter" else ("cat", "val")
        return (
            f'<c:ser><c:idx val="{at}"/><c:order val="{at}"/>'
            f"<c:tx><c:strRef><c:f>{self._cells.names[at]}</c:f>{label}</c:strRef></c:tx>"
            f"{self._look(kind, series, colour)}<c:{x}>{self._x}</c:{x}><c:{y}>{values}</c:{y}>"
            + '<c:smooth val="0"/>' * (kind in ("line", "scatter"))
            + "</c:ser>"
        )

    def _look(self, kind: str, series: Series, colour: str) -> str:
        match kind:
            case "pie":
                return self._slices(series)
            case "area":
                return f"<c:spPr>{_fill(colour, 90 if self._data.stacked else 55)}{_NO_LINE}</c:spPr>"
            case "scatter":
                return f"<c:spPr>{_fill(colour)}{_NO_LINE}</c:spPr>{_marker(colour, 6)}"
            case "line":
                # Without a marker, a point between two gaps would not show.
                is_marked = len(series.values) <= _MOST_MARKED_POINTS or None in series.values
                marker = _marker(colour, 5) if is_marked else '<c:marker><c:symbol val="none"/></c:marker>'
                return f"<c:spPr>{_line(colour, 2.25)}</c:spPr>{marker}"
        return f'<c:spPr>{_fill(colour)}</c:spPr><c:invertIfNegative val="0"/>'

    def _slices(self, series: Series) -> str:
        sizes = [value or 0 for value in series.values[:CHART_POINTS]]
        least, slices, labels = sum(sizes) * 0.04, "", ""
        for at, size in enumerate(sizes):
            colour = self._colours[at % len(self._colours)]
            slices += f'<c:dPt><c:idx val="{at}"/><c:spPr>{_fill(colour)}{_line("#ffffff", 1.5)}</c:spPr></c:dPt>'
            # A thin slice has no room for its share.
            label = _shares(text_on(colour)) if size >= least else '<c:delete val="1"/>'
            labels += f'<c:dLbl><c:idx val="{at}"/>{label}</c:dLbl>'
        return f"{slices}<c:dLbls>{labels}{_shares(INK)}</c:dLbls>"

    def _points(self, kind: str, cells: str, points: Sequence[str | float | None], code: str | None = None) -> str:
        cache = ""
        if self._is_cached:
            each = "".join(f'<c:pt idx="{at}"><c:v>{it}</c:v></c:pt>' for at, it in enumerate(points) if it is not None)
            code = f"<c:formatCode>{xml_text(code or 'General')}</c:formatCode>" * (kind == "num")
            cache = f'<c:{kind}Cache>{code}<c:ptCount val="{len(points)}"/>{each}</c:{kind}Cache>'
        return f"<c:{kind}Ref><c:f>{cells}</c:f>{cache}</c:{kind}Ref>"

    def _x_axis(self, number: int, side: str, width: float) -> str:
        data, skip = self._data, 0
        if data.type == "scatter":
            # Whole numbers may be years.
            own = data.x_format or ("0" if data.x_kind == "integer" else None)
            code = _axis_format(own, [float(text) for text in data.x if text])
            axis = _axis(number, side, code, _title(data.x_label, 9, FAINT), line=_line(FAINT))
            return f'<c:valAx>{axis}<c:crosses val="autoZero"/><c:crossBetween val="midCat"/></c:valAx>'
        if data.type != "bar" and data.x_kind != "text" and (data.x_kind not in NUMBERS or data.type != "column"):
            # Fewer dates that stand upright read better than all of them at a slant.
            ends = (formatted(text, data.x_kind, data.x_format) for text in (*data.x[:1], *data.x[-1:]))
            longest = max(map(len, ends), default=len(self._cells.x_format or ""))
            skip = math.ceil(self._cells.points * (7 * longest + 14) / max(width - 120, 100))
        code = self._cells.x_format or "General"
        # LibreOffice does not skip labels, and lets dates touch before it turns them.
        code = f'" "{code}" "' if data.x_kind.startswith(("date", "time")) and not re.search(r"[;\[]", code) else code
        axis = _axis(number, side, code, line=_line(FAINT))
        skipped = f'<c:tickLblSkip val="{min(skip, 31_999)}"/>' * (skip > 1)
        return f'<c:catAx>{axis}<c:crosses val="autoZero"/><c:auto val="0"/>{skipped}</c:catAx>'

    def _y_axis(self, number: int, side: str, positions: list[int], *, is_named: bool) -> str:
        data, series = self._data, [self._data.series[at] for at in positions]
        values = [value for each in series for value in each.values if value is not None]
        named = ", ".join(each.label for each in series)
        title = _title(named, 9, FAINT, turn=-90) * (is_named and (data.type != "scatter" or len(series) == 1))
        grid = f"<c:majorGridlines><c:spPr>{_line(RULE)}</c:spPr></c:majorGridlines>" * (side != "r")
        # Left to itself, Excel may cut the foot off the bars, which makes small differences look large.
        from_zero = side != "r" and data.type in ("column", "bar", "area") and min(values, default=0) >= 0
        from_zero &= len(data.x) == self._cells.points
        code = _axis_format(series[0].format, [*values, 0] if from_zero else values)
        axis = _axis(number, side, code, grid + title, from_zero=from_zero)
        # The rows of a bar chart run downwards, which would take this axis to the top.
        crosses = "max" if side == "r" or data.type == "bar" else "autoZero"
        between = "midCat" if data.type in ("area", "scatter") else "between"
        return f'<c:valAx>{axis}<c:crosses val="{crosses}"/><c:crossBetween val="{between}"/></c:valAx>'


def _axis(
    number: int,
    side: str,
    code: str,
    further: str = "",
    *,
    line: str = _NO_LINE,
    from_zero: bool = False,
) -> str:
    """Axes 1 and 2 cross each other, as do 3 and 4. The odd ones are for `x`."""
    is_x = bool(number % 2)
    order = "maxMin" if is_x and side == "l" else "minMax"
    least = '<c:min val="0"/>' * from_zero
    labels = "low" if is_x or side == "l" else "nextTo"
    return (
        f'<c:axId val="{number}"/><c:scaling><c:orientation val="{order}"/>{least}</c:scaling>'
        f'<c:delete val="{int(number == 3)}"/><c:axPos val="{side}"/>{further}'
        f'<c:numFmt formatCode="{xml_text(code)}" sourceLinked="0"/><c:majorTickMark val="none"/>'
        f'<c:minorTickMark val="none"/><c:tickLblPos val="{labels}"/><c:spPr>{line}</c:spPr>'
        f'{_labels()}<c:crossAx val="{number + 1 if is_x else number - 1}"/>'
    )


def _axis_format(code: str | None, values: list[float]) -> str:
    """With the decimals that its marks need: a long axis has none, and a short one must not read 0, 1, 1, 2."""
    span = max(values, default=0) - min(values, default=0) or abs(max(values, default=0))
    if not code or not span:
        return code or ("#,##0" if span >= 20 else "General")
    span *= 100 if "%" in re.sub(r'"[^"]*"|\\.', "", code) else 1

    def fitted(found: re.Match[str]) -> str:
        if found["kept"] or found["exponent"]:
            return found[0]
        # Excel's marks are at least a tenth of the axis apart.
        power = math.log10(span) - 3 * len(found["thousands"])
        needed = min(max(-math.floor(power - math.log10(5)), 0), 15)
        decimals = max(needed, len(found["decimals"] or "") * (power < math.log10(20)))
        return f"{found['whole']}{'.' * bool(decimals)}{'0' * decimals}{found['thousands']}"

    return _DIGITS.sub(fitted, code)


def _fill(colour: str, opacity: int = 100) -> str:
    alpha = f'<a:alpha val="{opacity}000"/>' * (opacity < 100)
    return f'<a:solidFill><a:srgbClr val="{colour[1:].upper()}">{alpha}</a:srgbClr></a:solidFill>'


def _line(colour: str, points: float = 0.75) -> str:
    return f'<a:ln w="{round(points * 12_700)}">{_fill(colour)}</a:ln>'


def _marker(colour: str, size: int) -> str:
    look = f"<c:spPr>{_fill(colour)}{_line(colour)}</c:spPr>"
    return f'<c:marker><c:symbol val="circle"/><c:size val="{size}"/>{look}</c:marker>'


def _labels(colour: str = FAINT) -> str:
    font = f'<a:pPr><a:defRPr sz="900" b="0">{_fill(colour)}</a:defRPr></a:pPr>'
    return f'<c:txPr><a:bodyPr/><a:lstStyle/><a:p>{font}<a:endParaRPr lang="en-US"/></a:p></c:txPr>'


def _shares(colour: str) -> str:
    shown = ("LegendKey", "Val", "CatName", "SerName", "Percent", "BubbleSize")
    flags = "".join(f'<c:show{name} val="{int(name == "Percent")}"/>' for name in shown)
    return f'<c:numFmt formatCode="0%" sourceLinked="0"/>{_labels(colour)}<c:dLblPos val="inEnd"/>{flags}'


def _title(text: str, size: int, colour: str, *, bold: bool = False, turn: int = 0) -> str:
    font = f'sz="{size}00" b="{int(bold)}">{_fill(colour)}'
    run = f'<a:r><a:rPr lang="en-US" {font}</a:rPr><a:t>{xml_text(shortened(text, _LONGEST_TITLE))}</a:t></a:r>'
    return (
        f'<c:title><c:tx><c:rich><a:bodyPr rot="{turn * 60_000}" vert="horz"/><a:lstStyle/>'
        f'<a:p><a:pPr><a:defRPr {font}</a:defRPr></a:pPr>{run}</a:p></c:rich></c:tx><c:overlay val="0"/></c:title>'
    )
