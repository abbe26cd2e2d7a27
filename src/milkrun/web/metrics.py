"""/healthz, and /metrics in Prometheus's text format."""

from collections.abc import Callable, Iterator, Mapping

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from milkrun.runner.status import PipelineStatus
from milkrun.web.site import site_of

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_MEANINGS = {
    "broken": "1 if its files have problems.",
    "waiting": "1 while a run waits for a file or a condition.",
    "late": "1 if a scheduled run is past its deadline.",
    "blocked": "1 while another run or program keeps a run from its tables.",
    "missed": "1 if a scheduled run was missed.",
    "unsent": "1 if a report was built and not sent, or an earlier run has not delivered.",
    "unapproved": "1 while a report waits for its approver.",
}


def health(request: Request) -> Response:
    if site_of(request).scheduler.is_healthy():
        return PlainTextResponse("ok\n")
    return PlainTextResponse("the scheduler is not running\n", 503)


def metrics(request: Request) -> Response:
    site = site_of(request)
    scheduler, statuses, suspensions = site.scheduler, site.statuses(), site.state.suspensions.all()
    latest = {name: each.last_run for name, each in statuses.items() if each.last_run}
    ended = {name: (run.started_at, run.ended_at) for name, run in latest.items() if run.ended_at}
    suspended = {each.pipeline for each in suspensions if not each.task}
    backfills = site.state.backfills.running()

    def for_each(value: Callable[[PipelineStatus], float]) -> dict[str, float]:
        return {name: value(each) for name, each in statuses.items()}

    gauges: dict[tuple[str, str], float | Mapping[str, float]] = {
        ("scheduler_healthy", "1 while the scheduler works."): scheduler.is_healthy(),
        ("active_runs", "Runs that this process is executing."): scheduler.active_runs,
        ("waiting_requests", "Runs and requests in the queue."): for_each(lambda each: len(each.queued)),
        ("pipeline_needs_attention", "1 if Home counts it so."): for_each(lambda each: each.needs_attention),
        **{
            (f"pipeline_{status}", meaning): {name: status in each.statuses for name, each in statuses.items()}
            for status, meaning in _MEANINGS.items()
        },
        ("pipeline_suspended", "1 if it is suspended."): for_each(lambda each: each.name in suspended),
        ("undelivered_runs", "Runs whose reports were due and have not gone out."): for_each(
            lambda each: each.undelivered_runs
        ),
        ("backfill_runs_left", "Runs that its backfills have still to do."): for_each(
            lambda each: sum(job.progress.left for job in backfills if job.pipeline == each.name)
        ),
        ("last_run_succeeded", "1 if the last run that ended succeeded."): {
            name: run.status == "succeeded" for name, run in latest.items()
        },
        ("last_run_end_timestamp_seconds", "When that run ended."): {
            name: end.timestamp() for name, (_, end) in ended.items()
        },
        ("last_run_duration_seconds", "How long that run took."): {
            name: (end - start).total_seconds() for name, (start, end) in ended.items()
        },
        ("next_run_timestamp_seconds", "The next scheduled time."): {
            name: each.next_run.timestamp() for name, each in statuses.items() if each.next_run
        },
    }
    lines = (line for (name, meaning), values in gauges.items() for line in _gauge(f"milkrun_{name}", meaning, values))
    return PlainTextResponse("".join(lines), media_type="text/plain; version=0.0.4")


def _gauge(name: str, meaning: str, values: float | Mapping[str, float]) -> Iterator[str]:
    yield f"# HELP {name} {meaning}\n# TYPE {name} gauge\n"
    if isinstance(values, Mapping):
        for pipeline, value in values.items():
            yield f'{name}{{pipeline="{pipeline.translate(_ESCAPES)}"}} {value:.15g}\n'
    else:
        yield f"{name} {values:.15g}\n"
