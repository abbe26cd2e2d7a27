"""Writes docs/reference/keys.md from the models, and docs/reference/commands.md from the commands.

python tests/reference.py             writes both pages
python tests/reference.py --missing   lists what has no description
"""

import re
import sys
from inspect import cleandoc
from pathlib import Path

import click
from msgspec import NODEFAULT
from msgspec import inspect as types

from milkrun.cli.command import SHARED_OPTIONS
from milkrun.cli.main import cli
from milkrun.config.kind_settings import names_from, variants
from milkrun.config.model.pipeline import PipelineFile
from milkrun.config.model.settings import Settings
from milkrun.config.schema import descriptions
from milkrun.core.units import ByteSize, Duration, Lookback, Margin, Rate

DOCS = Path(__file__).parents[1] / "docs"
REGENERATE = "python tests/reference.py"

UNITS = {Duration: "duration", ByteSize: "size", Margin: "amount", Rate: "rate", Lookback: "duration or count"}
# A role's name in the Type column, and what that means. Roles that share a name are explained once.
ROLES = {
    **dict.fromkeys(
        ("template", "table read", "table written", "column read"),
        ("template", "text that may hold [placeholders](templates.md)"),
    ),
    "secret": ("template or `${VAR}`", "a template that may also hold [`${VAR}`](../concepts/project.md#secrets)"),
    "attachment": ("file", "the path of a file in the project"),
    "public key": ("key", "the path of an OpenPGP key file or `${VAR}` with its text, as a template"),
    "addresses": ("addresses", "a template or `${VAR}`, with one address or several with commas"),
    "message": ("message", "a template that may also use `report`"),
    "path": ("path", "a template for a path that stays inside its stage"),
    "script": ("SQL", "statements, or the path of a `.sql` file, with placeholders"),
    "query": ("query", "the same, for one statement that only reads"),
    "expression": ("expression", "the same, for one SQL expression"),
    "condition": ("condition", "a query or an expression that gives a boolean"),
    "function": ("function", "`module:function`, for [a function in the project](../how-to/python.md)"),
    "warehouse": ("warehouse name", "a key of `warehouses`"),
    "stage": ("stage name", "a key of `stages`"),
    "channel": ("channel name", "a key of `channels`"),
    "zone": ("time zone", "an IANA name such as `Europe/Paris`"),
}
# These have no `type`, since their URL tells it.
KINDS_OF_STAGES = {"MailboxSettings": " for a mailbox", "WebSettings": " for downloads"}
PLAIN_TYPES = {
    types.StrType: "text",
    types.BoolType: "boolean",
    types.IntType: "whole number",
    types.FloatType: "number",
    types.AnyType: "any value",
}


class Page:
    def __init__(self, title, source):
        self.blocks = [f"<!-- Generated from {source} by `{REGENERATE}`. Edit those, not this page. -->", f"# {title}"]
        self.undescribed = []

    def __str__(self):
        return "\n\n".join(filter(None, self.blocks)) + "\n"

    def described(self, what, text):
        if not text:
            self.undescribed.append(what)
        return "\n\n".join(" ".join(part.split()) for part in cleandoc(text or "").split("\n\n"))


def table(headers, rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (headers, *rows)]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]]) if rows else ""


def link(text, heading):
    return f"[{text}](#{re.sub(r'[^a-z0-9_ -]', '', heading.lower()).replace(' ', '-')})"


def either(names):
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


class KeysPage(Page):
    def __init__(self):
        super().__init__("Keys", "src/milkrun/config/model/")
        self._headings = {}
        self._met = []
        self.blocks += [
            "Every key of [a pipeline](#a-pipeline) and of [milkrun.yml](#milkrunyml). `NAME` stands for a name that "
            "you choose. Wherever a list is expected, one item will do. [Types](#types) explains the second column.",
        ]
        for model, heading in (PipelineFile, "A pipeline"), (Settings, "milkrun.yml"):
            self._section(types.type_info(model), f"## {heading}", "")
        units = [(name, f"such as {unit.example}") for unit, name in UNITS.items()]
        self.blocks += ["## Types", table(["Type", "Is"], [*units, *ROLES.values()])]

    def _section(self, model, heading, path):
        """A model's table, then those of the models that first appear in it."""
        self._met = met = []
        meanings = descriptions(model.cls)
        rows = [
            (
                f"`{field.encode_name}`",
                self._type(field.type, f"{path}.{field.encode_name}".lstrip(".")),
                shown_default(field),
                self.described(f"{model.cls.__name__}.{field.name}", meanings.get(field.name)),
            )
            for field in model.fields
        ]
        about = self.described(model.cls.__name__, model.cls.__doc__)
        self.blocks += [heading, about, table(["Key", "Type", "Default", "Meaning"], rows)]
        for inner, inner_path in met:
            self._section(inner, f"### {self._headings[inner.cls]}", inner_path)

    def _type(self, kind, path):
        match kind:
            case types.Metadata() if registry := names_from(kind):
                return either([f"`{name}`" for name in registry.built_in])
            case types.Metadata():
                return ROLES[kind.extra["role"]][0] if kind.extra else self._type(kind.type, path)
            case types.UnionType():
                return either([self._type(each, path) for each in kind.types if not isinstance(each, types.NoneType)])
            case types.ListType():
                return f"list of {self._type(kind.item_type, path)}"
            case types.DictType():
                return f"`NAME:` {self._type(kind.value_type, f'{path}.NAME')}"
            case types.LiteralType():
                return either([f"`{value}`" for value in kind.values])
            case types.CustomType():
                return UNITS[kind.cls]
            case types.StructType():
                return either([self._link(types.type_info(each), path) for each in variants(kind.cls, installed=False)])
        limits = [(word, getattr(kind, bound, None)) for word, bound in (("from", "ge"), ("to", "le"))]
        return " ".join([PLAIN_TYPES[type(kind)], *(f"{word} {at}" for word, at in limits if at is not None)])

    def _link(self, model, path):
        if path == "tasks.NAME.load.rules":  # They are described with the check.
            return link("mapping", "`check.rules`")
        if model.cls not in self._headings:
            short = path.removeprefix("tasks.NAME.")
            self._headings[model.cls] = f"`{short}`" + (f" with `type: {model.tag}`" if model.tag else "")
            self._headings[model.cls] += KINDS_OF_STAGES.get(model.cls.__name__, "")
            self._met.append((model, path))
        return link(
            model.tag or KINDS_OF_STAGES.get(model.cls.__name__, "mapping").split()[-1], self._headings[model.cls]
        )


def shown_default(field):
    if field.required:
        return "required"
    value = field.default_factory() if field.default is NODEFAULT else field.default
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    is_written = isinstance(value, (str, int, float, *UNITS)) and value != ""
    return f"`{value}`" if is_written else ""


class CommandsPage(Page):
    def __init__(self):
        super().__init__("Commands and options", "src/milkrun/cli/")
        commands = list(commands_under(click.Context(cli, info_name="milkrun")))
        index = [(link(f"`{each.command_path}`", each.command_path), summary(each.command)) for each in commands]
        self.blocks += [
            "[Commands](../how-to/commands.md) has the exit codes, the JSON output and the Python API.",
            table(["Command", "Does"], index),
            "Every command takes these options and `--help`. `milkrun --version` prints the version.",
            self._options("milkrun", SHARED_OPTIONS),
        ]
        for context in commands:
            self._command(context.command_path, context)

    def _command(self, name, context):
        command = context.command
        own = [each for each in command.params if isinstance(each, click.Option) and each not in SHARED_OPTIONS]
        usage = " ".join([name, *command.collect_usage_pieces(context)])
        self.blocks += [f"## {name}", f"`{usage}`", self.described(name, command.help), self._options(name, own)]

    def _options(self, command, options):
        context = click.Context(cli)
        rows = [
            (
                f"`{option.get_help_record(context)[0]}`",
                shown_option_default(option, context),
                self.described(f"{command} {option.opts[0]}", explained(option.help)),
            )
            for option in options
        ]
        return table(["Option", "Default", "Meaning"], rows)


def commands_under(context):
    for name in context.command.list_commands(context):
        inner = click.Context(context.command.get_command(context, name), context, name)
        if not inner.command.hidden:
            yield inner
        if isinstance(inner.command, click.Group):
            yield from commands_under(inner)


def summary(command):
    return re.split(r"(?<=\.) ", " ".join((command.help or "").split()))[0]


def explained(help_text):
    """Help that only names the default explains nothing."""
    return "" if (help_text or "").startswith("Default") else help_text


def shown_option_default(option, context):
    if option.required:
        return "required"
    default = option.get_help_extra(context).get("default")
    return f"`{default}`" if default else ""


def pages():
    return {DOCS / "reference/keys.md": KeysPage(), DOCS / "reference/commands.md": CommandsPage()}


if __name__ == "__main__":
    for path, page in pages().items():
        if "--missing" in sys.argv:
            print("\n".join(page.undescribed))
        else:
            path.write_text(str(page), encoding="utf-8")
