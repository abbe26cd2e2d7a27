"""The messages between milkrun and a function's process. They hold only values of Python's own types."""

import pickle
import socket
from typing import Any, NamedTuple

_LENGTH_BYTES = 8


class Invocation(NamedTuple):
    """milkrun's first message. After it, milkrun only answers."""

    function: str
    root: str
    # As templates have them: run, period, task, params and perhaps row.
    scope: dict[str, dict[str, Any]]
    cursor: object
    sends: bool
    is_source: bool


class SecretRead(NamedTuple):
    """Answered once milkrun hides the value, so that the function cannot print it before."""

    name: str
    value: str


class SqlRequest(NamedTuple):
    """Answered with rows, a number of rows, or a Failed."""

    sql: str
    warehouse: str | None
    values: dict[str, Any]
    is_query: bool


class SomeRows(NamedTuple):
    # One table, as an Arrow IPC stream.
    stream: Any


class Returned(NamedTuple):
    """The function has ended well. Without this message it has not, whatever the exit code."""

    value: str | dict[str, Any] | None


class Failed(NamedTuple):
    message: str
    retryable: bool


def send(end: socket.socket, message: object) -> None:
    """Blocks until the other side has taken nearly all of it, which holds a fast function back."""
    data = pickle.dumps(message, protocol=5)
    end.sendall(len(data).to_bytes(_LENGTH_BYTES))
    end.sendall(data)


def receive(end: socket.socket) -> Any:
    """Raises EOFError once the other side has gone."""
    return pickle.loads(_exactly(end, int.from_bytes(_exactly(end, _LENGTH_BYTES))))


def _exactly(end: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        try:
            received = end.recv_into(rest)
        except ConnectionResetError:
            received = 0
        if not received:
            raise EOFError
        rest = rest[received:]
    return data
