"""The options that say what a file leaves ambiguous. Each is the load key of the same name."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from milkrun.core.errors import UsageError
from milkrun.core.openpgp.keys import is_key_text
from milkrun.core.variables import VARIABLE


def _widths(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, int] | None:
    parts = [pair.rpartition("=") for pair in pairs]
    if not all(name and width.isdecimal() for name, _, width in parts):
        raise click.BadParameter("write it as NAME=N, such as city=20")
    return {name: int(width) for name, _, width in parts} or None


def _decimal(context: click.Context, option: click.Parameter, marks: tuple[str, ...]) -> str | dict[str, str] | None:
    if marks in ((".",), (",",)):
        return marks[0]
    parts = [mark.rpartition("=") for mark in marks]
    if not all(name and mark in (".", ",") for name, _, mark in parts):
        raise click.BadParameter('give "." or "," once, or one for each column, such as lat=.')
    return {name: mark for name, _, mark in parts} or None


def _key_source(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    if any(map(is_key_text, values)):
        raise click.BadParameter(
            "other users can see a command line; name the key's file, or '${VAR}' in single quotes"
        )
    return values


def _variable(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    if not all(map(VARIABLE.fullmatch, values)):
        raise click.BadParameter("other users can see a command line; name a variable, as '${VAR}' in single quotes")
    return values


_OPTIONS = [
    click.option(
        "--format",
        type=click.Choice(["csv", "fixed", "json", "parquet", "xlsx", "xls", "xlsb", "ods"]),
        help="The files' format. Default: by each file's ending.",
    ),
    click.option("--encoding", metavar="CODEC", help="The text's encoding, such as cp1252. Default: UTF-8."),
    click.option("--delimiter", metavar="CHARACTER", help="The separator of CSV fields, or tab. Default: detected."),
    click.option("--quotes/--no-quotes", default=None, help="Whether CSV fields may be quoted. Default: they may."),
    click.option("--header/--no-header", default=None, help="Without a header, columns match by position."),
    click.option(
        "--column-order",
        metavar="NAME",
        multiple=True,
        help="With --no-header: names the next column. May be repeated.",
    ),
    click.option("--skip-rows", type=click.IntRange(0), metavar="N", help="How many lines stand above the header."),
    click.option("--header-rows", type=click.IntRange(1), metavar="N", help="How many lines the header takes."),
    click.option(
        "--short-rows", type=click.Choice(["reject", "pad"]), help="What a row that lacks its last fields is."
    ),
    click.option(
        "--width",
        "widths",
        metavar="NAME=N",
        multiple=True,
        callback=_widths,
        help="With --format fixed: the next column and its width. May be repeated.",
    ),
    click.option("--skip-footer", type=click.IntRange(0), metavar="N", help="How many lines to leave out at the end."),
    click.option(
        "--totals",
        type=click.Choice(["drop", "reject", "keep"]),
        help="What becomes of a row that looks like a total. Default: it is left out if that is proved.",
    ),
    click.option("--trailer", metavar="TEXT", help="The last line with its control totals, such as 'T,{rows}'."),
    click.option(
        "--control-file", metavar="NAME", help="The file that holds the control totals, such as '{stem}.ctl'."
    ),
    click.option("--control-text", metavar="TEXT", help="What that file holds. Default: '{rows}'."),
    click.option("--percent", type=click.Choice(["fraction", "number"]), help="Reads 12% as 0.12, or as 12."),
    click.option("--trim", is_flag=True, default=None, help="Drop spaces around text too."),
    click.option(
        "--null-value", "null_values", metavar="TEXT", multiple=True, help="A text that means NULL. May be repeated."
    ),
    click.option(
        "--decimal",
        metavar="[NAME=]MARK",
        multiple=True,
        callback=_decimal,
        help="The decimal mark, a point or a comma. With a column's name, it may be repeated.",
    ),
    click.option(
        "--date-format",
        metavar="FORMAT",
        multiple=True,
        help="How dates are written, such as %d/%m/%Y. May be repeated.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet to read of a workbook."),
    click.option("--member", metavar="GLOB", help="Picks the file to read of a zip archive."),
    click.option("--records", metavar="KEY", help="The key of a JSON object that holds the rows."),
    click.option(
        "--decrypt",
        metavar="FILE|'${VAR}'",
        multiple=True,
        callback=_key_source,
        help="The secret key that opens OpenPGP files. May be repeated.",
    ),
    click.option(
        "--passphrase",
        metavar="'${VAR}'",
        multiple=True,
        callback=_variable,
        help="With --decrypt: the variable that unlocks the key. May be repeated.",
    ),
]


def file_options(function: Callable[..., Any]) -> Callable[..., Any]:
    return reduce(lambda decorated, option: option(decorated), reversed(_OPTIONS), function)


def given(options: dict[str, Any]) -> dict[str, Any]:
    keys = {name: value for name, value in options.items() if value not in (None, ())}
    passphrases = keys.pop("passphrase", ())
    if "decrypt" in keys:
        keys["decrypt"] = {"key": keys["decrypt"], "passphrase": passphrases}
    elif passphrases:
        raise UsageError("--passphrase unlocks a key; name that with --decrypt")
    return keys
