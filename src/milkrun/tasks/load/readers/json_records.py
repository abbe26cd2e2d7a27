"""Finds the records of a JSON file, as the bytes that they are written with."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import BinaryIO, NamedTuple

import msgspec
from msgspec import Raw

from milkrun.core.errors import MilkrunError, suggest
from milkrun.core.stop import Stop
from milkrun.core.text import some
from milkrun.core.units import ByteSize
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import InputFile
from milkrun.tasks.load.readers.limits import LONGEST_RECORD
from milkrun.tasks.load.readers.text import count_lines, require_utf8, whole_lines

LARGEST_DOCUMENT = ByteSize(500_000_000)
# A record takes several times its size while it is a Python object.
_BLOCK_BYTES = 1 << 20

OBJECT = msgspec.json.Decoder(dict[str, Raw])
_ARRAY = msgspec.json.Decoder(list[Raw])
_VALUE = msgspec.json.Decoder(Raw)


class Records(NamedTuple):
    texts: Sequence[bytes]
    lines: Sequence[int]


def find_records(file: BinaryIO, source: InputFile, named_as_lines: bool) -> Iterator[Records]:
    head = file.read(LONGEST_RECORD)
    if len(head) < LONGEST_RECORD and not head.strip():
        raise MilkrunError(f"{source.name} is empty; a JSON file with no rows holds []")
    if source.spec.records is None and _is_lines(head, named_as_lines):
        source.understood["format"] = "json lines"
        return _of_lines(head, file, source.name)
    data = io.BytesIO()
    data.write(head)
    while data.tell() <= LARGEST_DOCUMENT and (more := file.read(_BLOCK_BYTES)):
        source.stop.check()
        data.write(more)
    if data.tell() > LARGEST_DOCUMENT:
        raise MilkrunError(
            f"{source.name} is larger than {LARGEST_DOCUMENT}, the limit for one JSON document; "
            "save it as JSON Lines, which has no such limit"
        )
    return _of_document(data.getvalue(), source)


def repeated_key(text: bytes) -> str | None:
    """msgspec keeps the last of two equal keys without a word."""
    import json

    seen = set()
    for key, _ in json.loads(text, object_pairs_hook=list, parse_int=str):
        if key in seen:
            return str(key)
        seen.add(key)
    return None


def _is_lines(head: bytes, named_as_lines: bool) -> bool:
    first, _, rest = head.lstrip().replace(b"\r", b"\n").partition(b"\n")
    if named_as_lines:
        return not first.startswith(b"[") and first.strip() != b"{"
    return bool(rest.strip()) and _is_object(first)


def _is_object(text: bytes) -> bool:
    try:
        OBJECT.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False
    return True


def _of_lines(head: bytes, file: BinaryIO, name: str) -> Iterator[Records]:
    line, rest = 1, b""
    first = (head[start : start + _BLOCK_BYTES] for start in range(0, len(head), _BLOCK_BYTES))
    for data in chain(first, iter(lambda: file.read(_BLOCK_BYTES), b"")):
        data = rest + data
        end = whole_lines(data)
        require_utf8(data[:end], name, line)
        texts, rest = data[:end].splitlines(), data[end:]
        # Only a line that began in an earlier block can be too long.
        if len(texts[0] if texts else rest.removesuffix(b"\r")) > LONGEST_RECORD:
            raise MilkrunError(f"{name}:{line}: the line is longer than the limit of {LONGEST_RECORD}")
        yield Records(texts, range(line, line + len(texts)))
        line += len(texts)
    require_utf8(rest, name, line)
    if rest.strip() and not rest.endswith(b"\r") and not _is_object(rest):
        raise MilkrunError(f"{name}:{line}: the file ends in the middle of an object; get a complete copy")
    yield Records([rest], [line])


def _of_document(data: bytes, source: InputFile) -> Iterator[Records]:
    require_utf8(data, source.name, 1)
    try:
        values = _VALUE.decode_lines(data)
    except msgspec.DecodeError as error:
        _, found, position = str(error).rpartition("(byte ")
        at = int(position.rstrip(")")) if found else len(data)
        near = f" near {data[max(at - 20, 0) : at + 20].decode(errors='ignore')!r}" if found else ""
        line = 1 + count_lines(data[:at])
        raise MilkrunError(f"{source.name}:{line}: this is not valid JSON{near} ({error})") from error
    if source.spec.records is not None:
        values = [_named_records(value, source.spec.records, source.name) for value in values]
    elif len(values) == 1 and _opens(values[0], b"{"):
        values = [_unwrapped(values[0], source)]
    records = [record for value in values for record in (_ARRAY.decode(value) if _opens(value, b"[") else [value])]
    lines = _lines_of(records, data, source.stop)
    start = size = 0
    for end, record in enumerate(records, 1):
        size += len(record)
        if size >= _BLOCK_BYTES or end == len(records):
            yield Records(list(map(bytes, records[start:end])), lines[start:end])
            start, size = end, 0


def _lines_of(records: list[Raw], data: bytes, stop: Stop) -> Sequence[int]:
    """Records that share a line are counted instead, because a merge goes by this order."""
    lines: list[int] = []
    line, position = 1, 0
    for record in records:
        stop.check()
        start = data.find(memoryview(record), position)
        breaks = data.count(b"\n", position, start)
        if lines and not breaks:
            return range(1, len(records) + 1)
        lines.append(line + breaks)
        position = start + len(record)
        line += breaks + data.count(b"\n", start, position)
    return lines


def _opens(value: Raw, bracket: bytes) -> bool:
    return memoryview(value)[:1] == bracket


def _members(value: Raw, name: str) -> dict[str, Raw]:
    members = OBJECT.decode(value)
    text = bytes(value)
    # Each member has one colon of its own, so a surplus shows that one was dropped.
    surplus = text.count(b":") - sum(1 + bytes(member).count(b":") for member in members.values())
    if surplus and (key := repeated_key(text)) is not None:
        raise MilkrunError(f'{name}: the key "{key}" stands twice in one object')
    return members


def _named_records(value: Raw, path: str, name: str) -> Raw:
    rest = "" if path == "." else path
    while rest:
        members = _members(value, name) if _opens(value, b"{") else {}
        key, _, rest = (rest, "", "") if rest in members else rest.partition(".")
        if key not in members:
            raise MilkrunError(f'{name} has no key "{key}", which "records" names; {suggest(key, members)}')
        value = members[key]
    if not (_opens(value, b"[") or _opens(value, b"{")):
        raise MilkrunError(f'{name}: "{path}", which "records" names, is not an array of objects')
    return value


def _arrays_among(members: dict[str, Raw]) -> list[str]:
    return [key for key, member in members.items() if re.match(rb"\[\s*[{\]]", memoryview(member))]


def _unwrapped(value: Raw, source: InputFile) -> Raw:
    members = _members(value, source.name)
    arrays = _arrays_among(members)
    if len(members) == len(arrays) == 1:
        source.understood["records"] = arrays[0]
        return members[arrays[0]]
    if arrays or all(_opens(member, b"{") or _opens(member, b"[") for member in members.values()):
        largest = sorted(arrays, key=lambda key: -len(members[key]))[:5]
        nested = [
            f"{key}.{inner}"
            for key, member in members.items()
            if not arrays and _opens(member, b"{")
            for inner in _arrays_among(_members(member, source.name))
        ]
        ways = [Advice(f'for the rows in "{key}" alone', {"records": key}) for key in largest or nested[:5]]
        raise refusal(
            f"{source.name} is one object with the keys {some(list(members)) or '(none)'}",
            [*ways, Advice("to load the object as one row", {"records": "."})],
        )
    return value
