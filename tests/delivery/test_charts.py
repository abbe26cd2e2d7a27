"""The one layout of charts, as PNG for a message and as SVG for a PDF file."""

import re
from xml.etree import ElementTree

import pytest
from support.pictures import FIRST_COLOUR, SECOND_COLOUR, pixels

from milkrun.config.model.sheets import Chart
from milkrun.delivery.render.brand import Look, contrast
from milkrun.delivery.render.chart_data import ChartColumn, chart_data
from milkrun.delivery.render.chart_png import PngCanvas, chart_png
from milkrun.delivery.render.chart_svg import chart_svg

COLOURS = Look().colours


def data(kind, *columns, total=None, code=None, x=None, second=None, **keys):
    x = x or [str(at) if kind == "scatter" else f"é{at}" for at in range(len(columns[0]))]
    named = {f"y{at}": ChartColumn(f"y{at}", "float", code, texts) for at, texts in enumerate(columns)}
    spec = Chart(type=kind, x="x", y=list(named), y2=["z"] if second else [], **keys)
    named["x"] = ChartColumn("x", "float" if kind == "scatter" else "text", None, x)
    return chart_data(spec, named | {"z": ChartColumn("z", "float", "0%", second)}, total or len(x))


def drawn(chart, tag):
    return ElementTree.fromstring(chart_svg(chart, COLOURS)).findall(f"{{*}}{tag}")


def texts(chart):
    return [each.text for each in drawn(chart, "text")]


def read_off(chart, tag, colour):
    """The values at which each shape's corners stand, by the labels of the first axis."""
    labels = [each for each in drawn(chart, "text") if each.get("text-anchor") == "end"]
    (low, low_y), (high, high_y) = ((float(it.text), float(it.get("y")) - 3.85) for it in (labels[0], labels[-1]))
    shapes = [each for each in drawn(chart, tag) if colour in (each.get("fill"), each.get("stroke"))]
    heights = [list(map(float, re.findall(r",(\S+)", each.get("points")))) for each in shapes]
    return [[round(low + (y - low_y) / (high_y - low_y) * (high - low)) for y in ys] for ys in heights if max(ys) > 50]


@pytest.mark.parametrize("kind", ["line", "column", "bar", "area", "pie", "scatter"])
@pytest.mark.parametrize(
    "values", [["1"], ["3", None, "-2", "nan", "inf", "4"], ["7", "7"], ["1e-200", "2e-200"], ["1e299", "-1e299"]]
)
def test_awkward_values_are_drawn(kind, values):
    assert pixels(chart_png(data(kind, values), COLOURS), FIRST_COLOUR)
    assert not re.search("nan|inf", chart_svg(data(kind, values, values, second=values, stacked=True), COLOURS))


@pytest.mark.parametrize("kind", ["column", "bar"])
@pytest.mark.parametrize("stacked", [False, True])
def test_bars_are_in_proportion(kind, stacked):
    png = chart_png(data(kind, ["30"] * 4, ["-10"] * 4, stacked=stacked), COLOURS)
    assert pixels(png, FIRST_COLOUR) / pixels(png, SECOND_COLOUR) == pytest.approx(3, rel=0.08)


def test_a_stacked_column_starts_where_the_one_below_ends_and_negatives_pile_downwards():
    chart = data("column", ["30", "10"], ["20", "-20"], ["5", "-10"], stacked=True)
    assert [each[:2] for each in read_off(chart, "polygon", COLOURS[2])] == [[50, 55], [-20, -30]]


def test_a_stacked_area_takes_a_gap_for_nothing():
    chart = data("area", ["30", None], ["20", "10"], stacked=True)
    assert read_off(chart, "polygon", COLOURS[1]) == [[50, 10, 0, 30]]


def test_a_second_axis_has_its_own_scale_and_format():
    chart = data("column", ["100", "50"], second=["0.1", "0.6"])
    assert {"z (right)", "10%", "60%"} <= set(texts(chart))
    assert read_off(chart, "polyline", COLOURS[1]) == [[0, 100]]


def test_a_scatter_chart_places_points_by_the_value_of_x():
    chart = data("scatter", ["1", "2", "3", "4"], x=["10", "20", None, "50"])
    first, second, third = (float(each.get("cx")) for each in drawn(chart, "circle"))
    assert (third - first) / (second - first) == pytest.approx(4, rel=0.01)


def test_each_of_many_series_has_a_colour_and_a_name():
    chart = data("column", *[["1"]] * 24, stacked=True)
    assert len({each.get("fill") for each in drawn(chart, "polygon")}) == 24 and "y23" in texts(chart)


def test_a_pie_gathers_its_small_slices_and_says_what_it_leaves_out():
    said = texts(data("pie", ["10"] * 10 + ["-1"], total=600))
    assert {"3 others", "30.0%", "Only the first 11 of 600 rows are drawn.", "Left out: 1 negative value."} <= set(said)


def test_crowded_columns_all_keep_their_names():
    assert {f"é{at}" for at in range(40)} <= set(texts(data("column", ["1"] * 40)))


def test_an_axis_takes_the_format_unless_that_would_round_it():
    assert "30%" in texts(data("line", ["0.1", "0.5"], code="0%"))
    assert "1.3" in texts(data("line", ["1.1", "1.5"], code="0"))


def test_a_name_stays_text_in_the_drawing():
    assert {'<a href="x">&', "a b", "東京"} <= set(texts(data("bar", ["1"] * 3, x=['<a href="x">&', "a\x00b", "東京"])))


@pytest.mark.parametrize("kind", ["line", "bar", "pie"])
def test_a_name_that_the_font_lacks_is_drawn_as_its_number_and_the_chart_says_so(monkeypatch, kind):
    written = []
    monkeypatch.setattr(PngCanvas, "text", lambda self, at, text, *_, **__: written.append(text))
    chart_png(data(kind, ["1", "2"], x=["Αθήνα", "東京"], code='0.0"円"', title="都市別"), COLOURS)
    assert {"Αθήνα", "row 2"} <= set(written) and "font lacks" in " ".join(written)
    assert not set("東京都市別円") & set("".join(written))


@pytest.mark.parametrize("accent", ["#ffffff", "#ffdd00", "#e8833a", "#0b5cad", "#000000"])
def test_any_brand_colour_leaves_texts_readable_and_series_distinct(accent):
    look = Look(accent=accent)
    assert contrast(look.on_accent, accent) >= 4.5 and contrast(look.accent_text, "#ffffff") >= 4.5
    assert len(set(look.colours[:8])) == 8
