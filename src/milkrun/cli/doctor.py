"""doctor: whether everything that the project connects to can be used."""

import click

from milkrun.cli.command import FAILED, Call, command
from milkrun.cli.tables import print_table
from milkrun.core.text import count


@command()
def doctor(call: Call) -> int:
    """Try each warehouse, stage and channel, and say what to fix.

    It changes and sends nothing.
    """
    findings = call.project.doctor()
    failed = sum(each.status == "failed" for each in findings)
    if call.as_json:
        call.print_json({"status": "failed" if failed else "ok", "findings": findings})
    else:
        rows = [(each.kind, each.name, each.status, each.detail) for each in findings]
        print_table(["kind", "name", "status", "detail"], rows)
        warned = sum(each.status == "warned" for each in findings)
        passed = f"Nothing failed, {count(warned, 'warning')}" if warned else "Nothing to fix"
        click.echo(f"\n{failed} of {len(findings)} failed" if failed else f"\n{passed}")
    return FAILED if failed else 0
