"""A warehouse's own way of reading and writing files in a stage, so that none passes through this machine."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import ColumnType, TableName


class Bulk(ABC):
    """A `location` is a file as its stage shows it: `@db.schema.name/a.csv` or `gs://bucket/a.csv`."""

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse

    @abstractmethod
    def create_scratch(self, query: str) -> TableName:
        """A table that will not outlive a killed process for long."""

    @abstractmethod
    def load_text(self, table: TableName, columns: Sequence[str], location: str, spec: Load) -> None:
        """Every row of exactly this file into a scratch table. A header is a row, unless columns match by name."""

    @abstractmethod
    def try_cast(self, text: str, column_type: ColumnType) -> str:
        """NULL for what the engine cannot read. It may round, so the text's form must be tested as well."""

    @abstractmethod
    def export(self, query: str, location: str, delimiter: str, *, header: bool) -> None:
        """Writes at least one row as CSV, over whatever is there."""

    def in_iso(self, text: str, formats: Sequence[str], midnight: str) -> str:
        """A date in one of these formats as ISO text, with `midnight` after it if it has no time of day."""
        raise MilkrunError(
            f'a native load on {self.warehouse.dialect.id} takes no "date_format"; remove one of the two'
        )

    def first_part(self, path: str) -> str:
        """The file that every export to `path` makes."""
        return path

    def is_part(self, file: str, path: str) -> bool:
        return file == path

    @contextmanager
    def scratch(self, query: str) -> Iterator[TableName]:
        table = self.create_scratch(query)
        try:
            yield table
        finally:
            with suppress(MilkrunError):  # It expires by itself.
                self.warehouse.execute(f"DROP TABLE IF EXISTS {self.warehouse.dialect.table(table)}")

    def no_rows(self, columns: Sequence[tuple[str, ColumnType]]) -> str:
        """The query for an empty scratch table. The names are SQL."""

        def nothing(kind: ColumnType) -> str:
            if kind.kind in ("nested", "binary", "other"):
                return f"CAST(NULL AS {self.warehouse.dialect.type_name(kind)})"
            text = f"CAST(NULL AS {self.warehouse.dialect.type_name(ColumnType('text'))})"
            return text if kind.kind == "text" else self.try_cast(text, kind)

        return f"SELECT {', '.join(f'{nothing(kind)} AS {name}' for name, kind in columns)} LIMIT 0"


def bulk_of(warehouse: Warehouse) -> Bulk:
    if warehouse.bulk is None:
        raise MilkrunError(f'a {warehouse.dialect.id} warehouse has no native path; remove "native"')
    bulk: Bulk = warehouse.bulk(warehouse)
    return bulk
