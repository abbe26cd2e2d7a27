"""The command group. Each command's module is imported only when it is called."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

# In the order of --help.
_MODULES = {
    "demo": "starters",
    "init": "starters",
    "validate": "inspect",
    "doctor": "doctor",
    "run": "run",
    "retry": "run",
    "send": "send",
    "approve": "approve",
    "reject": "approve",
    "backfill": "run",
    "preview": "run",
    "serve": "serve",
    "sign-in": "access",
    "token": "access",
    "cancel": "controls",
    "suspend": "controls",
    "resume": "controls",
    "dismiss": "controls",
    "list": "inspect",
    "graph": "inspect",
    "history": "records",
    "deliveries": "records",
    "versions": "records",
    "approvals": "approve",
    "logs": "records",
    "actions": "controls",
    "sql": "sql",
    "load": "load",
    "profile": "profile",
    "airflow": "airflow",
    "snowflake": "snowflake",
    "schema": "inspect",
}


class _LazyGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        as_json = ctx.params["as_json"] or "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if as_json:
                from milkrun.cli.command import print_json_error

                print_json_error(error.format_message())
            raise

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if ctx.resilient_parsing:
                return None
            from milkrun.core.errors import suggest

            ctx.fail(f'no command named "{cmd_name}"; {suggest(cmd_name, _MODULES)}')
        module = import_module(f"milkrun.cli.{_MODULES[cmd_name]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="milkrun")
@click.option("--project", metavar="DIR", hidden=True)
@click.option("--env", hidden=True)
@click.option("--json", "as_json", is_flag=True, hidden=True)
def cli(project: str | None, env: str | None, as_json: bool) -> None:
    """Wait for files, load them, run SQL, check the data and mail reports, from one YAML file.

    New here? Try `milkrun demo`.
    """


def main() -> None:
    # Start-up makes many objects and no garbage; the default threshold would collect dozens of times.
    gc.set_threshold(50_000)
    # Where these are installed, Arrow imports them, which takes longer than a small load. milkrun uses neither.
    sys.modules.update(dict.fromkeys(["numpy", "pandas"]))  # type: ignore[arg-type]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A letter that the terminal lacks must not fail a run.
    atexit.register(gc.freeze)  # Spares the process its last collections.
    cli(prog_name="milkrun")
