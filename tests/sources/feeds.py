"""Each kind of source behind one interface: `give` sets the rows that it has on a date."""

import json
from contextlib import contextmanager

from support.http import HttpServer
from support.imap_server import mail

NAMES = ("id", "name", "amount", "day", "changed")
ALL = "select id, name, amount, day, changed from"
FILE_SOURCES = ["folder", "mailbox", "download"]
ROW_SOURCES = ["same warehouse", "duckdb", "postgres", "mysql", "sqlite", "python"]

FUNCTION = """
import json
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

def items(context):
    readers = (int, str, Decimal, date.fromisoformat, datetime.fromisoformat)
    for values in json.loads(Path(__file__).with_name("items.json").read_text()):
        values = [None if value is None else read(value) for read, value in zip(readers, values)]
        row = dict(zip(("id", "name", "amount", "day", "changed"), values))
        if context.cursor is None or row["changed"] is None or row["changed"] >= context.cursor:
            yield row
"""


def row(number, name="a", amount="1.50", day="2024-03-01", changed="2024-03-01 10:00:00"):
    return number, name, amount, day, changed


def csv_of(rows):
    return "".join(",".join("" if each is None else str(each) for each in line) + "\n" for line in [NAMES, *rows])


class Feed:
    def __init__(self, project, keys, give, settings):
        self.project, self.keys, self.give = project, keys, give
        self.has_files = "stage" in keys
        project.settings(json.dumps({"timezone": "Asia/Kolkata", **settings}))

    def load(self, **keys):
        load = self.keys | {"table": "mart.items"} | keys
        self.project.pipeline(json.dumps({"schedule": "0 0 * * *", "tasks": {"l": {"load": load}}}))

    def run(self, date, rows=None, *options, code=0):
        """The task's record."""
        if rows is not None:
            self.give(date, rows)
        return self.project.run("--date", date, *options, code=code).json["tasks"]["l"]

    def rows(self):
        found = self.project.sql(f"{ALL} mart.items order by 1, 2, 3, 4, 5")
        return [(*each[:4], each[4] and each[4].replace("T", " ")) for each in found]

    def versions(self):
        """With the days on which each began and ended."""
        found = self.project.sql("select id, name, _valid_from, _valid_to from mart.items order by 1, 3")
        return [(number, name, start[:10], end and end[:10]) for number, name, start, end in found]


def statements(rows, time_type, table="items"):
    def literal(value, kind):
        return "NULL" if value is None else f"{kind}'{value}'" if kind is not None else str(value)

    kinds = (None, "", None, "", "") if time_type == "text" else (None, "", None, "date ", f"{time_type} ")
    kinds = [kind and kind.replace("datetime(6)", "timestamp") for kind in kinds]
    values = ", ".join(f"({', '.join(map(literal, each, kinds))})" for each in rows)
    return [f"delete from {table} where true", *([f"insert into {table} values {values}"] if rows else [])]


@contextmanager
def feed_of(source, project, warehouse_keys, request):
    warehouses = {"default": warehouse_keys}
    if source in FILE_SOURCES:
        with _stage(source, project, request) as (stage, give):
            keys = {"stage": "inbox", "pattern": "items_{{ run.date }}.csv", "columns": {"amount": "decimal(12,2)"}}
            yield Feed(project, keys, give, {"warehouses": warehouses, "stages": {"inbox": stage}})
        return
    if source == "python":
        project.write("feeds.py", FUNCTION)

        def give(_, rows):
            project.write("items.json", json.dumps(rows))

        yield Feed(project, {"python": "feeds:items"}, give, {"warehouses": warehouses})
        return
    keys, time_type, text = {"query": "select * from items", "from": "ops"}, "timestamp", "text"
    if source in ("same warehouse", "duckdb"):
        name = "ops" if source == "duckdb" else "default"
        warehouses |= {"ops": {"type": "duckdb", "path": "ops.duckdb"}}
        keys["from"] = name
        if name == "default" and warehouse_keys["type"] == "bigquery":
            time_type, text = "datetime", "string"

        def run(statement):
            project.pipeline(
                json.dumps({"tasks": {"s": {"sql": statement, "warehouse": name, "repeatable": True}}}), "app"
            )
            project.cli("run", "app")
    else:
        database = request.getfixturevalue(f"{source}_source")
        # In a database of its own, Postgres is read by its own adapter.
        warehouses["ops"] = (
            {"type": "postgres", "url": request.getfixturevalue("postgres_url")}
            if source == "postgres"
            else database.keys
        )
        run, time_type = database.run, {"mysql": "datetime(6)", "sqlite": "text"}.get(source, time_type)

    feed = Feed(project, keys, lambda _, rows: run(";".join(statements(rows, time_type))), {"warehouses": warehouses})
    if source == "sqlite":
        keys["columns"] = {"amount": "decimal(12,2)", "day": "date", "changed": "timestamp"}
    number = "real" if source == "sqlite" else "numeric(12,2)"
    day = "text" if source == "sqlite" else "date"
    run(f"create table items (id bigint, name {text}, amount {number}, day {day}, changed {time_type})")
    yield feed


@contextmanager
def _stage(source, project, request):
    if source == "folder":
        yield {"url": "inbox"}, lambda date, rows: project.write(f"inbox/items_{date}.csv", csv_of(rows))
    elif source == "mailbox":
        box, days = request.getfixturevalue("mailbox"), iter(range(1, 28))
        yield box.keys, lambda date, rows: box.receive(mail({f"items_{date}.csv": csv_of(rows)}, day=next(days)))
    else:
        files = {}
        with HttpServer(lambda asked: (200, files[asked.path]) if asked.path in files else (404, b"")) as server:
            yield {"url": server.url}, lambda date, rows: files.update({f"/items_{date}.csv": csv_of(rows).encode()})
