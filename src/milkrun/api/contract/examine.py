"""Runs the trials on a warehouse, cleans up after them, and reports in words that are safe to publish."""

import os
import platform
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Literal

from msgspec import Struct

from milkrun.api.contract.anonymize import Anonymizer
from milkrun.api.contract.scratch import ScratchProject
from milkrun.api.contract.trials import TRIALS
from milkrun.config.environment import Environment
from milkrun.core.errors import MilkrunError, Stopped, UsageError, describe
from milkrun.core.observer import Observer
from milkrun.core.stop import Stop
from milkrun.state.data_folder import follow_data_folder
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import TableName

_LIBRARIES = (
    "milkrun", "duckdb", "pyarrow", "sqlglot", "psycopg", "snowflake-connector-python", "google-cloud-bigquery",
    "google-cloud-bigquery-storage",
)  # fmt: skip


class TrialResult(Struct):
    name: str
    status: Literal["ok", "failed"]
    seconds: float
    detail: str = ""


class WarehouseReport(Struct):
    type: str
    version: str
    trials: list[TrialResult]


class ContractReport(Struct):
    """It holds no name, address, path or secret of the user's, and none of their data."""

    status: Literal["ok", "failed"]
    versions: dict[str, str]
    warehouses: list[WarehouseReport]


def examine_deeply(
    environment: Environment, only: str | None, schema: str | None, observer: Observer, stop: Stop
) -> ContractReport:
    if only is not None and (problem := environment.lacks("warehouse", only)):
        raise UsageError(problem)
    if schema is not None and not re.fullmatch(r"[A-Za-z_]\w*", schema, re.ASCII):
        raise UsageError(f'"{schema}" cannot be the scratch schema; name one with only letters, digits and _')
    if schema is not None and schema.lower() == Warehouse.own_schema:
        raise UsageError(f'"{schema}" cannot be the scratch schema, since your runs keep their records there')
    names = [name for name, each in environment.warehouses.items() if only in (None, name) and not each.is_read_only]
    if environment.warehouses and not names:
        raise UsageError("--deep writes tables, and milkrun only reads a mysql or sqlalchemy database; leave it out")
    reports = []
    for name in names:
        if environment.warehouses[name].is_local_file:
            follow_data_folder(environment)  # Logging in creates the file, which would then pass for the real one.
        with tempfile.TemporaryDirectory(prefix="milkrun-") as folder:
            reports.append(_Examination(environment, name, schema, observer).report(Path(folder), stop))
    has_failed = any(trial.status == "failed" for report in reports for trial in report.trials)
    return ContractReport("failed" if has_failed else "ok", _versions(), reports)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


class _Examination:
    def __init__(self, environment: Environment, name: str, schema: str | None, observer: Observer) -> None:
        self._name, self._root, self._observer = name, environment.root, observer
        self._settings = environment.warehouses[name]
        self._schema, self._is_lent = schema or f"milkrun_doctor_{os.urandom(4).hex()}", schema is not None
        self._anonymize = Anonymizer(self._settings, self._root, schema)
        self._report = WarehouseReport(self._settings.type, "", [])
        self._may_have_written = False

    def report(self, folder: Path, stop: Stop) -> WarehouseReport:
        with ScratchProject(self._settings, self._root, self._schema, folder, stop) as project:
            try:
                if self._try("log in", self._log_in, project) and self._try("get a schema", self._prepare, project):
                    for name, trial in TRIALS.items():
                        stop.check()
                        self._try(name, trial, project)
            finally:
                if self._may_have_written and not self._try("clean up", self._clean_up, project):
                    self._observer.note(self._name, f"tables may be left in {self._schema}; drop them")
        stop.check()
        return self._report

    def _try(self, name: str, step: Callable[[ScratchProject], None], project: ScratchProject) -> bool:
        self._observer.progress(self._name, name)
        started, result = time.monotonic(), TrialResult(name, "ok", 0)
        try:
            step(project)
        except Exception as error:  # One failure must not hide the others.
            result.status, result.detail = "failed", self._anonymize(describe(error))
        result.seconds = round(time.monotonic() - started, 1)
        self._report.trials.append(result)
        return result.status == "ok"

    def _log_in(self, project: ScratchProject) -> None:
        try:
            with project.connect() as warehouse:
                self._anonymize.learn_from(warehouse)
                with suppress(MilkrunError):
                    self._report.version = str(warehouse.value(f"SELECT {warehouse.dialect.version}") or "")
        except MilkrunError as error:
            # Before a login, milkrun cannot know all the names that the message may hold.
            raise MilkrunError("it cannot be opened; `milkrun doctor` says why, in words to keep private") from error

    def _prepare(self, project: ScratchProject) -> None:
        with project.connect() as warehouse:
            if self._is_lent:
                self._borrow(project, warehouse)
                return
            try:
                with self._first_write():
                    warehouse.create_schema(warehouse.dialect.new_table_name(TableName((self._schema,))))
            except MilkrunError as error:
                raise MilkrunError(f"{error}; have an empty schema made, and name it with --schema") from error

    def _borrow(self, project: ScratchProject, warehouse: Warehouse) -> None:
        if project.tables(warehouse):
            raise MilkrunError("the schema that --schema names has tables; name an empty one")
        # It proves that the schema is there, which the trials would otherwise create and leave.
        table = project.table("allowed")
        with self._first_write():
            warehouse.execute(f"CREATE TABLE {table} (n INTEGER)")
        if not project.tables(warehouse):  # DuckDB also takes the name of a database, for its main schema.
            warehouse.execute(f"DROP TABLE {table}")
            raise MilkrunError("what --schema names is no ordinary schema; create an empty one, and name that")

    @contextmanager
    def _first_write(self) -> Iterator[None]:
        """Only a refusal proves that it has left nothing to clean up."""
        self._may_have_written = True
        try:
            yield
        except MilkrunError as error:
            self._may_have_written = error.retryable or isinstance(error, Stopped)
            raise

    def _clean_up(self, project: ScratchProject) -> None:
        with project.connect(Stop()) as warehouse:  # Also after Ctrl-C.
            dialect = warehouse.dialect
            if not self._is_lent:
                warehouse.execute(f"DROP SCHEMA IF EXISTS {dialect.name(dialect.new_name(self._schema))} CASCADE")
                return
            made = filter(project.has_made, project.tables(warehouse))  # Somebody may have added one meanwhile.
            tables = {TableName.read(str(each).lower()): each for each in made}
            views = warehouse.view_definitions(tables)
            for key in sorted(tables, key=lambda key: key not in views):
                warehouse.execute(f"DROP {'VIEW' if key in views else 'TABLE'} {dialect.table(tables[key])}")
