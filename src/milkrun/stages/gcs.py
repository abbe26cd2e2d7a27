"""Google Cloud Storage."""

import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import aiohttp
from fsspec.asyn import sync
from gcsfs.core import GCSFileSystem
from gcsfs.retry import HttpError
from google.auth.exceptions import TransportError
from google.oauth2 import service_account
from requests import RequestException

from milkrun.stages.base import Link, StageFile
from milkrun.stages.bucket import BucketStage, split_literally
from milkrun.stages.remote import TIMEOUT, Client

# Without a key file Google signs, with a key of its own that it keeps for no longer than this for certain.
_LONGEST_KEYLESS_LINK = timedelta(hours=12)


class GcsStage(BucketStage):
    _connection_errors = (aiohttp.ClientError, RequestException, TransportError)

    def _connect(self) -> Client:
        return GCSFileSystem(
            # Left to choose, gcsfs goes on anonymously when it finds no credentials.
            token="anon" if os.environ.get("STORAGE_EMULATOR_HOST") else "google_default",
            requests_timeout=aiohttp.ClientTimeout(sock_connect=TIMEOUT, sock_read=TIMEOUT),
            use_listings_cache=False,
            skip_instance_cache=True,
        )

    def _disconnect(self, fs: Client) -> None:
        sync(fs.loop, fs.session.close)

    def _list(self, fs: Client, start: str) -> Iterator[StageFile]:
        bucket, prefix, _ = split_literally(start)
        found = self._awaited(fs, fs._find, bucket, prefix=prefix, detail=True, update_cache=False)
        return map(_described, found.values())

    def _stat(self, fs: Client, name: str) -> StageFile | None:
        item = self._awaited(fs, fs._info, name)
        return _described(item) if item["type"] == "file" else None

    def _download(self, fs: Client, file: StageFile, target: Path) -> None:
        # In one request: byte ranges do not apply to an object that the store unpacks as it sends.
        self._awaited(fs, fs._get_file, file.path, str(target), concurrency=1)

    def _sign(self, fs: Client, name: str, now: datetime, until: datetime) -> Link:
        if not isinstance(fs.credentials.credentials, service_account.Credentials):
            until = min(until, now + _LONGEST_KEYLESS_LINK)
        return Link(fs.sign(name, expiration=int((until - now).total_seconds()), version="v4"), until)

    def _status(self, error: BaseException) -> int | None:
        if isinstance(error, HttpError):
            return int(error.code or 500)
        return 403 if str(error).startswith("Forbidden") else None


def _described(item: dict[str, Any]) -> StageFile:
    checksum = item.get("md5Hash") or ""  # A composite object has none.
    return StageFile(item["name"], item["size"], item["mtime"].timestamp(), str(item["generation"]), checksum)
