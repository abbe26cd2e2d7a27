"""Picks the reader for a file."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from io import BufferedReader
from typing import BinaryIO, cast

from milkrun.config.model.file_endings import COMPRESSIONS, FORMATS, LINE_ENDINGS, WORKBOOKS, ending_of
from milkrun.config.model.openpgp import without_pgp_ending
from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import BATCH_BYTES, InputFile, Piece
from milkrun.tasks.load.decrypt import DecryptedPath
from milkrun.tasks.load.readers.compression import damaged, decompressed
from milkrun.tasks.load.readers.foreign import refuse_by_ending, refuse_by_first_bytes

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](?:1AY&SY|\x17rE8P)",
    "zip": rb"PK(?:\x03\x04|\x05\x06)",
    "parquet": rb"PAR1[\x00-\x08\x15-\x1f]",
    "office": rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
}
_JSON = re.compile(rb"""(?:\xef\xbb\xbf)?\s*+(?:\[\s*+)?\{\s*+"[^"]*+"\s*+:""")


def read_file(source: InputFile) -> Iterator[Piece]:
    """At least one piece, so that a file with no rows still shows its columns."""
    if isinstance(source.path, DecryptedPath) and source.path.problem:
        raise source.path.problem
    try:
        with ExitStack() as stack:
            file, name = stack.enter_context(_opened(source))
            compression = COMPRESSIONS.get(ending_of(_plain_name(source)))
            shown = f"{name} in {source.name}" if compression else name
            kind = source.understood["format"] = _format(_head(file), name, shown, source)
            for _, problem in source.spec.keys_without_effect(kind, is_zip=compression == "zip"):
                raise MilkrunError(f"{source.name}: {problem}, or load this file in a task of its own")
            if (compression or source.spec.decrypt) and kind in (
                "parquet",
                *WORKBOOKS,
            ):  # These are read from their end.
                source.scratch.mkdir(parents=True, exist_ok=True)
                copy = stack.enter_context(tempfile.TemporaryFile(dir=source.scratch))
                while data := file.read(BATCH_BYTES):
                    source.stop.check()
                    copy.write(data)
                copy.flush()
                file = copy
            yield from _pieces(file, kind, name, source)
    except OSError as error:
        raise MilkrunError(f"cannot read {source.name}: {error.strerror or error}") from error


@contextmanager
def _opened(source: InputFile) -> Iterator[tuple[BinaryIO, str]]:
    """The contents, unpacked, and the name that tells their format."""
    with source.path.open("rb") as file:
        name = _plain_name(source)
        if compression := COMPRESSIONS.get(ending_of(name)):
            refuse_by_first_bytes(_head(file), source.name)
            _require_signature(_head(file), compression, source.name)
            with decompressed(file, compression, name, source) as unpacked:
                yield unpacked
        else:
            yield file, name


def _plain_name(source: InputFile) -> str:
    return without_pgp_ending(source.name) if source.spec.decrypt else source.name


@contextmanager
def _reopened(source: InputFile) -> Iterator[BinaryIO]:
    with _opened(source) as (file, _):
        yield file


def _head(file: BinaryIO) -> bytes:
    return cast(BufferedReader, file).peek(16)[:4096]


def _pieces(file: BinaryIO, kind: str, name: str, source: InputFile) -> Iterator[Piece]:
    if kind == "json":
        from milkrun.tasks.load.readers.json import read_json

        return read_json(file, source, named_as_lines=ending_of(name) in LINE_ENDINGS)
    if kind == "parquet":
        from milkrun.tasks.load.readers.parquet import read_parquet

        return read_parquet(file, source)
    if kind in WORKBOOKS:
        from milkrun.tasks.load.readers.workbook import read_workbook

        return read_workbook(file, source)
    if kind == "fixed":
        from milkrun.tasks.load.readers.fixed import read_fixed

        return read_fixed(file, source)
    from milkrun.tasks.load.readers.csv import read_csv

    return read_csv(file, source, partial(_reopened, source))


def _format(head: bytes, name: str, shown: str, source: InputFile) -> str:
    refuse_by_first_bytes(head, shown)
    kind: str = source.spec.format or ""
    if not kind:
        refuse_by_ending(head, name, shown)
        kind = FORMATS.get(ending_of(name), "csv")
        # Many programs give text this ending, so that Excel opens it.
        if kind == "xls" and not _signature(head):
            kind = "csv"
        if kind == "csv" and _JSON.match(head):
            ways = [Advice("if it holds the rows", {"format": "json"})]
            raise refusal(f"{shown} is JSON, not CSV; if it is a server's error message, fetch the file again", ways)
    _require_signature(head, kind, shown)
    return kind


def _signature(head: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, head)), None)


def _require_signature(head: bytes, expected: str, name: str) -> None:
    found = _signature(head)
    if found in (("zip", "office") if expected in WORKBOOKS else (expected if expected in _SIGNATURES else None,)):
        return
    if len(head) < 10 and found is None:
        raise damaged(name, f"it has {len(head)} bytes")
    if found not in COMPRESSIONS.values() or found == "zip":
        text = "json" if _JSON.match(head) else "csv"
        what, kind = {
            "office": ("an .xls workbook or an encrypted one", "xls"),
            "zip": ("an Excel workbook or a zip archive", "xlsx"),
            "parquet": ("Parquet", "parquet"),
        }.get(found or "", ("something else", text))
        problem = f"{name} is not {expected} but {what}, going by its first bytes; correct its ending"
        # A format says nothing about compression, and zero bytes are not text.
        has_key = expected not in COMPRESSIONS.values() and (found or b"\0" not in head)
        raise refusal(problem, [Advice(f"if it is {kind}", {"format": kind})] if has_key else [])
    ending = next(ending for ending, compression in COMPRESSIONS.items() if compression == found)
    raise MilkrunError(
        f"{name} is compressed with {found}; it needs the ending {ending}, and may be compressed only once"
    )
