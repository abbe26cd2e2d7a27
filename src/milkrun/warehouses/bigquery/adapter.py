"""The BigQuery adapter."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from milkrun.core.errors import MilkrunError
from milkrun.core.registry import Lazy
from milkrun.core.sqltext import words
from milkrun.core.stop import Stop
from milkrun.warehouses.base import ScriptWatch, StorageLayout
from milkrun.warehouses.bigquery import rows as moving
from milkrun.warehouses.bigquery.catalog import Catalog
from milkrun.warehouses.bigquery.commit import CommitGuard, commit
from milkrun.warehouses.bigquery.dialect import BigQueryDialect, require_column_name, widens_in_place
from milkrun.warehouses.bigquery.jobs import Jobs
from milkrun.warehouses.bigquery.layout import layout_clauses, layout_of
from milkrun.warehouses.bigquery.rewrite import rewrite
from milkrun.warehouses.bigquery.script import Script, creates_temporary
from milkrun.warehouses.scripted import ScriptedWarehouse, unless_refused
from milkrun.warehouses.types import Column, ColumnType, Rows, Table, TableName

if TYPE_CHECKING:
    import pyarrow as pa


class BigQuery(ScriptedWarehouse):
    bulk = Lazy("milkrun.warehouses.bigquery.bulk:BigQueryBulk")
    has_layouts = True

    def __init__(
        self,
        jobs: Jobs,
        zone: ZoneInfo,
        stop: Stop,
        may_rewrite: Sequence[str],
        fast_reader: Callable[[], AbstractContextManager[Any]],
    ) -> None:
        super().__init__(zone, stop, may_rewrite)
        self.jobs = jobs
        self.dialect = BigQueryDialect(jobs.dataset, zone.key)
        self._catalog = Catalog(jobs)
        self._fast_reader = fast_reader
        self._descriptions: dict[TableName, dict[str, str]] = {}
        self._guard: tuple[TableName, CommitGuard] | None = None

    @property
    def own_schema(self) -> str:
        return self.jobs.locations.own_dataset

    @own_schema.setter
    def own_schema(self, name: str) -> None:
        self.jobs.locations.own_dataset = name

    def bytes_billed(self) -> int:
        return self.jobs.bytes_billed

    def _execute_now(self, statement: str) -> int:
        job = self.jobs.statement(statement, needs_session=creates_temporary(words(statement, "bigquery")))
        self._note_places([statement])
        return int(job.num_dml_affected_rows or 0)

    def _commit_together(self, statements: Sequence[str]) -> None:
        self._write_descriptions()
        guard = self._guard[1] if self._guard and self._catalog.get(self._guard[0]) else None
        commit(self, self.jobs, self._stop, statements, guard)

    def require_unchanged(self, table: TableName, where: str, columns: Sequence[str], refusal: MilkrunError) -> None:
        dialect, place = self.dialect, self.dialect.table(table)
        total = f"SUM({dialect.row_hash(list(map(dialect.name, columns)))})"
        query = f"SELECT COALESCE(CAST({total} AS STRING), '') FROM {place} WHERE {where}"
        now = self.value(query) if self._catalog.get(table) else ""
        self._guard = table, CommitGuard(place, f"({query}) = {dialect.literal(now)}", refusal)

    def require_loadable(self, table: TableName) -> None:
        project, dataset, _ = self._catalog.in_full(table)
        if project == self.jobs.project and (conflict := self.jobs.locations.conflict(dataset)):
            raise MilkrunError(f"cannot load {table}: {conflict}")

    def _upload(self, rows: pa.RecordBatchReader) -> str:
        return self.dialect.table(moving.upload(self.jobs, rows))

    def run_script(self, statements: Sequence[str], watch: ScriptWatch | None = None) -> int:
        watch = watch or ScriptWatch()
        script, changed = Script(statements, watch.must_add_nothing), 0
        told = sorted(set(watch.inserts) - set(watch.must_add_nothing))

        def count_rows(job: Any) -> None:
            nonlocal changed
            if job.error_result and not told:
                return
            with _once(repeatable=False), self.jobs.errors():
                parts = self.jobs.parts_of(job)
            changed = sum(part.num_dml_affected_rows or 0 for part in parts)
            for position in told:
                if script.added_nothing(position, job, parts):
                    watch.undone(position)

        if watch.before:
            watch.before()
        self._stop.check()
        for position in told:  # The job commits by itself.
            watch.may_commit(position)
        with _once(repeatable=script.is_atomic), script.naming_added_rows():
            self.jobs.query(script.text, on_end=count_rows)
        with _once(repeatable=False), self.jobs.errors():
            self._note_places(statements)
        return changed

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with super().transaction():
                yield
            self._write_descriptions()
        finally:
            self._descriptions.clear()
            self._guard = None

    @contextmanager
    def temporary_table(self, query: str, before: Callable[[], None] | None = None) -> Iterator[str]:
        """Its session ends with it, since a session binds every later job to its location.

        https://cloud.google.com/bigquery/docs/sessions-intro#limitations
        """
        had_session = self.jobs.has_session
        try:
            with super().temporary_table(query, before) as name:
                yield name
        finally:
            if not had_session:
                self.jobs.end_session()

    def reading(self) -> AbstractContextManager[None]:
        """A query cannot write here. Each sees the tables as they are when it starts."""
        return nullcontext()

    def fetch(self, query: str) -> Rows:
        result, columns = self._result(query)
        zones = [self._zone] * len(columns)
        with self.jobs.errors():
            return Rows(columns, [tuple(map(moving.python_value, row, columns, zones)) for row in result])

    def stream(self, query: str, batch_rows: int = 100_000) -> Iterator[pa.RecordBatch]:
        result, columns = self._result(query, page_size=batch_rows)
        with self.jobs.errors(), self._fast_reader() as reader:
            # Several streams would interleave, and lose the query's order.
            for batch in moving.in_one_schema(result.to_arrow_iterable(reader, max_stream_count=1), columns):
                self._stop.check()
                yield batch

    def columns_of(self, query: str) -> list[Column]:
        return self._catalog.columns(self.jobs.dry_run(query).schema or [], query)

    def describe(self, name: TableName) -> Table | None:
        return self._catalog.describe(name)

    def tables(self) -> list[TableName]:
        return self._catalog.tables()

    def view_definitions(self, names: Collection[TableName]) -> dict[TableName, str]:
        views = {}
        for name in names:
            with unless_refused():  # Such as a table that the account reads only through an authorized view.
                if (table := self._catalog.get(name)) and (sql := table.view_query or table.mview_query):
                    views[name] = sql
        return views

    def change_token(self, tables: Collection[TableName]) -> object | None:
        with unless_refused():
            found = list(filter(None, map(self._catalog.get, tables)))
            # Of streamed rows there is only an estimate, and an external table's files change unseen.
            # https://cloud.google.com/bigquery/docs/reference/rest/v2/tables#streamingbuffer
            is_unseen = any(table.streaming_buffer or table.table_type == "EXTERNAL" for table in found)
            # A view's metadata says nothing of its rows, so its tables must be named too.
            if not is_unseen and any(table.table_type not in ("VIEW", "MATERIALIZED_VIEW") for table in found):
                return [(table.created, table.modified, table.num_rows) for table in found]
        return None

    def has_met_a_row_policy(self) -> bool:
        return self.jobs.has_met_a_row_policy

    def column_comments(self, table: TableName) -> dict[str, str]:
        return {field.name: field.description for field in self._catalog.get(table).schema if field.description}

    def comment_on_column(self, table: TableName, column: str, comment: str) -> None:
        # A table may be altered only five times in ten seconds, so a transaction's comments go in one request.
        self._descriptions.setdefault(table, {})[column] = comment
        if self._held_back is None:
            self._write_descriptions()

    def create_schema(self, name: TableName) -> None:
        self._catalog.ensure_dataset(*name.parts)

    def create_table(self, name: TableName, columns: Iterable[Column]) -> None:
        self.create_table_with(name, list(columns), StorageLayout())

    def create_table_with(self, name: TableName, columns: Sequence[Column], layout: StorageLayout) -> None:
        dialect, declared = self.dialect, []
        for column in columns:
            require_column_name(column.name)
            declared.append(f"{dialect.name(column.name)} {dialect.type_name(column.type)}")
        if not self._catalog.get(name):
            self._catalog.ensure_dataset(*name.parts[:-1] or [dialect.default_schema])
            clauses = layout_clauses(layout, columns)
            self.execute(f"CREATE TABLE IF NOT EXISTS {dialect.table(name)} ({', '.join(declared)}){clauses}")

    def layout_of(self, table: TableName) -> StorageLayout:
        return layout_of(self._catalog.get(table))

    def add_column(self, table: TableName, column: Column) -> None:
        require_column_name(column.name)
        super().add_column(table, column)

    def _alters_in_place(self, before: ColumnType, after: ColumnType) -> bool:
        return widens_in_place(before, after)

    def _rewrite(self, table: Table, column: Column, values: str) -> None:
        rewrite(self.jobs, self.dialect, table.name, column, values)

    def _result(self, query: str, page_size: int | None = None) -> tuple[Any, list[Column]]:
        job = self.jobs.query(query, writes=False)
        with self.jobs.errors():
            result = job.result(page_size, job_retry=None, **self.jobs.patience)
        return result, self._catalog.columns(result.schema, query)

    def _note_places(self, statements: Sequence[str]) -> None:
        for statement in statements:
            match words(statement, "bigquery"):
                case ["create", "table", *rest] | ["create", "or", "replace", "table", *rest] if "as" in rest:
                    self._catalog.note_places(statement)

    def _write_descriptions(self) -> None:
        while self._descriptions:
            self._catalog.set_descriptions(*self._descriptions.popitem())


@contextmanager
def _once(*, repeatable: bool) -> Iterator[None]:
    """Keeps a fault from being retried, where that would repeat what has taken effect."""
    try:
        yield
    except MilkrunError as error:
        error.retryable &= repeatable
        raise
