"""Finds and reads a project's pipelines, and collects the problems of the whole project."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, starmap
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from milkrun.config.bind import ModelReader, Use, first_problems
from milkrun.config.environment import NAME, SETTINGS_FILE, Environment, read_environment
from milkrun.config.graph import Graph
from milkrun.config.model.channels import OutboxSettings
from milkrun.config.model.pipeline import PipelineFile, Task
from milkrun.config.model.send import Send
from milkrun.config.model.settings import Owner
from milkrun.config.schedules import schedule_of
from milkrun.config.sql_files import sql_path
from milkrun.config.validate.coverage import coverage_warning
from milkrun.config.validate.functions import module_paths
from milkrun.config.validate.pipeline import Validator
from milkrun.config.validate.texts import SQL_ROLES, RoleChecker
from milkrun.config.yaml import YamlFile
from milkrun.core import clock
from milkrun.core.errors import MilkrunError, Problem, ProjectError, UsageError, suggest
from milkrun.core.schedule import Schedule
from milkrun.core.text import some


class Pipeline(NamedTuple):
    """A valid pipeline, as it applies to one environment."""

    name: str
    file: YamlFile
    spec: PipelineFile
    graph: Graph
    zone: ZoneInfo
    schedule: Schedule | None
    params: dict[str, Any]
    owner: Owner | None
    # Every text that has a role, such as a query or a table's name.
    uses: list[Use]

    @property
    def tasks(self) -> dict[str, Task]:
        return self.spec.tasks

    @property
    def definition(self) -> str:
        """A hash of its file's text, by which it is recognised under another name."""
        import hashlib

        return hashlib.sha256(self.file.text.encode()).hexdigest()[:32]

    @property
    def catches_up_on_all(self) -> bool:
        return self.spec.catchup == "all" or (
            not self.spec.catchup and bool(self.schedule and self.schedule.daily_or_slower)
        )

    def tasks_of_kind(self, kind: str) -> set[str]:
        return {name for name, task in self.tasks.items() if task.kind == kind}


def pipeline_files(root: Path) -> dict[str, list[Path]]:
    """By name. More than one file under a name is a problem, reported when it is read."""
    files: dict[str, list[Path]] = {}
    for path in sorted((root / "pipelines").glob("[!.]*")):
        if path.suffix.lower() in (".yml", ".yaml"):
            files.setdefault(path.stem, []).append(path)
    return files


def find_pipeline(environment: Environment, name: str) -> Pipeline:
    files = pipeline_files(environment.root)
    if name not in files:
        raise UsageError(f'no pipeline named "{name}" in pipelines/; {suggest(Path(name).stem, files)}')
    return read_pipeline(environment, files[name])


def read_pipeline(
    environment: Environment,
    paths: list[Path],
    notes: list[Problem] | None = None,
    depends_on: Callable[[Path], None] = lambda _: None,
) -> Pipeline:
    """Raises ProjectError with every problem in the file. With a list for `notes`, SQL syntax is checked too.

    `depends_on` is told of each further file that the result depends on, present or not, before that is read.
    """
    name = paths[0].stem
    file = YamlFile(paths[0], f"pipelines/{paths[0].name}")
    if len(paths) > 1:
        raise ProjectError([Problem(file.name, 1, f"{paths[1].name} names the same pipeline; remove one")])
    if not NAME.fullmatch(name):
        raise ProjectError([Problem(file.name, 1, "name a pipeline's file with letters, digits, _ and - only")])
    reader = ModelReader(file)
    spec = reader.bind(PipelineFile)
    if spec is None:
        raise ProjectError(first_problems(reader.problems))
    for use in reader.uses:
        if use.role in SQL_ROLES and (path := sql_path(environment.root, use.text)):
            depends_on(path)
        for path in module_paths(environment.root, use.text) if use.role == "function" else ():
            depends_on(path)
    params = environment.params_with(spec.params)
    graph = Graph({task_name: task.after for task_name, task in spec.tasks.items()})
    mismatches = starmap(file.problem, Validator(environment, spec, graph).problems(whole=not reader.problems))
    in_texts = map(RoleChecker(environment, file, spec, reader.uses, params, notes).problems, reader.uses)
    if problems := first_problems(chain(reader.problems, mismatches, chain.from_iterable(in_texts))):
        raise ProjectError(problems)
    zone = ZoneInfo(spec.timezone or environment.timezone)
    schedule = schedule_of(spec, environment, zone)
    return Pipeline(name, file, spec, graph, zone, schedule, params, spec.on_failure or environment.owner, reader.uses)


def all_pipelines(environment: Environment, notes: list[Problem] | None = None) -> dict[str, Pipeline | ProjectError]:
    found: dict[str, Pipeline | ProjectError] = {}
    for name, paths in pipeline_files(environment.root).items():
        try:
            found[name] = read_pipeline(environment, paths, notes)
        except ProjectError as error:
            found[name] = error
    return found


class Findings(NamedTuple):
    problems: list[Problem]
    notes: list[Problem]  # Worth knowing, and no reason not to run.
    warnings: list[Problem]  # Likely to be unintended, and no reason not to run either.


def all_findings(root: Path, environment_name: str, further: Callable[[Pipeline], Iterable[Problem]]) -> Findings:
    """`further` finds the problems that only the code of a task can see."""
    environment, problems = read_environment(root, environment_name)
    if environment is None:
        return Findings(problems, [], [])
    notes: list[Problem] = []
    pipelines = all_pipelines(environment, notes).values()
    problems += (problem for found in pipelines if isinstance(found, ProjectError) for problem in found.problems)
    valid = [found for found in pipelines if isinstance(found, Pipeline)]
    if not problems:
        problems += _unknown_params(environment, valid)
    problems += chain(_shared_paths(valid), _logo_problems(environment), *map(further, valid))
    warnings = list(_uncovered_periods(valid))
    # While keys are left out or files unread, an owner may only seem to be missing.
    if not problems and (unowned := unowned_warning(environment, valid)):
        warnings.append(YamlFile(root / SETTINGS_FILE, SETTINGS_FILE).problem(("on_failure",), unowned))
    return Findings(list(dict.fromkeys(problems)), list(dict.fromkeys(notes)), warnings)


def _logo_problems(environment: Environment) -> Iterator[Problem]:
    if environment.brand.logo:
        from milkrun.config.logo import read_logo

        try:
            read_logo(environment.root, environment.brand.logo)
        except MilkrunError as error:
            yield YamlFile(environment.root / SETTINGS_FILE, SETTINGS_FILE).problem(("brand", "logo"), str(error))


def _uncovered_periods(pipelines: list[Pipeline]) -> Iterator[Problem]:
    for pipeline in pipelines:
        schedule, unit = pipeline.schedule, pipeline.spec.period
        if schedule and unit and (message := coverage_warning(schedule, unit, clock.now())):
            yield pipeline.file.problem(("schedule",), message)


def unowned_warning(environment: Environment, pipelines: Iterable[Pipeline | ProjectError]) -> str | None:
    """What to tell the user if a failure would reach nobody. Broken pipelines are passed over."""
    valid = [each for each in pipelines if isinstance(each, Pipeline)]

    def of(names: list[str]) -> str:
        return "a run" if len(names) == len(valid) else f"a run of {some(names, 3)}"

    unowned = [each.name for each in valid if not _names_somebody(environment, each.owner)]
    if unowned or not (valid or _names_somebody(environment, environment.owner)):
        fix = f'write "on_failure: {{to: you@example.com}}" in {SETTINGS_FILE}'
        if any(each.owner for each in valid if each.name in unowned) or environment.owner:
            fix = 'add "to" under "on_failure"'
        return f"nobody would be told if {of(unowned)} failed; {fix}"
    if unheard := [each.name for each in valid if _alerts_stay_while_reports_leave(environment, each)]:
        return (
            f"nobody would be told if {of(unheard)} failed: reports are really sent, but alerts are only written to an "
            'outbox; give "on_failure" a "channel" that sends'
        )
    return None


def _names_somebody(environment: Environment, owner: Owner | None) -> bool:
    channel = environment.channels.get(owner.channel) if owner else None
    return bool(owner and (owner.to or (channel and not channel.needs_addresses)))


def _alerts_stay_while_reports_leave(environment: Environment, pipeline: Pipeline) -> bool:
    if not (pipeline.owner and isinstance(environment.channels.get(pipeline.owner.channel), OutboxSettings)):
        return False
    sends = (send for task in pipeline.tasks.values() if task.report for send in task.report.send)
    return any(_leaves(environment, send) for send in sends)


def _leaves(environment: Environment, send: Send) -> bool:
    if stage := environment.stages.get(send.stage or ""):
        return "://" in stage.url or "${" in stage.url
    channel = environment.channels.get(send.channel)
    return bool(channel and not channel.redirect_to and not isinstance(channel, OutboxSettings))


def _unknown_params(environment: Environment, pipelines: list[Pipeline]) -> Iterator[Problem]:
    """Misspelt, an environment's param would leave the default in force."""
    declared = {name.lower() for name in chain(environment.project_params, *(each.spec.params for each in pipelines))}
    for name in environment.param_overrides:
        if name.lower() not in declared:
            advice = suggest(name, declared) if declared else "give it a default there"
            yield YamlFile(environment.root / SETTINGS_FILE, SETTINGS_FILE).problem(
                ("environments", environment.name, "params", name),
                f'neither the project nor any pipeline has a param "{name}"; {advice}',
            )


def _shared_paths(pipelines: list[Pipeline]) -> Iterator[Problem]:
    """Reports whose place is the same as written. Paths that only turn out the same are refused in the run."""
    first_at: dict[tuple[str, ...], str] = {}
    for pipeline in pipelines:
        for name, task in pipeline.tasks.items():
            if report := task.report:
                path, file_name = report.path or pipeline.name, report.name or name
                burst = report.burst.by if report.burst else ""
                place = tuple(part.casefold() for part in (report.stage, path, file_name, report.format[0], burst))
                other = first_at.setdefault(place, f"{pipeline.name}.{name}")
                if other != f"{pipeline.name}.{name}" and "{" not in path + file_name:
                    message = f'this report would write the same path as {other}; give it another "name" or "path"'
                    yield pipeline.file.problem(("tasks", name, "report", "name"), message)
