"""demo and init."""

import shlex
from pathlib import Path

import click

from milkrun.api.project import Project
from milkrun.cli.command import Call, command
from milkrun.cli.run import finish
from milkrun.config.environment import DEFAULT
from milkrun.starters.copy import write_starter
from milkrun.starters.demo import PIPELINE, write_demo
from milkrun.state.deliveries import WRITTEN_TO

_folder = click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))


@command()
@_folder
def demo(call: Call, folder: Path | None) -> int:
    """Write a full example with its data, and run it.

    It needs no account and no network. DIR is ./demo by default.
    """
    folder = folder or Path(call.project_path or "demo")
    write_demo(folder)
    project = Project(folder, call.env or DEFAULT, observer=call.observer)
    project.stop = call.stop
    result = project.run(PIPELINE)
    code = finish(call, result)
    if result.succeeded and not call.as_json:
        to_open = {
            "the pipeline": folder / "pipelines" / f"{PIPELINE}.yml",
            "a partner's mail": folder / result.deliveries[0].detail.removeprefix(WRITTEN_TO),
        }
        for file in result.tasks["partners"].details["report_files"]:
            what = "their statement" if file["location"].endswith(".pdf") else "their workbook"
            to_open.setdefault(what, folder / file["location"])
        click.echo(click.style("\nOpen these", bold=True))
        click.echo("\n".join(f"  {what:<17}{path}" for what, path in to_open.items()))
        click.echo(click.style("\nThen try", bold=True))
        click.echo(
            f"  cd {shlex.quote(str(folder))}\n  milkrun profile mart.claims\n"
            "  milkrun run claims   # sends nothing twice"
        )
    return code


@command()
@_folder
def init(call: Call, folder: Path | None) -> None:
    """Write a minimal project. DIR is this folder by default."""
    folder = folder or Path(call.project_path or ".")
    files = [folder / file for file in write_starter("minimal", folder)]
    (folder / "inbox").mkdir(exist_ok=True)
    if call.as_json:
        call.print_json({"files": files})
    else:
        enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
        click.echo("".join(f"wrote {file}\n" for file in files) + f"Next: {enter}milkrun run hello")
