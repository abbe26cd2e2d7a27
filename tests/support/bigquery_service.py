"""Gives local-bigquery the service's locations, rights, locks, limits and bills. Runs in the emulator's environment.

A token is an account and its scopes, joined by spaces. An account named editor@ has only the documented roles.
The tables of a dataset named `sheets` stand for those on Google Sheets.
"""

import json
import re
import threading
from contextvars import ContextVar
from dataclasses import dataclass, field
from urllib.parse import parse_qs

from fastapi.responses import JSONResponse
from local_bigquery import app
from local_bigquery.catalog import datasets, tables
from local_bigquery.engine import sessions
from local_bigquery.errors import BigQueryError, not_found
from local_bigquery.jobs import load as loading
from local_bigquery.jobs import query, runner
from sqlglot import exp

LONGEST_QUERY = 1024 * 1024
LEAST_BILL = 10 * 1024 * 1024
CHANGED_TABLE = re.compile(r"^\s*(?:DELETE FROM|UPDATE|MERGE(?: INTO)?) ([\w.]+)", re.I | re.M)


@dataclass
class Work:
    """What is known of the job that this thread runs."""

    location: str = "US"
    # Whose datasets a name without a project means.
    project: str = ""
    conflict: str = ""
    billed: list[int] = field(default_factory=list)


token = ContextVar("token", default="")
work = ContextVar("work", default=None)
dataset_locations, job_locations, session_locations, lock_holders = {}, {}, {}, {}
locking = threading.Lock()


def around(module, name):
    """The decorated function is called in place of the module's, and is given that one first."""

    def replace(wrapper):
        original = getattr(module, name)
        setattr(module, name, lambda *arguments, **options: wrapper(original, *arguments, **options))

    return replace


class Gate:
    """Notes a request's token and location. Outside the US and the EU, a job is found only with its location."""

    def __init__(self, app):
        self.app = app

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        token.set(dict(scope["headers"]).get(b"authorization", b"").decode().removeprefix("Bearer "))
        if job := re.search(r"/projects/([^/]+)/(?:jobs|queries)/([^/]+)", scope["path"]):
            location = job_locations.get(job[2], "US").lower()
            asked = parse_qs(scope["query_string"].decode()).get("location", ["us", "eu"])
            if location not in map(str.lower, asked):
                refusal = JSONResponse(not_found("Job", f"{job[1]}:{job[2]}").response(), 404)
                return await refusal(scope, receive, send)
        body = bytearray()

        async def noting():
            message = await receive()
            body.extend(message.get("body", b""))
            if body and not message.get("more_body") and (reference := json.loads(body).get("jobReference")):
                job_locations.setdefault(reference["jobId"], reference.get("location"))
            return message

        submits = scope["method"] == "POST" and scope["path"].endswith("/jobs")
        return await self.app(scope, noting if submits else receive, send)


def require_length(sql):
    if len(sql) > LONGEST_QUERY:
        raise BigQueryError("invalid", "The query is too large. The maximum query length is 1024.00K characters")


def require_location(project, dataset):
    location = work.get().location
    if dataset_locations.get((project, dataset), location).lower() != location.lower():
        raise not_found("Dataset", f"{project}:{dataset} was not found in location {location}")


def require_right_to_create(project):
    if token.get().startswith("editor@"):
        lack = f"User does not have bigquery.datasets.create permission in project {project}."
        raise BigQueryError("accessDenied", f"Access Denied: Project {project}: {lack}")


def datasets_of(configuration, project):
    if load := configuration.load:
        return [(load.destinationTable.projectId, load.destinationTable.datasetId)]
    named = [(project, name) for name in re.findall(r"(\w+)\.\w", configuration.query.query.replace("`", ""))]
    default = configuration.query.defaultDataset
    return [*named, (default.projectId, default.datasetId)] if default else named


def property_of(config, key):
    return next((each.value for each in (config and config.connectionProperties) or [] if each.key == key), None)


def patch_jobs():
    @around(runner, "submit")
    def submit(original, project, job_id, configuration, upload=None):
        require_length(configuration.query.query if configuration.query else "")
        own = property_of(configuration.query, "dataset_project_id") or project
        inferred = next(filter(None, map(dataset_locations.get, datasets_of(configuration, own))), "US")
        # https://cloud.google.com/bigquery/docs/sessions-intro#limitations
        bound = session_locations.get(property_of(configuration.query, "session_id"))
        job_locations[job_id] = bound or job_locations.get(job_id) or inferred
        work.set(Work(job_locations[job_id], own))
        if configuration.load:
            require_location(*datasets_of(configuration, own)[0])
        return original(project, job_id, configuration, upload)

    @around(sessions, "create")
    def create(original, project):
        session = original(project)
        session_locations[session.id] = work.get().location
        return session

    @around(runner, "_job")
    def located(original, *arguments):
        job = original(*arguments)
        return job.replace(jobReference=job.jobReference.replace(location=work.get().location))

    @around(runner, "_done")
    def billed(original, job, statistics, *rest):
        if statistics.query and not statistics.parentJobId:
            total = str(sum(work.get().billed))
            statistics = statistics.replace(query=statistics.query.replace(totalBytesBilled=total))
        return original(job, statistics, *rest)


def patch_statements():
    @around(query, "_run")
    def run(original, cursor, tree, context, destination, config, dry_run, isolated):
        require_length(tree.sql("bigquery"))  # It may have come by EXECUTE IMMEDIATE.
        if isinstance(tree, exp.Create) and tree.kind == "SCHEMA":
            require_right_to_create(context.project_id)  # Even with IF NOT EXISTS.
        used = [] if tree.args.get("kind") == "SCHEMA" else list(tree.find_all(exp.Table))
        for table in used:
            if table.db and not table.catalog and work.get().project != context.project_id:
                raise not_found("Dataset", f"{work.get().project}:{table.db}")
            if table.db or tables.exists(context.project_id, context.dataset_id or "", table.name):
                require_location(table.catalog or context.project_id, table.db or context.dataset_id)
            if table.db == "sheets" and isinstance(tree, exp.Query) and "/auth/drive" not in token.get():
                raise BigQueryError("accessDenied", "Access Denied: Permission denied while getting Drive credentials.")
        statistics = original(cursor, tree, context, destination, config, dry_run, isolated)
        if used and not dry_run and (not isinstance(tree, query.DDL) or tree.expression):
            work.get().billed.append(LEAST_BILL)
            return statistics.replace(totalBytesBilled=str(LEAST_BILL))
        return statistics


def patch_locks():
    """A transaction locks each table whose rows it changes, from its job's arrival, since jobs here run in turn."""

    def holder_and_sql(job, session):
        return (session.id if session else job.jobReference.jobId), job.configuration.query.query.replace("`", "")

    @around(runner, "_execute")
    def lock(original, job, job_type, session, *rest):
        holder, sql = holder_and_sql(job, session) if job_type == "query" else ("", "")
        if "BEGIN TRANSACTION" in sql.upper():
            wanted = [f"{work.get().project}:{name}" for name in CHANGED_TABLE.findall(sql)]
            with locking:
                work.get().conflict = next((each for each in wanted if lock_holders.get(each, holder) != holder), "")
                lock_holders.update({} if work.get().conflict else dict.fromkeys(wanted, holder))
        return original(job, job_type, session, *rest)

    @around(runner, "_query")
    def unlock(original, job, session, running):
        if table := work.get().conflict:
            raise BigQueryError(
                "invalidQuery", f"Transaction is aborted due to concurrent update against table {table}"
            )
        holder, sql = holder_and_sql(job, session)
        try:
            return original(job, session, running)
        finally:
            if not session or re.search("COMMIT|ROLLBACK|ABORT_SESSION", sql.upper()):
                with locking:
                    for table in [table for table, own in lock_holders.items() if own == holder]:
                        del lock_holders[table]


def patch_datasets():
    @around(datasets, "create")
    def create(original, project, body):
        require_right_to_create(project)
        return original(project, body)

    @around(datasets, "record")
    def record(original, project, dataset, resource):
        location = resource.location or (work.get() or Work()).location
        dataset_locations[project, dataset] = location
        return original(project, dataset, resource.replace(location=location))

    @around(datasets, "forget")
    def forget(original, project, dataset):
        dataset_locations.pop((project, dataset), None)
        return original(project, dataset)


def patch_loads():
    @around(loading, "_projection")
    def projection(original, config, fields, columns):
        """Only text formats spell bytes in base 64."""
        casts, bad = original(config, fields, columns)
        return casts.replace("from_base64(", "(") if config.sourceFormat == "PARQUET" else casts, bad


def patch():
    app.add_middleware(Gate)
    patch_jobs()
    patch_loads()
    patch_statements()
    patch_locks()
    patch_datasets()
