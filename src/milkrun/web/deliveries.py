"""Who got what: the search across runs, one run's list, and one delivery."""

from typing import Any

from starlette.requests import Request
from starlette.routing import Route

from milkrun.state.runs import RunRecord
from milkrun.web.site import page_of, site_of

ROUTES: list[Route] = []


def deliveries_card(request: Request, run: RunRecord) -> dict[str, Any]:
    """The values for run_deliveries.html."""
    found = site_of(request).state.deliveries.of_run(run.run_key)
    found.sort(key=lambda each: each.status not in ("failed", "unknown"))
    return {"deliveries": page_of(request, "deliveries", found)}
