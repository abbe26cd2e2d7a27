"""TPC-H `orders` from a database into DuckDB, by milkrun and by dlt."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import duckdb

from benchmarks.comparison import Ceiling, Comparison, Side, milkrun, rows_of
from benchmarks.loading import DATABASE, TOTALS
from benchmarks.workspace import installed, write_files

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # For its servers.

ORDERS = """create table orders (o_orderkey bigint primary key, o_custkey bigint, o_orderstatus char(1),
    o_totalprice decimal(15, 2), o_orderdate date, o_orderpriority varchar(15), o_clerk varchar(15),
    o_shippriority integer, o_comment varchar(79))"""
# Of dlt's four back ends, connectorx is the quickest.
DLT = """
import sys

import dlt
from dlt.sources.sql_database import sql_table

orders = sql_table(sys.argv[1], table="orders", backend="connectorx")
warehouse = dlt.destinations.duckdb("warehouse.duckdb")
pipeline = dlt.pipeline("orders", "pipelines", destination=warehouse, dataset_name="raw")
pipeline.run(orders, loader_file_format="parquet")
"""
_DRIVERS = ("connectorx==0.4.*", "numpy", "psycopg[binary]", "pymysql")
_TEN_TIMES = " union all ".join(["select * from orders"] * 10)


def copies(server: str, folder: Path, keys: dict[str, str], driver: str, rows: int) -> Iterator[Comparison | Ceiling]:
    """`keys` are the source's in milkrun.yml, and `driver` starts its URL for SQLAlchemy."""
    theirs = folder / "dlt"
    write_files(theirs, {"load.py": DLT})
    packages = ("dlt[duckdb,parquet,sql-database]==1.31.*", f"duckdb=={duckdb.__version__}", *_DRIVERS)
    command = [installed("dlt-sql", *packages) / "python", "load.py", f"{driver}:{keys['url'].partition(':')[2]}"]
    peer = Side(
        "dlt 1.31 with connectorx",
        list(map(str, command)),
        theirs,
        lambda: rows_of(theirs / DATABASE, TOTALS),
        [DATABASE, "pipelines"],
    )
    ours = _copy(folder / "milkrun", keys, "select * from orders", {}, TOTALS)
    yield Comparison(f"Copy {rows / 1e6:g}M rows from {server} to DuckDB", ours, peer, 2)
    # Left alone, DuckDB would cache up to most of the machine's memory.
    for times, query in ((1, "select * from orders"), (10, _TEN_TIMES)):
        side = _copy(
            folder / f"times_{times}", keys, query, {"memory_limit": "100MB"}, "select count(*) from raw.orders"
        )
        work = f"Copy {times * rows / 1e6:g}M rows from {server}, with `memory_limit: 100MB`"
        yield Ceiling(work, side, [(times * rows,)], 5e8)


def _copy(folder: Path, source: dict[str, str], query: str, duckdb_keys: dict[str, str], summary: str) -> Side:
    settings = {"warehouses": {"default": duckdb_keys, "ops": source}}
    pipeline = {
        "tasks": {"orders": {"load": {"from": "ops", "query": query, "table": "raw.orders", "mode": "replace"}}}
    }
    write_files(folder, {"milkrun.yml": json.dumps(settings), "pipelines/copy.yml": json.dumps(pipeline)})
    return milkrun(folder, "run", "copy", result=lambda: rows_of(folder / DATABASE, summary), outputs=[DATABASE])
