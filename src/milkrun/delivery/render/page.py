"""A whole message as one HTML page, and as plain text."""

from collections.abc import Iterator
from html import escape

from milkrun.core.units import ByteSize
from milkrun.delivery.message import FileLink, Message, expiry_text, links_text, logo_name, numbered_charts
from milkrun.delivery.render import kpis, tables
from milkrun.delivery.render.brand import MAIL_LOGO_BOX, Look
from milkrun.delivery.render.chart_values import charts_of, why_no_chart
from milkrun.delivery.render.style import (
    FAINT,
    FONT,
    INK,
    MARGIN,
    PHONE_MARGIN,
    RULE,
    STYLES,
    WIDTH,
    as_html,
    element,
    note,
    paragraph,
)
from milkrun.delivery.render.tables import table_of
from milkrun.state.excerpts import Excerpt

_GROUND = "#f3f5f8"
# Up to this width a screen counts as a phone's. A table may widen the mail up to the second.
_PHONE, _WIDEST = 520, 1000
_GUTTER = 8
# From the edge of a wide screen to the content.
_BESIDE = _GUTTER + 1 + MARGIN
_ON_A_PHONE = (
    f".ground{{padding:0!important}}.card{{border-left:0!important;border-right:0!important}}"
    f".content{{padding:18px {PHONE_MARGIN}px 8px!important}}{kpis.ON_A_PHONE}{tables.ON_A_PHONE}"
)


def page_text(message: Message) -> str:
    footer = [f"-- \n{message.look.footer}"] if message.look.footer else []
    return "\n\n".join([message.text, *map(sheet_text, message.excerpts), *footer]) + "\n"


def sheet_text(excerpt: Excerpt) -> str:
    table, missing = table_of(excerpt), missing_charts(excerpt)
    return "\n\n".join(filter(None, [excerpt.sheet, kpis.kpis_text(excerpt.kpis), table and table.text(), *missing]))


def text_with_kpis(message: Message) -> str:
    """For a chat, which has little room. The links stay at the end."""
    figures = (
        "\n".join(filter(None, [each.sheet, kpis.kpis_text(each.kpis)])) for each in message.excerpts if each.kpis
    )
    listing = f"\n\n{links_text(message.links)}" if message.links else ""
    return "\n\n".join([message.text.removesuffix(listing), *figures]) + listing


def missing_charts(excerpt: Excerpt) -> list[str]:
    return list(filter(None, map(why_no_chart, charts_of(excerpt)))) if excerpt.total_rows else []


def page_html(message: Message) -> str:
    look = message.look
    body = message.html if message.html is not None else "".join(map(paragraph, message.text.split("\n\n")))
    parts = [_letterhead(look), body.replace(f'style="{STYLES["a"]}', f'style="color:{look.accent_text};')]
    if message.links:
        links = "\n".join(_link(link, look) for link in message.links)
        parts += [element("table", links), note(expiry_text(message.links))]
    rules, width = [f"@media (max-width:{_PHONE}px){{{_ON_A_PHONE}}}"], WIDTH
    for at, table in enumerate(map(table_of, message.excerpts)):
        parts += _above_the_table(message, at)
        if table:
            parts.append(table.html(look, f"t{at}"))
        if table and table.rows:
            least = table.least_width(*tables.WIDE)
            width, needed = min(max(width, least), _WIDEST), table.least_width(*tables.NARROW) + 2 * PHONE_MARGIN
            if needed > _PHONE or least + 2 * _BESIDE > _PHONE:
                needed = least + 2 * _BESIDE
            rules.append(f"@media (max-width:{needed - 1}px){{{table.as_cards(f't{at}')}}}")
    if message.attachments:
        parts.append(note("Attached: " + ", ".join(f"{f.name} ({ByteSize(f.size)})" for f in message.attachments)))
    return _framed("\n".join(filter(None, parts)), "\n".join(rules), width + 2 * MARGIN + 2, look)


def _above_the_table(message: Message, at: int) -> Iterator[str]:
    excerpt, drawn = message.excerpts[at], {picture.name for picture in message.pictures}
    if excerpt.sheet:
        yield element("h2", as_html(excerpt.sheet))
    if excerpt.kpis:
        yield kpis.kpis_html(excerpt.kpis, message.look)
    for name, sheet, chart in numbered_charts(message.excerpts):
        if sheet == at and name in drawn:
            yield (
                f'<img src="cid:{name}" alt="Chart: {escape(chart.title)}" width="{WIDTH}" '
                f'style="display:block;width:100%;max-width:{WIDTH}px;height:auto;margin:0 0 16px;border:0;">'
            )
    yield from map(note, missing_charts(excerpt))


def _letterhead(look: Look) -> str:
    style = f"font-size:18px;line-height:24px;font-weight:bold;color:{look.accent_text};"
    shown = as_html(look.name or "")
    if look.logo:
        width, height = (max(round(each), 1) for each in look.logo.fitted(*MAIL_LOGO_BOX))
        shown = (
            f'<img src="cid:{logo_name(look.logo)}" alt="{escape(look.name or "")}" width="{width}" height="{height}" '
            f'style="display:block;border:0;">'
        )
    return shown and f'<div style="margin:0 0 20px;{style}">{shown}</div>'


def _framed(content: str, rules: str, width: int, look: Look) -> str:
    """Outlook ignores max-width, so it alone gets a table of fixed width around the card.

    All but the rules for narrow screens stands on the elements, since some mail programs drop `<style>`.
    """
    plain = 'role="presentation" width="100%" cellpadding="0" cellspacing="0"'
    footer = look.footer and (
        f'<table {plain} style="max-width:{width}px;table-layout:fixed;"><tr><td align="center" style="padding:14px;'
        f'{FONT}font-size:12px;line-height:18px;color:{FAINT};word-wrap:break-word;">{as_html(look.footer)}</td></tr>'
        "</table>"
    )
    return f"""<!DOCTYPE html>
<html><head><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<style>{rules}</style></head>
<body style="margin:0;padding:0;background-color:{_GROUND};">
<table {plain} bgcolor="{_GROUND}"><tr><td class="ground" align="center" style="padding:24px {_GUTTER}px;">
<!--[if mso]><table role="presentation" width="{width}" cellpadding="0" cellspacing="0"><tr><td><![endif]-->
<table class="card" {plain} bgcolor="#ffffff"
 style="max-width:{width}px;table-layout:fixed;border:1px solid {RULE};border-top:4px solid {look.accent};">
<tr><td class="content" align="left"
 style="padding:24px {MARGIN}px 12px;{FONT}font-size:15px;line-height:22px;color:{INK};word-wrap:break-word;">
{content}
</td></tr></table>{footer or ""}
<!--[if mso]></td></tr></table><![endif]-->
</td></tr></table></body></html>
"""


def _link(link: FileLink, look: Look) -> str:
    style = f"color:{look.accent_text};font-weight:bold;"
    anchor = f'<a href="{escape(link.url)}" style="{style}">Download {as_html(link.name)}</a>'
    size = element("td", str(ByteSize(link.size)), "text-align:right;white-space:nowrap;")
    return f"<tr>{element('td', anchor, 'padding-left:0;font-size:15px;word-break:break-word;')}{size}</tr>"
