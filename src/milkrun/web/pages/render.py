"""Fills in a page's template. Every value is escaped, unless `drawing` made it."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from milkrun.core.text import count, shorten
from milkrun.web.pages import charts, figures, spaces

PAGES = Environment(
    loader=PackageLoader("milkrun.web.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
PAGES.filters.update(counted=count, shorten=shorten, figure=figures.figure, percent=figures.percent)
PAGES.filters.update(visible=spaces.visible)
PAGES.globals.update(bars=charts.bars, meter=charts.meter, trend=charts.trend)


def render_page(template: str, **values: Any) -> str:
    return PAGES.get_template(template).render(values)
