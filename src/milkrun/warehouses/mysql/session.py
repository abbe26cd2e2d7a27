"""One connection to MySQL. PyMySQL logs in and frames the commands; the rows are taken from its socket in blocks.

Queries run as prepared statements, which PyMySQL has no calls for. Only those describe a query without running it,
and send a FLOAT with all its digits. This is the only module that touches PyMySQL's private members.
https://mariadb.com/kb/en/3-binary-protocol-prepared-statements/
"""

import socket
import struct
from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pymysql
from pymysql.constants import COMMAND, CR
from pymysql.protocol import FieldDescriptorPacket

from milkrun.core.errors import MilkrunError
from milkrun.warehouses.mysql.columns import ResultField

_BLOCK_BYTES = 8 << 20
_READ_BYTES = 1 << 18
# A packet of this length goes on in the next.
_FULL = 0xFFFFFF
_END, _ERROR = 0xFE, 0xFF
_KEEPALIVE_SECONDS = 60
# Too many connections, shutdown, the network, lock waits, deadlocks, a killed query or connection, a table that was
# altered meanwhile, and a cluster's node that is not ready.
_TRANSIENT = frozenset([
    1040, 1047, 1053, 1152, 1158, 1159, 1160, 1161, 1203, 1205, 1213, 1226, 1317, 1412, 1615, 1927, 2003, 4031,
])  # fmt: skip
_LOST = (0, CR.CR_SERVER_GONE_ERROR, CR.CR_SERVER_LOST)
_READ_ONLY = 1792
# Eight bytes can be read from any position in a row, even by a date that has left out its time.
_PADDING = bytes(32)


class RowBlock(NamedTuple):
    """A packet for each row, and then some bytes to spare."""

    data: bytearray
    starts: "array[int]"


def translated(error: pymysql.Error) -> MilkrunError:
    code, reason = error.args if len(error.args) == 2 else (0, str(error))
    if code in _LOST:
        return MilkrunError("the connection to MySQL was lost; try again once it is back", retryable=True)
    if code == _READ_ONLY:
        return MilkrunError("the query would change or lock rows, and milkrun only reads a mysql database; remove that")
    return MilkrunError(f"{reason} (MySQL error {code})", retryable=code in _TRANSIENT)


class MySQLSession:
    def __init__(self, options: dict[str, Any]) -> None:
        options = options | {"charset": "utf8mb4", "autocommit": True, "local_infile": False, "defer_connect": True}
        # A server that accepts the connection and then says nothing must not be waited for without end.
        self._connection: Any = pymysql.Connection(**options, read_timeout=options["connect_timeout"])
        # Of the last query whose rows were all taken.
        self.warnings = 0
        # Whether rows are still to be taken, so that no other command can be sent.
        self.is_sending = False

    def open(self, *, patient: bool = True) -> None:
        self._connection.connect()
        if patient:
            self._connection._read_timeout = None
        with suppress(OSError, AttributeError):  # By default, a machine that has vanished is noticed after two hours.
            self._connection._sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)

    @property
    def is_open(self) -> bool:
        return bool(self._connection.open)

    @property
    def is_encrypted(self) -> bool:
        return hasattr(self._connection._sock, "cipher")

    def hang_up(self) -> None:
        """From another thread. Whatever waits for the server then fails."""
        if (open_socket := self._connection._sock) is not None:
            with suppress(OSError):
                socket.socket.shutdown(open_socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self.is_sending = False
        with suppress(pymysql.Error):
            self._connection.close()

    def ask(self, statement: str) -> list[tuple[Any, ...]]:
        """For milkrun's own statements."""
        with self._connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall())

    def prepare(self, query: str) -> tuple[int, list[ResultField]]:
        self._connection._execute_command(COMMAND.COM_STMT_PREPARE, query)
        statement, columns, parameters = self._connection._read_packet().read_struct("<xIHH")
        self._fields(parameters)
        fields = self._fields(columns)
        if parameters:
            self.forget(statement)
            raise MilkrunError("the query has a ? that stands for no value; write values like {{ params.name }}")
        return statement, fields

    def forget(self, statement: int) -> None:
        self._connection._execute_command(COMMAND.COM_STMT_CLOSE, struct.pack("<I", statement))

    def execute(self, statement: int) -> list[ResultField]:
        """`blocks` must follow."""
        self._connection._execute_command(COMMAND.COM_STMT_EXECUTE, struct.pack("<IBI", statement, 0, 1))
        fields = self._fields(self._connection._read_packet().read_length_encoded_integer())
        if not fields:
            raise MilkrunError("the statement gives no rows; write a query")
        self.is_sending = True
        return fields

    def _fields(self, number: int) -> list[ResultField]:
        described = [self._connection._read_packet(FieldDescriptorPacket) for _ in range(number)]
        if described:
            self._connection._read_packet()  # It marks their end.
        return [
            ResultField(
                *(each.name, each.type_code, each.flags, each.length, each.scale, each.charsetnr),
                origin=(each.db.decode(), each.org_table, each.org_name),
            )
            for each in described
        ]

    def blocks(self, most_rows: int) -> Iterator[RowBlock]:
        """At least one. Only the server's own end mark ends them well."""
        data, starts, at = bytearray(), list[int](), 0
        while True:
            data += self._read()
            at = _walk(data, at, starts)
            while data[at : at + 3] == b"\xff\xff\xff":
                starts.append(at)
                at = self._join_long_row(data, at)
                at = _walk(data, at, starts)
            # A row starts with a zero. Nothing follows the packet that does not.
            is_last = bool(starts) and data[starts[-1] + 4] != 0
            if is_last:
                self._finish(bytes(data[starts.pop() + 4 : at]))
            if is_last or at >= _BLOCK_BYTES or len(starts) >= most_rows:
                rest = data[at:]
                data += _PADDING
                yield RowBlock(data, array("q", starts))
                if is_last:
                    return
                data, starts, at = rest, [], 0

    def _read(self) -> bytes:
        try:
            received: bytes = self._connection._rfile.read1(_READ_BYTES) if self.is_open else b""
        except OSError:
            received = b""
        if not received:
            raise pymysql.OperationalError(CR.CR_SERVER_LOST, "")
        return received

    def _join_long_row(self, data: bytearray, at: int) -> int:
        """Takes out the headers between the packets of one row, and returns where it ends."""
        end, length = at + 4 + _FULL, _FULL
        while length == _FULL:
            while len(data) < end + 4:
                data += self._read()
            length = int.from_bytes(data[end : end + 3], "little")
            del data[end : end + 4]
            end += length
        while len(data) < end:
            data += self._read()
        return end

    def _finish(self, packet: bytes) -> None:
        self.is_sending = False
        if packet[0] == _ERROR:
            pymysql.err.raise_mysql_exception(packet)
        if packet[0] != _END:
            raise pymysql.OperationalError(CR.CR_SERVER_LOST, "")
        self.warnings = int.from_bytes(packet[1:3], "little")


def _walk(data: bytearray, at: int, starts: list[int]) -> int:
    """Notes where each whole packet starts, and returns where the rest does. This is all the work for each row."""
    header, note, last = struct.Struct("<I").unpack_from, starts.append, len(data) - 4
    while at <= last:
        note(at)
        at += (header(data, at)[0] & _FULL) + 4
    return starts.pop() if at > len(data) else at
