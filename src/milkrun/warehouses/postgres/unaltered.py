"""A cursor for a user's own query: what psycopg would refuse or round comes as text."""

import json
from typing import Any

import psycopg
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader
from psycopg.types.json import set_json_loads

from milkrun.core.text import float_or_text


class _TimeOrText(Loader):
    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual = psycopg.adapters.get_loader(oid, self.format)
        assert usual
        self._usual = usual(oid, context)

    def load(self, data: Buffer) -> Any:
        text = bytes(data).decode()
        if "year" in text or "mon" in text:  # psycopg would make 365 days of one, and 30 of the other.
            return text
        try:
            return self._usual.load(data)
        except (psycopg.DataError, NotImplementedError):  # Infinity, BC, the year 10000, 24:00, another IntervalStyle.
            return text


def unaltered_cursor(connection: psycopg.Connection[Any]) -> psycopg.Cursor[Any]:
    cursor = connection.cursor()
    for name in ("date", "time", "timetz", "timestamp", "timestamptz", "interval"):
        cursor.adapters.register_loader(name, _TimeOrText)
    set_json_loads(_read_json, cursor)
    return cursor


def _read_json(text: str | bytes) -> Any:
    return json.loads(text, parse_float=float_or_text)
