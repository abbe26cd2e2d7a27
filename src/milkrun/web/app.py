"""The page's addresses."""

import logging
from importlib.resources import files

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from milkrun.core.errors import MilkrunError, UsageError
from milkrun.web import approvals, deliveries, downloads, metrics
from milkrun.web.buttons import Buttons
from milkrun.web.guard import Guard
from milkrun.web.home import home_page
from milkrun.web.pipeline import pipeline_page
from milkrun.web.render import bare_page
from milkrun.web.run import run_page, whole_log
from milkrun.web.site import Site
from milkrun.web.wording import with_buttons


def application(site: Site, host: str, token: str | None) -> ASGIApp:
    app = Starlette(
        routes=[
            Route("/", home_page),
            Route("/pipelines/{pipeline}", pipeline_page),
            Route("/pipelines/{pipeline}", Buttons().press, methods=["POST"]),
            Route("/pipelines/{pipeline}/runs/{run_id}", run_page),
            Route("/pipelines/{pipeline}/runs/{run_id}/log", whole_log),
            Route("/pipelines/{pipeline}/runs/{run_id}/file", downloads.report_file),
            *deliveries.ROUTES,
            *approvals.ROUTES,
            Route("/files/{signed}/{name}", downloads.linked_file),
            Route("/healthz", metrics.health),
            Route("/metrics", metrics.metrics),
            _asset("base.css", "text/css", "web/pages/templates/style.css"),
            _asset(
                "web.css", "text/css", *(f"web/static/{part}.css" for part in ("web", "task", "deliveries", "approval"))
            ),
            _asset("live.js", "text/javascript", "web/static/live.js"),
        ],
        exception_handlers={HTTPException: _problem, MilkrunError: _problem},
    )
    app.state.site = site
    return Guard(app, site, host, token)


def _asset(name: str, media_type: str, *sources: str) -> Route:
    content = b"".join(files("milkrun").joinpath(source).read_bytes() for source in sources)
    return Route(f"/static/{name}", lambda _: Response(content, media_type=media_type))


def _problem(request: Request, error: Exception) -> Response:
    is_visitor = request.scope["path"].startswith(("/files/", "/approvals/"))
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif is_visitor:
        # The holder of a link is told nothing about stages and paths.
        logging.getLogger(__name__).error("cannot serve a link: %s", error)
        what = "The file" if request.scope["path"].startswith("/files/") else "This request"
        status, message = 503, f"{what} cannot be read just now. Try later, or ask its sender."
    else:
        status, message = 400 if isinstance(error, UsageError) else 503, with_buttons(str(error))
    pipeline = request.path_params.get("pipeline") if status != 404 else None
    return bare_page("problem.html", status, message=message, is_visitor=is_visitor, pipeline=pipeline)
