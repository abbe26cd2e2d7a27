"""The look of a mail. Gmail and Outlook honour only styles that stand on each element."""

from html import escape

INK, FAINT, RULE, ACCENT = "#1f2933", "#616e7c", "#e1e5ea", "#1d5fb8"
# Of a chart's series, in a workbook too.
COLOURS = ("#1d5fb8", "#e8833a", "#2a9d78", "#c8475b", "#7b5cc4", "#d4ac0d", "#45b3d9", "#8d99a6")
FONT = "font-family:'Segoe UI',Helvetica,Arial,sans-serif;"
# Of the content, and the space beside it: on a wide screen, and on a phone.
WIDTH, MARGIN, PHONE_MARGIN = 560, 28, 14

_CELL = f"padding:6px 10px;font-size:13px;line-height:18px;border-bottom:1px solid {RULE};"
STYLES = {
    "p": "margin:0 0 14px;",
    "h1": "margin:0 0 16px;font-size:21px;line-height:28px;",
    "h2": "margin:24px 0 10px;font-size:17px;line-height:24px;",
    "h3": "margin:20px 0 8px;font-size:15px;",
    "ul": "margin:0 0 14px;padding-left:24px;",
    "ol": "margin:0 0 14px;padding-left:24px;",
    "a": f"color:{ACCENT};",
    "code": "font-family:Consolas,Menlo,monospace;font-size:13px;white-space:pre-wrap;",
    "blockquote": f"margin:0 0 14px;padding-left:14px;border-left:3px solid {RULE};color:{FAINT};",
    "hr": f"margin:20px 0;border:0;border-top:1px solid {RULE};",
    "table": "margin:0 0 14px;border-collapse:collapse;",
    "th": f"{_CELL}background-color:#f0f3f7;text-align:left;",
    "td": _CELL,
}


def as_html(text: str) -> str:
    # Outlook ignores `white-space`.
    return escape(text).replace("\n", "<br>").replace("  ", "&nbsp; ")


def element(tag: str, html: str, style: str = "") -> str:
    return f'<{tag} style="{STYLES[tag]}{style}">{html}</{tag}>'


def scrolling(html: str) -> str:
    """What is too wide scrolls by itself, and does not widen the whole mail."""
    return f'<div style="overflow-x:auto;">{html}</div>'


def paragraph(text: str) -> str:
    return element("p", as_html(text))


def note(text: str) -> str:
    return element("p", as_html(text), f"font-size:13px;line-height:18px;color:{FAINT};")


def callout(text: str) -> str:
    return element("p", as_html(text), "padding:10px 14px;background-color:#fff6e0;border-left:3px solid #e0a100;")
