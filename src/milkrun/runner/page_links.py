"""The addresses of pipelines and runs on the web page, for the page itself and for alerts."""

from contextlib import suppress
from urllib.parse import quote

from milkrun.config.environment import Environment
from milkrun.core.errors import MilkrunError
from milkrun.core.variables import expand

_NOTE = "page-address"


def path_of(pipeline: str, run_id: str | None = None) -> str:
    return f"/pipelines/{quote(pipeline, safe='')}" + (f"/runs/{quote(run_id, safe='')}" if run_id else "")


def note_address(environment: Environment, url: str) -> None:
    """So that a run which another process starts can link to the page as well."""
    with suppress(OSError):
        environment.work_folder.mkdir(parents=True, exist_ok=True)
        (environment.work_folder / _NOTE).write_text(url, "utf-8")


def link_to(environment: Environment, pipeline: str, run_id: str | None = None) -> str | None:
    """None if there is no `base_url`, and `serve` has never run in this folder."""
    with suppress(OSError, MilkrunError):
        base = expand(environment.serve.base_url or "") or (environment.work_folder / _NOTE).read_text("utf-8")
        return base.rstrip("/") + path_of(pipeline, run_id)
    return None
