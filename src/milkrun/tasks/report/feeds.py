"""Which earlier reports an `only_new` report continues, though its task or its sheets may have been renamed."""

import hashlib
from collections.abc import Mapping

from milkrun.config.model.report import Report
from milkrun.config.pipelines import pipeline_files
from milkrun.core.text import to_json
from milkrun.state.report_rows import Feed, FeedHistory, SheetOrigin
from milkrun.tasks.context import TaskContext


def digest(*parts: object) -> str:
    return hashlib.sha256(to_json(parts).encode()).hexdigest()[:32]


def feeds_of(context: TaskContext, own: Feed, signature: str) -> dict[Feed, FeedHistory]:
    """The task's own first, and then those of tasks that had the same queries and are gone."""
    others, pipeline = context.resources.real.state.report_rows.histories(own.item), context.pipeline
    feeds = {own: others.pop(own, FeedHistory(set(), set(), {}))}
    known = {signature, *feeds[own].signatures}
    # One that has built the same run stood beside this one, and its rows may have been others.
    others = {feed: its for feed, its in others.items() if its.run_ids.isdisjoint(feeds[own].run_ids)}
    present = pipeline_files(context.resources.environment.root) if others else {}

    def is_gone(feed: Feed) -> bool:
        if feed.pipeline == own.pipeline:
            return bool(pipeline and feed.task not in pipeline.tasks)
        return feed.pipeline not in present

    while former := [feed for feed, its in others.items() if its.signatures & known and is_gone(feed)]:
        feeds |= {feed: others.pop(feed) for feed in former}
        known = known.union(*(its.signatures for its in feeds.values()))
    return feeds


def sheet_origins(report: Report, feeds: Mapping[Feed, FeedHistory]) -> dict[str, SheetOrigin]:
    """A sheet continues the one that had its query; or else its name; or else the only one, if it is alone too."""
    queries = {name: digest(sheet.query) for name, sheet in report.all_sheets.items() if not sheet.shared}
    earlier = {name: origin for its in reversed(list(feeds.values())) for name, origin in its.sheets.items()}
    is_alone = len(queries) == len({origin.label for origin in earlier.values()}) == 1
    matches = sorted(
        (origin.query_digest != query, old != name, name, origin.label)
        for name, query in queries.items()
        for old, origin in earlier.items()
        if origin.query_digest == query or old == name or is_alone
    )
    labels: dict[str, str] = {}
    for *_, name, label in matches:
        if name not in labels and label not in labels.values():
            labels[name] = label
    return {name: SheetOrigin(labels.get(name) or digest(name, query), query) for name, query in queries.items()}
