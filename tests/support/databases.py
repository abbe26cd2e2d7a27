"""The databases that milkrun only reads, each with a way to change it as its application would."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from support.servers import require_modules

from milkrun.config.model.warehouses import MySQLSettings, SQLAlchemySettings
from milkrun.core.stop import Stop
from milkrun.warehouses.sources import open_source


class Database(NamedTuple):
    keys: dict[str, str]
    # Commits statements.
    run: Callable[[str], object]

    @property
    def yaml(self):
        return json.dumps(self.keys)

    @contextmanager
    def connect(self, zone="UTC", stop=None):
        settings = {"mysql": MySQLSettings, "sqlalchemy": SQLAlchemySettings}[self.keys["type"]](url=self.keys["url"])
        with open_source(settings, Path.cwd()).connect(ZoneInfo(zone), stop or Stop(), lambda _: None) as connection:
            yield connection

    def streamed(self, query, zone="UTC"):
        with self.connect(zone) as connection, connection.reading():
            return pa.Table.from_batches(connection.stream(query))


@pytest.fixture
def mysql_source(mariadb_database):
    return Database(mariadb_database.keys, mariadb_database.run)


@pytest.fixture
def sqlite_source(tmp_path):
    require_modules("sqlalchemy")

    def run(statements):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
            connection.executescript(statements)

    run("pragma journal_mode = wal")
    return Database({"type": "sqlalchemy", "url": f"sqlite:///{tmp_path}/shop.db"}, run)


@pytest.fixture
def postgres_source(postgres_url):
    require_modules("sqlalchemy")
    import psycopg

    def run(statements):
        with psycopg.connect(postgres_url) as connection:
            cursor = connection.execute(statements)
            return cursor.fetchall() if cursor.description else []

    return Database({"type": "sqlalchemy", "url": postgres_url.replace("postgresql:", "postgresql+psycopg:")}, run)


@pytest.fixture(params=["mysql", "sqlite", "postgres"])
def read_only_database(request):
    return request.getfixturevalue(f"{request.param}_source")
