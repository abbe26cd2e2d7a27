"""The approver's page. Its link is the only proof asked for, and opens one request and nothing else."""

import base64
from itertools import groupby
from typing import NamedTuple
from zoneinfo import ZoneInfo

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from milkrun.config.model.pipeline import Task
from milkrun.config.pipelines import Pipeline, find_pipeline
from milkrun.core import clock
from milkrun.core.errors import MilkrunError, UsageError
from milkrun.core.redaction import redact
from milkrun.core.variables import as_written
from milkrun.delivery.attachments import Packer
from milkrun.delivery.channels.drop import DROP
from milkrun.delivery.channels.mail import embedded
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.envelope import Envelope, compose
from milkrun.delivery.links import read_invitation
from milkrun.delivery.message import Address, Addressees, media_type
from milkrun.delivery.parcel import message_for, require_unchanged
from milkrun.delivery.render.page import page_html
from milkrun.resources import Resources
from milkrun.runner import identity
from milkrun.runner.answering import LONGEST_REASON, checked_reason, queue_sending, record_answer
from milkrun.state.approvals import Approval, ApprovalItem
from milkrun.state.deliveries import HANDED_OVER
from milkrun.state.reports import StoredMessage, StoredReport, Version
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.deliver import send_context
from milkrun.web.downloads import CHANGED, Download
from milkrun.web.render import bare_page
from milkrun.web.site import Site, here, page_of, read_form, site_of

# A mail's styles stand on its elements. It may do nothing but be looked at.
_MAIL_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
_INVALID = (
    "This link is incomplete, or no longer valid. A mail program may have split it over two lines; "
    "copy all of it into the address bar."
)
_NOT_OF_IT = "This request has no such file or message."


class _Visit(NamedTuple):
    site: Site
    approval: Approval
    approver: str
    zone: ZoneInfo
    # As the page shows it: a request whose time is up has expired, whether or not that is on record yet.
    status: str


class _Mailing(NamedTuple):
    """One message, and those of its recipients whom the request covers."""

    message: StoredMessage
    items: list[ApprovalItem]


class _Pack(NamedTuple):
    """One set of files."""

    version: Version
    mailings: list[_Mailing]


def _visit(request: Request) -> _Visit:
    site = site_of(request)
    invitation = read_invitation(site.environment, request.path_params.get("signed", ""))
    if not (invitation and (approval := site.state.approvals.get(invitation.request))):
        raise HTTPException(404, _INVALID)
    approver = next((each for each in approval.approvers if each.address_hash == invitation.address_hash), None)
    if approver is None:
        raise HTTPException(404, _INVALID)
    now = clock.now()
    is_late = approval.is_overdue(now) or (approval.status == "waiting" and now.timestamp() > invitation.expires)
    zone = site.zone(site.pipeline(approval.pipeline))
    return _Visit(site, approval, approver.address, zone, "expired" if is_late else approval.status)


def review_page(request: Request) -> Response:
    """It changes nothing, since mail scanners open links."""
    return _page(request, _visit(request))


def _page(request: Request, visit: _Visit, problem: str = "", status: int = 200) -> Response:
    state, approval = visit.site.state, visit.approval
    run = visit.site.run(approval.pipeline, approval.run_id)
    common = {"approval": approval, "zone": visit.zone, "period": run.period(visit.zone), "standing": visit.status}
    items = state.approvals.items(approval)
    if visit.status != "waiting":
        covered = {item.recipient: item.version for item in items}
        theirs = [each for each in state.deliveries.of_report(approval.report) if each.recipient in covered]
        gone = sum(each.status == "sent" and each.version >= covered[each.recipient] for each in theirs)
        is_queued = any(each.status not in (*HANDED_OVER, "failed") for each in theirs)
        is_sending = visit.status == "approved" and is_queued and visit.site.status(approval.pipeline).is_busy
        status = 410 if visit.status in ("expired", "replaced") else status
        return bare_page("approval_closed.html", status, **common, gone=gone, is_sending=is_sending)
    text = request.query_params.get("find", "").strip()
    matching = [item for item in items if text.casefold() in f"{item.address} {item.burst_key}".casefold()]
    groups = [list(group) for _, group in groupby(matching, lambda item: (item.burst_key, item.version))]
    shown, stored = page_of(request, "page", groups), state.reports.get(approval.report)
    versions = [stored.versions[key] for key in {(item.burst_key, item.version) for item in items}]
    pipeline = visit.site.pipeline(approval.pipeline)
    return bare_page(
        "approval.html",
        status,
        **common,
        approver=visit.approver,
        packs=shown._replace(rows=[_pack(stored, group) for group in shown.rows]),
        sets=len(versions),
        file_count=sum(len(each.files) for each in versions),
        corrections=sum(item.corrects for item in items),
        warnings=stored.latest.warnings if stored.latest else [],
        find=text,
        has_owner=bool(pipeline.owner if isinstance(pipeline, Pipeline) else visit.site.environment.owner),
        problem=problem,
        longest_reason=LONGEST_REASON,
        signed=request.path_params["signed"],
        written=lambda parts: redact(as_written(parts)),
        is_drop=lambda message: message.channel.startswith(DROP),
        here=lambda **changes: here(request, **changes),
    )


def _pack(stored: StoredReport, items: list[ApprovalItem]) -> _Pack:
    version, by_message = stored.versions[items[0].burst_key, items[0].version], dict[str, _Mailing]()
    for item in items:
        if item.message not in by_message:
            by_message[item.message] = _Mailing(message_for(stored, item), [])
        by_message[item.message].items.append(item)
    return _Pack(version, list(by_message.values()))


async def answer(request: Request) -> Response:
    return await run_in_threadpool(_answer, request, await read_form(request))


def _answer(request: Request, form: dict[str, str]) -> Response:
    visit = _visit(request)
    state, approval = visit.site.state, visit.approval
    try:
        if form.get("answer") not in ("approve", "reject"):
            raise UsageError("press one of the two buttons")
        is_yes = form["answer"] == "approve"
        reason = "" if is_yes else checked_reason(form.get("reason", ""))
    except UsageError as error:
        return _page(request, visit, f"Nothing was recorded: {error}.", 400)
    with state.transaction(durable=True):
        if visit.status == "waiting":
            said = record_answer(
                state, approval, "approved" if is_yes else "rejected", visit.zone, visit.approver, reason
            )
            if said and is_yes:
                queue_sending(state, approval)
    return RedirectResponse(f"/approvals/{request.path_params['signed']}", 303)


def _open_item(request: Request) -> tuple[_Visit, StoredReport, ApprovalItem]:
    """The delivery of this request that the address names."""
    visit, wanted = _visit(request), request.query_params.get("of")
    if visit.status != "waiting":
        raise HTTPException(410, "This request is closed, so what it was about is no longer shown.")
    state = visit.site.state
    if not (item := next((each for each in state.approvals.items(visit.approval) if each.seal == wanted), None)):
        raise HTTPException(404, _NOT_OF_IT)
    return visit, state.reports.get(visit.approval.report), item


def reviewed_file(request: Request) -> Response:
    visit, stored, item = _open_item(request)
    files = [*stored.versions[item.burst_key, item.version].files, *message_for(stored, item).attachments]
    if not (file := next((each for each in files if each.name == request.path_params["name"]), None)):
        raise HTTPException(404, _NOT_OF_IT)
    name = file.name if item.corrects else file.sent_as or file.name
    # If it was lost and built again, the same bytes stand in another place.
    current = stored.current.get(item.burst_key)
    file = next((each for each in (current.files if current else ()) if each.sha256 == file.sha256), file)
    with Resources(visit.site.environment) as resources:
        try:
            require_unchanged(resources.stage(file.stage), file)
        except MilkrunError as error:
            if error.retryable:
                raise
            raise HTTPException(410, CHANGED) from None
    return Download(visit.site.environment, file.stage, file.path, file.size, name)


def reviewed_message(request: Request) -> Response:
    """As a mail program would show it, with its tables and charts."""
    (site, approval, *_), stored, item = _open_item(request)
    envelope = Envelope(Address(item.address), Addressees([], [], []), message_for(stored, item))
    if envelope.message.channel.startswith(DROP):
        raise HTTPException(404, _NOT_OF_IT)
    pipeline = find_pipeline(site.environment, approval.pipeline)._replace(params={})
    run = identity.recorded_run(pipeline, site.environment.name, site.run(approval.pipeline, approval.run_id))
    with Resources(site.environment) as resources, Channels(resources) as channels:
        context = send_context(TaskContext(resources=resources, run=run, name=approval.task, task=Task()))
        message = compose(
            context, envelope, stored.versions[item.burst_key, item.version], corrects=bool(item.corrects)
        )
        message = Packer(context.stop.check).pack(
            message._replace(enclosure=None), channels.get(envelope.message.channel)
        )
    html = redact(page_html(message))
    for picture in embedded(message):
        content = base64.b64encode(picture.read()).decode()
        html = html.replace(f'src="cid:{picture.name}"', f'src="data:{media_type(picture.name)};base64,{content}"')
    return HTMLResponse(html, headers={"Content-Security-Policy": _MAIL_POLICY})


ROUTES = [
    Route("/approvals/", review_page),
    Route("/approvals/{signed}", review_page),
    Route("/approvals/{signed}", answer, methods=["POST"]),
    Route("/approvals/{signed}/message", reviewed_message),
    Route("/approvals/{signed}/files/{name}", reviewed_file),
]
