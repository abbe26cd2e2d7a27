"""The addresses of pipelines and runs on the web page, for the page itself and for alerts."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from milkrun.config.environment import Environment
from milkrun.core.errors import MilkrunError
from milkrun.core.variables import expand


def path_of(pipeline: str, run_id: str | None = None) -> str:
    return f"/pipelines/{quote(pipeline, safe='')}" + (f"/runs/{quote(run_id, safe='')}" if run_id else "")


def url_file(work_folder: Path) -> Path:
    """It holds the address at which `serve` last listened, for other processes."""
    return work_folder / "last-url"


def record_url(work_folder: Path, url: str) -> None:
    # Where this fails there is no key either, which the log says.
    with suppress(OSError):
        url_file(work_folder).unlink(missing_ok=True)  # It may be another account's.
        url_file(work_folder).write_text(url, encoding="utf-8")


def link_to(environment: Environment, pipeline: str, run_id: str | None = None) -> str | None:
    """None if there is no `base_url`, and `serve` has never run in this folder."""
    with suppress(OSError, MilkrunError):
        base = expand(environment.serve.base_url or "") or url_file(environment.work_folder).read_text("utf-8")
        return base.rstrip("/") + path_of(pipeline, run_id)
    return None
