"""TPC-H `orders` from a local MariaDB into DuckDB, against dlt; then ten times the rows, for memory."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.comparison import Ceiling, Comparison
from benchmarks.copying import ORDERS, copies
from benchmarks.workspace import tpch

_FILL = """load data infile %s into table orders fields terminated by ',' optionally enclosed by '"' ignore 1 lines"""


def compare(folder: Path) -> Iterator[Comparison | Ceiling]:
    from support.mariadb_server import running_mariadb  # type: ignore[import-not-found]

    with running_mariadb("--innodb-buffer-pool-size=1G") as server, server.new_database() as database:
        database.run(ORDERS)
        database.run(_FILL, [str(tpch("orders", "csv"))])
        ((rows,),) = database.run("select count(*) from orders")
        yield from copies("MariaDB", folder, database.keys, "mysql+pymysql", rows)
