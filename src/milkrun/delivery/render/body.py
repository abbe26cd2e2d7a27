"""A Markdown body, as HTML and as plain text.

Jinja leaves a numbered mark for each value. The Markdown is read with the marks in it, and the values are put
in afterwards, so no value is read as Markdown unless `| markdown` asks for it, and a burst reads its body once.
"""

import re
import secrets
from functools import lru_cache
from html import escape, unescape
from typing import Any
from urllib.parse import quote

from jinja2 import pass_context
from jinja2.runtime import Context
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from milkrun.config.templates.budget import budget_of
from milkrun.config.templates.message import MessageSandbox, for_people
from milkrun.config.templates.sandbox import render
from milkrun.config.templates.scope import Scope
from milkrun.delivery.render.style import STYLES, as_html, scrolling
from milkrun.delivery.render.tables import aligned

# Digits mean nothing to Markdown, and survive a URL's encoding and `upper`. Random, so that no value is a mark.
_MARK_START = str(10**19 + secrets.randbelow(10**19))
_MARK = re.compile(_MARK_START + r"(\d{7})")
_MARK_OR_TARGET = re.compile(rf'{_MARK.pattern}| href="([^"]*)"')
_HARMLESS_URL = re.compile(r"(https?://|mailto:|tel:)", re.IGNORECASE)
# In a template's context, under a name that it cannot spell.
_VALUES = "(values)"
_STEPS_FOR_A_CHARACTER = 5
_TABLE = re.compile("<table.*?</table>", re.DOTALL)
_MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table").disable("image")


class _Values:
    def __init__(self) -> None:
        self._texts: list[str] = []

    def mark(self, text: str) -> str:
        self._texts.append(text)
        return f"{_MARK_START}{len(self._texts) - 1:07}" if text else ""

    def _text(self, mark: re.Match[str]) -> str:
        """A filter may have cut a mark up."""
        return self._texts[at] if (at := int(mark[1])) < len(self._texts) else ""

    def in_text(self, marked: str) -> str:
        return _MARK.sub(lambda mark: self._text(mark), marked)

    def in_url(self, marked: str) -> str:
        """A value that starts a URL may be all of it. Any other is one piece, and can add no path or parameter."""
        return _MARK.sub(
            lambda mark: quote(self._text(mark), safe="@" if mark.start() else "%/:?#[]@!$&'()*+,;="), marked
        )

    def in_html(self, marked: str) -> str:
        def fill(found: re.Match[str]) -> str:
            if found[1]:
                return as_html(self._text(found))
            url = self.in_url(unescape(found[2]))
            return f' href="{escape(url)}"' if _HARMLESS_URL.match(url) else ""

        return _MARK_OR_TARGET.sub(fill, marked)


class _Markdown(str):
    """From `| markdown`. The values that `| template` or a macro has put into it are marks, and so stay text."""


@pass_context
def _leave_mark(context: Context, value: Any) -> str:
    values: _Values = context.parent[_VALUES]
    text = for_people(value)
    # The output of a macro holds marks already. They are short, so what they stand for is paid for here.
    filled = budget_of(context).count(values.in_text(text)) if _MARK_START in text else text
    return text if isinstance(value, _Markdown) else values.mark(filled)


@pass_context
def _as_markdown(context: Context, value: Any) -> _Markdown:
    text = for_people(value)
    # Reading Markdown is slow, so that a template may ask for a limited amount of it.
    budget_of(context).spend(steps=len(text) * _STEPS_FOR_A_CHARACTER)
    return _Markdown(text)


_MARKING = MessageSandbox(_leave_mark)
_MARKING.filters["markdown"] = _as_markdown


def render_body(source: str, scope: Scope) -> tuple[str, str]:
    """The plain text, and the HTML."""
    values = _Values()
    tree, html = _read(render(_MARKING, source, {**scope, _VALUES: values}))
    return _plain(tree, values), values.in_html(html)


@lru_cache(maxsize=16)
def _read(markdown: str) -> tuple[SyntaxTreeNode, str]:
    tokens = _MARKDOWN.parse(markdown)
    for token in (each for block in tokens for each in (block, *(block.children or ()))):
        if token.nesting >= 0 and token.tag in STYLES:
            token.attrSet("style", STYLES[token.tag] + str(token.attrGet("style") or ""))
        token.attrs.pop("title", None)
        token.info = ""
    html = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
    return SyntaxTreeNode(tokens), _TABLE.sub(lambda table: scrolling(table[0]), html)


def _plain(node: SyntaxTreeNode, values: _Values) -> str:
    if node.type == "table":
        rows = [[_plain(cell, values) for cell in row.children] for part in node.children for row in part.children]
        return aligned(rows, ["right" in str(cell.attrs["style"]) for cell in node.children[0].children[0].children])
    parts = [_plain(child, values) for child in node.children]
    match node.type:
        case "text" | "code_inline":
            return values.in_text(node.content)
        case "fence" | "code_block":
            return values.in_text(node.content.rstrip("\n"))
        case "softbreak" | "hardbreak":
            return "\n"
        case "hr":
            return "-" * 40
        case "link":
            label, url = "".join(parts), values.in_url(str(node.attrs["href"]))
            return label if url.removeprefix("mailto:") == label else f"{label} ({url})"
        case "bullet_list" | "ordered_list":
            numbered = enumerate(parts, int(node.attrs.get("start", 1)))
            items = ((f"{at}. " if node.type == "ordered_list" else "- ", part) for at, part in numbered)
            return "\n".join(bullet + part.replace("\n", "\n" + " " * len(bullet)) for bullet, part in items)
        case "list_item":
            return "\n".join(parts)
        case "blockquote":
            return "> " + "\n\n".join(parts).replace("\n", "\n> ")
    return ("\n\n" if node.is_root else "").join(parts)
