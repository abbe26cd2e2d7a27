"""validate, list, graph and schema: what the project's files say."""

import click

from milkrun.cli.command import WRONG, Call, command
from milkrun.cli.tables import harmless, print_table
from milkrun.config.pipelines import pipeline_files
from milkrun.config.schema import MODELS, json_schema
from milkrun.core.text import count


@command()
def validate(call: Call) -> int:
    """Report every problem in the project, without connecting."""
    findings = call.project.findings()
    problems, notes, warnings = findings
    pipelines = count(len(pipeline_files(call.project.root)), "pipeline")
    if call.as_json:
        found = {kind: [each._asdict() for each in listed] for kind, listed in findings._asdict().items()}
        call.print_json({"valid": not problems, **found})
        return WRONG if problems else 0
    for word, listed in (("note", notes), ("warning", warnings)):
        for each in listed:
            click.echo(harmless(f"{each.file}:{each.line}: {word}: {each.message}"), err=True)
    if problems:
        click.echo(harmless("\n".join([*map(str, problems), count(len(problems), "problem")])), err=True)
    else:
        click.echo(f"{pipelines}, no problems" + (f", {count(len(warnings), 'warning')}" if warnings else ""))
    return WRONG if problems else 0


@command("list")
def list_pipelines(call: Call) -> None:
    """List the pipelines, with their next and last runs, and what needs attention."""
    with call.project.overview() as overview:
        pipelines = overview.pipelines()
    if call.as_json:
        call.print_json(pipelines)
        return
    rows = [
        (
            each.name,
            "" if each.problems else each.schedule or "on demand",
            each.next_run,
            each.last_run and each.last_run.run_id,
            ", ".join(each.statuses) if each.statuses != ("new",) else "",
        )
        for each in pipelines
    ]
    print_table(["pipeline", "schedule", "next run", "last run", "status"], rows)
    notes = [f"{each.name}: {note.text}" for each in pipelines for note in each.notes if note.status != "broken"]
    if notes:
        click.echo(harmless("\n".join(["", *notes])))
    for each in pipelines:
        for problem in each.problems:
            click.echo(harmless(problem), err=True)


@command()
@click.argument("pipeline")
def graph(call: Call, pipeline: str) -> None:
    """Show PIPELINE's tasks, with what each follows and what depends on it."""
    found = call.project.pipeline(pipeline)
    tasks = {
        name: {
            "kind": found.tasks[name].kind,
            "after": found.graph.parents[name],
            "dependents": found.graph.children[name],
        }
        for name in found.graph.order()
    }
    if call.as_json:
        call.print_json({"pipeline": pipeline, "tasks": tasks})
    else:
        print_table(["task", "kind", "after", "dependents"], [(name, *task.values()) for name, task in tasks.items()])


@command()
@click.argument("file", type=click.Choice(list(MODELS)), default="pipeline")
def schema(call: Call, file: str) -> None:
    """Print the JSON Schema of a pipeline file or of milkrun.yml, for editors."""
    call.print_json(json_schema(file))
