"""`warehouses` in milkrun.yml."""

import os
from typing import ClassVar, get_args

from milkrun.config.model.base import Positive, TaggedModel
from milkrun.core.kinds import WAREHOUSES
from milkrun.core.sqltext import DialectName
from milkrun.core.variables import VARIABLE


class WarehouseSettings(TaggedModel, kw_only=True):
    chosen_from = WAREHOUSES

    # The SQL that it speaks, which is also the `id` of its adapter's dialect.
    dialect: ClassVar[DialectName]
    # Whether only this machine reaches it.
    is_local_file: ClassVar[bool] = False
    # Whether it is an application's database, which milkrun only queries.
    is_read_only: ClassVar[bool] = False
    # The scheme of the stages that it reads and writes by itself, and what to call such a stage.
    native_stage: ClassVar[tuple[str, str] | None] = None

    @classmethod
    def definition_problem(cls, name: str) -> str | None:
        if getattr(cls, "dialect", None) not in get_args(DialectName):
            return f"needs `dialect` on its settings class, as one of {', '.join(get_args(DialectName))}"
        return super().definition_problem(name)


class CloudWarehouseSettings(WarehouseSettings, kw_only=True):
    may_rewrite: list[str] = []
    """Tables that nothing writes to while they are loaded, such as `raw.claims` or `raw.*`. A load may rewrite one
    to widen a column. For any other table that load fails, since the rewrite could lose another writer's change."""


class DuckDBSettings(WarehouseSettings, kw_only=True, tag="duckdb"):
    """A DuckDB file on this machine."""

    dialect = "duckdb"
    is_local_file = True

    path: str = "warehouse.duckdb"
    """The file, which is created when it is missing."""
    memory_limit: str | None = None
    """Such as `2GB`. Beyond it DuckDB spills to disk. Default: 80% of the machine's memory."""
    threads: Positive | None = None
    """How many threads its queries share. Default: one for each core."""


class PostgresSettings(WarehouseSettings, kw_only=True, tag="postgres"):
    """A Postgres database."""

    dialect = "postgres"

    url: str
    """Such as `postgresql://user@host/database`. Give one that holds a password as `${VAR}`."""


class MySQLSettings(WarehouseSettings, kw_only=True, tag="mysql"):
    """A MySQL or MariaDB database, which milkrun only reads."""

    dialect = "mysql"
    is_read_only = True

    url: str
    """Such as `mysql://user@host/database?ssl_mode=verify_identity`. Give one that holds a password as `${VAR}`."""


_BY_BACKEND: dict[str, DialectName] = {
    "bigquery": "bigquery",
    "cockroachdb": "postgres",
    "duckdb": "duckdb",
    "mariadb": "mysql",
    "mssql": "tsql",
    "mysql": "mysql",
    "oracle": "oracle",
    "postgresql": "postgres",
    "redshift": "redshift",
    "snowflake": "snowflake",
    "sqlite": "sqlite",
}


class SQLAlchemySettings(WarehouseSettings, kw_only=True, tag="sqlalchemy"):
    """A database that SQLAlchemy reaches, such as SQL Server, Oracle, Redshift or SQLite. milkrun only reads it."""

    is_read_only = True

    url: str
    """Such as `mssql+pymssql://user@host/database`. Give one that holds a password as `${VAR}`."""

    @property
    def dialect(self) -> DialectName:  # type: ignore[override]
        """By the start of the URL. `validate` may run where its variable is not set."""
        url = VARIABLE.sub(lambda found: os.environ.get(found[2], ""), self.url)
        return _BY_BACKEND.get(url.strip().partition(":")[0].partition("+")[0], "ansi")

    @classmethod
    def definition_problem(cls, name: str) -> str | None:
        return super(WarehouseSettings, cls).definition_problem(name)
