"""Tries everything that an environment connects to, without sending or changing anything."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import msgspec
from msgspec import Struct

from milkrun.api.doctor_openpgp import openpgp_uses, probe_openpgp
from milkrun.config.environment import Environment
from milkrun.config.pipelines import Pipeline, all_pipelines, unowned_warning
from milkrun.core.errors import PartlyUsable, describe
from milkrun.core.extras import import_extra
from milkrun.core.parallel import in_parallel
from milkrun.core.redaction import redact
from milkrun.core.stop import Stop
from milkrun.core.variables import require_variables
from milkrun.delivery.channels.pool import Channels
from milkrun.resources import Resources
from milkrun.state.store import probe_state

_AT_ONCE = 16


class Diagnosis(Struct):
    kind: str
    name: str
    status: Literal["ok", "warned", "failed"]
    # What was verified, or what to fix.
    detail: str


# The kind, the name, its settings, and how to try it.
_Trial = tuple[str, str, object, Callable[[], str]]


def examine(environment: Environment, stop: Stop) -> list[Diagnosis]:
    pipelines = [each for each in all_pipelines(environment).values() if isinstance(each, Pipeline)]
    with Resources(environment) as resources:
        findings = list(in_parallel(_try, _trials(resources, pipelines, stop), _AT_ONCE))
    stop.check()
    if warning := unowned_warning(environment, pipelines):
        findings.append(Diagnosis("owner", "on_failure", "warned", warning))
    return findings


def _trials(resources: Resources, pipelines: list[Pipeline], stop: Stop) -> Iterator[_Trial]:
    environment = resources.environment
    inboxes = set(_stages_read(pipelines))
    yield "state", environment.name, environment.state, partial(probe_state, environment)
    for name, warehouse in environment.warehouses.items():
        yield "warehouse", name, warehouse, partial(_probe_warehouse, resources, name, stop)
    for name, stage in environment.stages.items():
        yield "stage", name, stage, partial(_probe_stage, resources, name, name in inboxes)
    for name, channel in environment.channels.items():
        yield "channel", name, channel, partial(_probe_channel, resources, name)
    for name, spec in openpgp_uses(pipelines):
        yield "openpgp", name, spec, partial(probe_openpgp, spec, environment.root, stop)
    if any(task.report and "pdf" in task.report.format for each in pipelines for task in each.tasks.values()):
        yield "format", "pdf", None, partial(_probe_pdf, environment)


def _try(trial: _Trial) -> Diagnosis:
    kind, name, settings, probe = trial
    try:
        require_variables(msgspec.json.encode(settings, enc_hook=str).decode())
        return Diagnosis(kind, name, "ok", redact(probe()))
    except Exception as error:  # One fault must not hide the others.
        return Diagnosis(kind, name, "warned" if isinstance(error, PartlyUsable) else "failed", describe(error))


def _probe_warehouse(resources: Resources, name: str, stop: Stop) -> str:
    return resources.warehouse(name).probe(stop)


def _probe_stage(resources: Resources, name: str, is_inbox: bool) -> str:
    return resources.stage(name).probe(must_exist=is_inbox)


def _probe_channel(resources: Resources, name: str) -> str:
    with Channels(resources) as channels:
        channel = channels.get(name)
        found = channel.probe()
    testers = ", ".join(each.address for each in channel.redirect_to)
    return f"{found}; every message is redirected to {testers}" if testers else found


def _probe_pdf(environment: Environment) -> str:
    typesetter = import_extra("milkrun.tasks.report.writers.pdf.typesetter", "pdf", "the format pdf")
    return str(typesetter.probe(environment.root))


def _stages_read(pipelines: list[Pipeline]) -> Iterator[str]:
    for pipeline in pipelines:
        for task in pipeline.tasks.values():
            if (files := task.load or task.wait) and files.stage:
                yield files.stage
