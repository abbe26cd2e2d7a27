"""Hands out connections to one database that SQLAlchemy reaches."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import URL, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import NoSuchModuleError, SQLAlchemyError

from milkrun.config.model.warehouses import MySQLSettings, SQLAlchemySettings
from milkrun.core.errors import MilkrunError
from milkrun.core.kinds import WAREHOUSES
from milkrun.core.redaction import hide
from milkrun.core.stop import Stop
from milkrun.core.variables import expand
from milkrun.core.waiting import Waiting
from milkrun.warehouses.read_only import ReadOnlyDatabase
from milkrun.warehouses.sqlalchemy.adapter import SQLAlchemyDatabase

_SECRET_OPTION = re.compile(r"pass|pwd|secret|token", re.IGNORECASE)
_ODBC_PASSWORD = re.compile(r"(?:pwd|password)\s*=\s*(?:\{((?:[^}]|\}\})*)\}|([^;]*))", re.IGNORECASE)
# Where pip's name is not the module's.
_PACKAGES = {"psycopg": "psycopg[binary]", "psycopg2": "psycopg2-binary", "cx_Oracle": "oracledb"}


class SQLAlchemySource:
    def __init__(self, settings: SQLAlchemySettings, root: Path) -> None:
        self._settings = settings
        self._root = root

    @contextmanager
    def connect(
        self,
        zone: ZoneInfo,
        stop: Stop,
        waiting: Callable[[Waiting | None], None],
        label: str = "",
        *,
        only_reads: bool = False,
    ) -> Iterator[ReadOnlyDatabase]:
        if self._settings.dialect == "mysql":
            # Through any driver's own rows, a FLOAT loses digits and a TIMESTAMP its zone.
            source = WAREHOUSES.get("mysql").open(MySQLSettings(url=self._settings.url), self._root)
            with source.connect(zone, stop, waiting, label) as mysql:
                yield mysql
            return
        database = SQLAlchemyDatabase(self._engine(), self._settings.dialect, zone, stop)
        with closing(database), stop.interrupting(database.cancel):
            database.open()
            yield database

    def probe(self, stop: Stop) -> str:
        with self.connect(ZoneInfo("UTC"), stop, lambda _: None) as database, database.reading():
            return database.describe_login()

    def release_idle(self) -> None:
        """It keeps no connection."""

    def close(self) -> None:
        """It keeps no connection."""

    def _engine(self) -> Engine:
        url, options = self._url(), dict[str, Any]()
        if url.get_backend_name() == "sqlite":
            url, options = self._existing_file(url), {"check_same_thread": False}
        try:
            return create_engine(url, poolclass=NullPool, connect_args=options)
        except NoSuchModuleError:
            raise MilkrunError(
                f'SQLAlchemy does not know "{url.drivername}" at the start of the URL; correct it, or install the '
                "package that adds that database to SQLAlchemy"
            ) from None
        except ModuleNotFoundError as error:
            package = _PACKAGES.get(str(error.name), error.name)
            raise MilkrunError(
                f'the driver for "{url.drivername}" is not installed; run: pip install "{package}", '
                f"or name another in the URL, as in {url.get_backend_name()}+driver://"
            ) from None
        except (ImportError, SQLAlchemyError, ValueError, TypeError) as error:
            raise MilkrunError(f'cannot use the driver for "{url.drivername}": {error}') from None

    def _url(self) -> URL:
        try:
            url = make_url(text := expand(self._settings.url).strip())
            # SQLAlchemy ends a password at its first @, and would take the rest of it for the host.
            if url.password is not None and text.split(":", 2)[2].count("@") > 1:
                raise ValueError
        except (SQLAlchemyError, ValueError):  # Its message would quote the URL.
            raise MilkrunError(
                "not a SQLAlchemy URL; write it like mssql+pymssql://user:${PASSWORD}@host/database, "
                "with %40 for an @ in the password or after the host"
            ) from None
        for name, values in url.normalized_query.items():
            for value in values:
                in_odbc = (braced or bare for braced, bare in _ODBC_PASSWORD.findall(value))
                for secret in [value] if _SECRET_OPTION.search(name) else in_odbc:
                    hide(secret)
            if name.lower() == "autocommit":
                raise MilkrunError("milkrun never commits to this database; remove autocommit from its URL")
        return url

    def _existing_file(self, url: URL) -> URL:
        """SQLite would create a file that is missing."""
        if url.database and url.database.startswith("file:") and "uri" in url.query:
            return url.update_query_dict({"mode": "ro"})
        path = self._root / Path(url.database or "").expanduser()
        if not path.is_file():
            raise MilkrunError(
                f"there is no SQLite file at {path}; write the URL like sqlite:///data/shop.db, "
                "with a fourth slash for an absolute path"
            )
        return url.set(database=str(path))
