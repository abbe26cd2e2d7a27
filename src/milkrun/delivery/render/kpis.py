"""A sheet's KPIs, as tiles and as text."""

import math
from collections.abc import Sequence
from itertools import groupby

from milkrun.core.formats import NUMBERS, formatted
from milkrun.core.text import shorten
from milkrun.delivery.render.brand import Look
from milkrun.delivery.render.style import FAINT, WIDTH, as_html
from milkrun.state.excerpts import Figure

# In pixels: a digit of a figure, and the space around it.
_DIGIT, _PADDING = 13, 30
_MOST_ABREAST, _LONGEST_IN_HALF_A_PHONE = 4, 11
_LONGEST_IN_HALF_A_MAIL = (WIDTH // 2 - _PADDING) // _DIGIT

ON_A_PHONE = (
    ".kpis,.kpis tbody{display:block!important}.kpis tr{display:inline!important}"
    ".kpis td{display:inline-block!important;box-sizing:border-box;width:50%!important;vertical-align:top}"
    ".kpis td.long{width:100%!important}"
)


def figure_text(figure: Figure) -> str:
    shown = formatted(figure.text, figure.kind, figure.format) or "n/a"
    return shown if figure.kind in NUMBERS else shorten(" ".join(shown.split()), 80)


def kpis_text(kpis: Sequence[Figure]) -> str:
    return "\n".join(f"{each.label}: {figure_text(each)}" for each in kpis)


def kpis_html(kpis: Sequence[Figure], look: Look) -> str:
    """A figure that is too long to have a neighbour gets a row of its own, and does not widen the others."""
    runs = groupby(kpis, lambda each: len(figure_text(each)) > _LONGEST_IN_HALF_A_MAIL)
    return f'<div style="margin:0 0 18px;">{"".join(_tiles(list(run), look) for _, run in runs)}</div>'


def _tiles(kpis: Sequence[Figure], look: Look) -> str:
    longest = max(len(figure_text(each)) for each in kpis)
    most = min(max(WIDTH // (longest * _DIGIT + _PADDING), 1), _MOST_ABREAST)
    abreast = math.ceil(len(kpis) / math.ceil(len(kpis) / most))
    kind = ' class="long"' if longest > _LONGEST_IN_HALF_A_PHONE else ""
    tiles = [
        f'<td{kind} width="{100 // abreast}%" valign="top" style="padding:10px 12px;border:3px solid #ffffff;'
        f'background-color:{look.tint};"><div style="font-size:12px;line-height:16px;color:{FAINT};">'
        f'{as_html(each.label)}</div><div style="font-size:21px;line-height:30px;font-weight:bold;'
        f'color:{look.accent_text};">{as_html(figure_text(each))}</div></td>'
        for each in kpis
    ]
    rows = "".join(f"<tr>{''.join(tiles[at : at + abreast])}</tr>" for at in range(0, len(tiles), abreast))
    return (
        '<table class="kpis" role="presentation" width="100%" cellpadding="0" cellspacing="0" '
        f'style="table-layout:fixed;">{rows}</table>'
    )
