"""load: one load from the command line, with no pipeline."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from milkrun.api.load import understand
from milkrun.cli.command import Call, command
from milkrun.cli.file_options import file_options, given
from milkrun.cli.tables import harmless, print_table
from milkrun.config.environment import find_root
from milkrun.core.errors import MilkrunError, UsageError


@command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--table", help="The table to fill. It is created when it is missing.")
@click.option("--dry-run", is_flag=True, help="Show what is understood of the files, and load nothing.")
@click.option(
    "--mode",
    type=click.Choice(["append", "replace", "merge", "history"]),
    help="Add the rows (default), replace all rows, merge by --key, or keep each version of a --key.",
)
@click.option("--key", metavar="COLUMN", multiple=True, help="Identifies a row in a merge or history. May be repeated.")
@click.option("--delete-missing", is_flag=True, default=None, help="Take a key that the files lack for gone.")
@click.option("--delete-limit", metavar="N|N%", help="The most keys that may go at once. Default: 50%.")
@click.option("--column", "columns", metavar="NAME=TYPE", multiple=True, help="Declare a type. May be repeated.")
@click.option(
    "--on-error",
    type=click.Choice(["abort", "skip_file", "continue"]),
    help="What a bad row does: abort the load (default), leave its file out, or go to milkrun.rejects.",
)
@click.option(
    "--new-columns",
    type=click.Choice(["add", "fail", "ignore"]),
    help="What becomes of a column that the table does not have. Default: add.",
)
@click.option(
    "--on-change",
    type=click.Choice(["fail", "replace", "append", "skip"]),
    help="What a loaded file with new contents does. Default: fail.",
)
@click.option(
    "--duplicates",
    type=click.Choice(["fail", "skip", "load"]),
    help="What a file does whose contents were loaded under another name. Default: fail.",
)
@click.option("--order-by", metavar="name|modified|COLUMN", help="Which row wins a merge.")
@click.option("--allow-empty", is_flag=True, default=None, help="Let files with no rows empty the table.")
@click.option("--ready", metavar="NAME", help="A marker that must exist beside each file, such as '{name}.done'.")
@click.option("--reload", is_flag=True, help="Load the files again, in place of their earlier rows.")
@file_options
@click.option("--warehouse", metavar="NAME", help="The warehouse that holds the table, if not the default one.")
def load(
    call: Call,
    files: tuple[Path, ...],
    table: str | None,
    dry_run: bool,
    columns: tuple[str, ...],
    reload: bool,
    **options: Any,
) -> None:
    """Load each FILE into a table. One that is in it already is passed over."""
    if not all("=" in column for column in columns):
        raise UsageError("write --column as NAME=TYPE, such as --column zip=text")
    keys: dict[str, Any] = given(options) | {"columns": dict(column.rsplit("=", 1) for column in columns)}
    with _advice_as_options():
        if dry_run:
            is_in_project = table or call.project_path or find_root(Path.cwd())
            shown, headline = understand(call.project if is_in_project else None, files, table, **keys), ""
        elif table:
            result = call.project.load(files, table, reload=reload, **keys)
            shown, headline = {**result.details, "warnings": result.warnings}, result.headline
        else:
            raise UsageError("name the table with --table, or look at the files with --dry-run")
    call.observer.run_ended()
    for warning in shown["warnings"]:
        click.echo(f"warning: {harmless(warning)}", err=True)
    if call.as_json:
        call.print_json(shown)
    elif dry_run:
        _print_understanding(shown)
    else:
        click.echo(harmless(headline))


@contextmanager
def _advice_as_options() -> Iterator[None]:
    """A refusal names keys of a task. This adds how to write them here."""
    try:
        yield
    except MilkrunError as error:
        if not (offered := error.details.get("keys")):
            raise
        ways = (shlex.join(word for key, value in keys.items() for word in _option(key, value)) for keys in offered)
        raise MilkrunError(
            f"{error}\nWith this command, that is: {'; or '.join(ways)}", details=error.details
        ) from error


def _option(key: str, value: Any) -> list[str]:
    option = next(each for each in load.params if each.name == key)
    if isinstance(value, bool):
        return [(option.opts if value else option.secondary_opts)[0]]
    values = [f"{name}={each}" for name, each in value.items()] if isinstance(value, dict) else value
    return [word for each in (values if isinstance(values, list) else [values]) for word in (option.opts[0], str(each))]


def _print_understanding(shown: dict[str, Any]) -> None:
    for file in shown["files"]:
        facts = "".join(f"\n  {what}: {value}" for what, value in file.items() if what != "file")
        click.echo(click.style(harmless(file["file"]), bold=True) + harmless(facts) + "\n")
    columns = shown["columns"]
    rows = [["NULL" if row.get(name) is None else row[name] for name in columns] for row in shown["first_rows"]]
    if columns:
        print_table(list(columns), [list(columns.values()), *rows])
    if shown["load"]:
        click.echo(harmless(f"\nAs a task of a pipeline:\n\n{shown['load']}"))
    click.echo("\nNothing was loaded.")
