"""TPC-H `orders` from a local Postgres into DuckDB, against dlt; then ten times the rows, for memory."""

from collections.abc import Iterator
from pathlib import Path

import psycopg

from benchmarks.comparison import Ceiling, Comparison
from benchmarks.copying import ORDERS, copies
from benchmarks.workspace import tpch


def compare(folder: Path) -> Iterator[Comparison | Ceiling]:
    from support.postgres_server import running_postgres  # type: ignore[import-not-found]

    with running_postgres(options="") as server:
        with psycopg.connect(url := f"{server}/postgres", autocommit=True) as database, database.cursor() as cursor:
            cursor.execute(ORDERS)
            with cursor.copy("copy orders from stdin csv header") as copy:
                copy.write(tpch("orders", "csv").read_bytes())
            rows = cursor.rowcount
            cursor.execute("vacuum analyze orders")
        yield from copies("Postgres", folder, {"type": "postgres", "url": url}, "postgresql+psycopg", rows)
