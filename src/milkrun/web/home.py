"""The morning at a glance: every pipeline, trouble first."""

from collections import Counter

from starlette.requests import Request
from starlette.responses import Response

from milkrun.config.pipelines import unowned_warning
from milkrun.runner.status import STATUSES
from milkrun.web.render import page
from milkrun.web.site import page_of, site_of

_RECENT_RUNS = 10


def home_page(request: Request) -> Response:
    site = site_of(request)
    everything = sorted(site.statuses().values(), key=lambda each: (STATUSES.index(each.statuses[0]), each.name))
    search, status = request.query_params.get("q", "").strip(), request.query_params.get("status")
    matching = [each for each in everything if search.lower() in each.name.lower() and status in (None, *each.statuses)]
    shown = page_of(request, "page", matching)
    tally = Counter(word for each in everything for word in each.statuses)
    return page(
        request,
        "home.html",
        busy=any(each.is_busy for each in everything),
        unowned=unowned_warning(site.environment, site.scheduler.catalog.pipelines().values()),
        total=len(everything),
        tally={word: tally[word] for word in STATUSES if tally[word]},
        troubled=sum(each.needs_attention for each in everything),
        search=search,
        chosen=status,
        pipelines=shown,
        recent={each.name: site.state.views.history(each.name, _RECENT_RUNS) for each in shown.rows},
    )
