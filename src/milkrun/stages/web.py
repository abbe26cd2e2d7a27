"""Files on a web server, which are asked for by name.

A file's version is the hash of its contents. Many servers send no ETag, a new one each time, or one for the second.
"""

import gzip
import hashlib
import re
import tempfile
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import responses
from pathlib import Path
from shutil import copyfileobj
from typing import IO, Any, NamedTuple, TypeVar

from milkrun.config.environment import Environment
from milkrun.config.model.inboxes import WebSettings, split_query
from milkrun.core.background import until_stopped
from milkrun.core.errors import MilkrunError
from milkrun.core.retry import with_retries
from milkrun.stages.base import Stage, StageFile
from milkrun.stages.remote import FIRST_DELAY, RETRIES
from milkrun.stages.web_client import WebClient

T = TypeVar("T")

# Accepted for later, no content, not found, and gone.
_MISSING = (202, 204, 404, 410)
_BLOCK = 1 << 20
# Each takes a file descriptor.
_MOST_KEPT = 32
_PAGE = re.compile(rb"(<\?xml[^>]*>\s*)?<(!doctype\s+html|!--|(html|head|body|script|meta|form|title)[\s>])", re.I)


class _Fetched(NamedTuple):
    file: StageFile
    content: IO[bytes]
    etag: str


class WebStage(Stage):
    writes_in_place = False
    can_list = False

    def __init__(self, settings: WebSettings, environment: Environment) -> None:
        self._client, self._max_size = WebClient(settings, environment), settings.max_size
        # What `stat` has downloaded, for `fetch`. The latest is last.
        self._kept: dict[str, _Fetched] = {}
        self._lock = threading.Lock()

    def files(self, prefix: str = "") -> Iterator[StageFile]:
        return iter(())

    def why_empty(self) -> str:
        return "the server says that there is no such file"

    def name_of(self, path: str) -> str:
        """The query goes first, since a file's format is told by how its name ends."""
        name, query = split_query(path)
        return f"{query}/{name}" if query else name

    def stat(self, path: str) -> StageFile | None:
        download = self._do(path, lambda: self._download(path, self._take(path)))
        if download:
            self._keep(download)
        return download.file if download else None

    def fetch(self, path: str, scratch: Path) -> Path:
        if not (download := self._take(path) or self._do(path, lambda: self._download(path, None))):
            raise MilkrunError(f"cannot read {self.location(path)}: no such file")
        target = scratch / uuid.uuid4().hex
        download.content.seek(0)
        with target.open("wb") as file:
            copyfileobj(download.content, file, _BLOCK)
        self._keep(download)
        return target

    def put(self, source: Path, path: str) -> None:
        raise MilkrunError(f"milkrun only reads {self.location()}; write to a folder, a bucket or SFTP")

    def delete(self, path: str) -> None:
        raise MilkrunError('milkrun deletes nothing from a web server; remove "purge"')

    def location(self, path: str = "") -> str:
        return f"{self._client.shown}/{path}" if path else self._client.shown

    def probe(self, *, must_exist: bool) -> str:
        def ask() -> str:
            with self._client.get("", {}) as response:
                status = response.status_code
            # Most servers refuse to show a folder, whatever the credentials.
            if status in (401, 407) or status >= 500:
                raise _refusal(status)
            return f"{self.location()} answered {_status(status)}; only a file's download can prove the credentials"

        return self._do("", ask)

    def close(self) -> None:
        with self._lock:
            while self._kept:
                self._kept.popitem()[1].content.close()

    def _take(self, path: str) -> _Fetched | None:
        with self._lock:
            return self._kept.pop(path, None)

    def _keep(self, download: _Fetched) -> None:
        with self._lock:
            self._kept[download.file.path] = download
            if len(self._kept) > _MOST_KEPT:
                self._kept.pop(next(iter(self._kept))).content.close()

    def _do(self, path: str, action: Callable[[], T]) -> T:
        def attempt() -> T:
            try:
                return until_stopped(action, self._stop)
            except (MilkrunError, OSError) as error:
                self._stop.check()
                retryable = isinstance(error, MilkrunError) and error.retryable
                raise MilkrunError(f"cannot read {self.location(path)}: {error}", retryable=retryable) from error

        return with_retries(attempt, retries=RETRIES, delay=FIRST_DELAY, stop=self._stop)

    def _download(self, path: str, earlier: _Fetched | None, *, confirms: bool = True) -> _Fetched | None:
        with self._client.get(path, {"If-None-Match": earlier.etag} if earlier and earlier.etag else {}) as response:
            if earlier and earlier.etag and response.status_code == 304:
                return earlier
            if response.status_code in _MISSING:
                return None
            if response.status_code != 200:
                raise _refusal(response.status_code)
            download = self._saved(path, response)
            has_marked_end = response.raw.chunked or response.raw.length_remaining is not None
        # Where only a closed connection ends the file, a cut looks like its end.
        if confirms and not has_marked_end:
            again = self._download(path, None, confirms=False)
            if not again or again.file.size != download.file.size:
                message = "the server does not say how long it is, and two downloads differed in length; run again"
                raise MilkrunError(message, retryable=True)
        return download

    def _saved(self, path: str, response: Any) -> _Fetched:
        name, headers = split_query(path)[0].lower(), response.headers
        if (response.raw.length_remaining or 0) > self._max_size:
            raise self._too_large()
        body, digest = _body(name, response), hashlib.sha256()
        content = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            while block := body.read(_BLOCK):
                self._stop.check()
                if not content.tell():
                    _refuse_stand_in(name, headers.get("Content-Type", "").lower(), block)
                digest.update(block)
                content.write(block)
                if content.tell() > self._max_size:
                    raise self._too_large()
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise MilkrunError("the download was cut off or damaged; run again", retryable=True) from error
        modified = time.time()
        with suppress(ValueError, OverflowError):
            modified = parsedate_to_datetime(headers.get("Last-Modified", "")).timestamp()
        file = StageFile(path, content.tell(), modified, f"sha256 {digest.hexdigest()}", digest.hexdigest())
        # A weak ETag may stay the same when the contents change.
        etag = headers.get("ETag", "")
        return _Fetched(file, content, etag if re.fullmatch(r'"[!-~]+"', etag) else "")

    def _too_large(self) -> MilkrunError:
        return MilkrunError(f'it is larger than {self._max_size}; raise the stage\'s "max_size"')


def _body(name: str, response: Any) -> Any:
    """urllib3's own unpacking does not notice a gzip stream that stops short."""
    response.raw.enforce_content_length = True
    encoding = response.headers.get("Content-Encoding", "").strip().lower()
    # Servers call a .gz file gzip-encoded, and some name a charset here.
    if encoding in ("gzip", "x-gzip") and not name.endswith((".gz", ".gzip")):
        return gzip.GzipFile(fileobj=response.raw)
    if re.search("deflate|br|zstd|compress|,", encoding):
        raise MilkrunError("the server packed it in a way that was not asked for; have it send the file as it is")
    return response.raw


def _refuse_stand_in(name: str, kind: str, start: bytes) -> None:
    """By the contents too, since scripts send CSV as text/html unless they are told otherwise."""
    start = start[:4096].removeprefix(b"\xef\xbb\xbf").lstrip()
    is_page = _PAGE.match(start) or ("html" in kind and start.startswith(b"<"))
    is_notice = "json" in kind and start.startswith(b"{") and re.search(r"\.(csv|tsv|xls.?|parquet|zip)$", name)
    if is_page or is_notice:
        raise MilkrunError(
            f"the server sent {'a web page' if is_page else 'a message in JSON'} in place of the file, "
            "perhaps to ask for a login; check the name and the stage's credentials"
        )


def _status(status: int) -> str:
    """Not in the server's own words, which may quote the request."""
    return f"{status} {responses.get(status, '')}".strip()


def _refusal(status: int) -> MilkrunError:
    advice = "; check the credentials and what they may do" if status in (401, 403) else ""
    return MilkrunError(
        f"the server answered {_status(status)}{advice}", retryable=status in (408, 429) or status >= 500
    )
