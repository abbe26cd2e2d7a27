"""A real MariaDB on loopback. `mariadb` is the server, and `mariadb_database` a new database on it for one test."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from support.mail import free_port
from support.servers import require, require_modules, serving


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")


class MariaDatabase:
    """`url` is for milkrun.yml. `run` works as the application that owns the database does."""

    def __init__(self, port, name):
        self.port, self.name = port, name
        self.url = f"mysql://root@127.0.0.1:{port}/{name}"
        self.keys = {"type": "mysql", "url": self.url}

    def connect(self):
        import pymysql

        flags = pymysql.constants.CLIENT.MULTI_STATEMENTS
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user="root",
            database=self.name,
            autocommit=True,
            client_flag=flags,
            ssl_disabled=True,
        )

    def run(self, statements, values=None):
        """Commits them, and returns the rows of the last."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(statements, values)
            rows = cursor.fetchall()
            while cursor.nextset():
                rows = cursor.fetchall()
            return list(rows)

    @contextmanager
    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.run(f"create database {name} character set utf8mb4")
        try:
            yield MariaDatabase(self.port, name)
        finally:
            self.run(f"set lock_wait_timeout = 20; drop database {name}")


@contextmanager
def running_mariadb(*options):
    """Yields its database `mysql`. Its zone is not UTC, and it has no zone tables."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=16M"]
        common += ["--innodb-flush-log-at-trx-commit=0", *(["--user=root"] if os.geteuid() == 0 else [])]
        install = [program("mariadb-install-db"), *common, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(install, check=True, capture_output=True)
        server = [program("mariadbd"), *common, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/s"]
        with serving([*server, "--default-time-zone=+05:30", *options], port, Path(folder)):
            yield MariaDatabase(port, "mysql")


@pytest.fixture(scope="session")
def mariadb():
    require_modules("pymysql")
    require(program("mariadbd"), "MariaDB", "install mariadb-server to run this test")
    with running_mariadb() as server:
        yield server


@pytest.fixture
def mariadb_database(mariadb):
    with mariadb.new_database() as database:
        yield database
