"""A Python function as the source of a load."""

from collections.abc import Generator
from contextlib import closing

import pyarrow as pa

from milkrun.tasks.context import TaskContext
from milkrun.tasks.python.call import FunctionCall


def rows_of(context: TaskContext, function: str, cursor: object) -> Generator[pa.Table, None, None]:
    """Runs the function, no faster than its tables are taken. Closing the generator stops it.

    The rows are complete only if the generator ends without a MilkrunError. Tables may differ in their columns and
    types, and may be empty. None has a nested, dictionary, duration or extension type. A field of JSON text has
    the metadata {b"type": b"json"}, and a moment is in UTC.
    """
    with closing(FunctionCall(context, function, cursor, is_source=True).streams()) as streams:
        for stream in streams:
            yield pa.ipc.open_stream(pa.py_buffer(stream)).read_all().combine_chunks()
