"""Decides, as a message is about to leave, how its files travel: attached, zipped or behind links."""

import hashlib
import io
from collections.abc import Callable, Sequence
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from milkrun.core import clock
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.units import ByteSize, Duration
from milkrun.delivery.channels.base import Channel
from milkrun.delivery.message import Attachment, Enclosure, FileLink, Message, StoredFile, links_text, numbered_charts
from milkrun.stages.base import Link

_CHUNK = 1 << 20
# Deflate shrinks nothing by more than this.
_BEST_RATIO = 1032
# The share of its lifetime for which a link must last. Signers round down, and allow for clocks that differ.
_LONG_ENOUGH = 0.95


class Packer:
    def __init__(self, check_stop: Callable[[], None]) -> None:
        self._check_stop = check_stop
        # Messages with the same files follow each other, so only the last of each is worth keeping.
        self._last_zip: tuple[object, bytes | None] = (None, None)
        self._last_charts: tuple[object, list[Attachment]] = (None, [])

    def pack(self, message: Message, channel: Channel) -> Message:
        if channel.carries_files and numbered_charts(message.excerpts):
            message = message._replace(pictures=self._charts(message))
        if not (enclosure := message.enclosure):
            return message
        if enclosure.always_link:
            return _linked(message, enclosure, '"attach: link" asks for a link', 'remove "attach"')
        if not channel.carries_files:
            return _linked(message, enclosure, "this channel carries no files", 'set "attach: none"')
        files = [Attachment(file.name, file.size, file.read) for file in enclosure.files]
        attached = message._replace(attachments=files)
        if channel.fits(attached):
            return attached
        if content := self._zip(enclosure.files, channel.max_size):
            zipped = message._replace(attachments=[in_memory(enclosure.zip_name, content)])
            if channel.fits(zipped):
                return zipped
        size = channel.encoded_size(attached)
        why = (
            f"the message would be {ByteSize(size)} once encoded, the channel's max_size is "
            f"{ByteSize(channel.max_size)}, a zip would not fit either"
        )
        return _linked(message, enclosure, why, 'raise max_size, or set "attach: none"')

    def _charts(self, message: Message) -> list[Attachment]:
        from milkrun.delivery.render.chart_png import chart_png

        charts, colours = numbered_charts(message.excerpts), message.look.colours
        if self._last_charts[0] != (charts, colours):
            drawn = ((name, chart_png(chart, colours)) for name, _, chart in charts)
            self._last_charts = ((charts, colours), [in_memory(name, png) for name, png in drawn if png])
        return self._last_charts[1]

    def _zip(self, files: Sequence[StoredFile], limit: int) -> bytes | None:
        """None as soon as it is certain to pass the limit."""
        if self._last_zip[0] != (files, limit):
            self._last_zip = ((files, limit), self._zip_within(files, limit))
        return self._last_zip[1]

    def _zip_within(self, files: Sequence[StoredFile], limit: int) -> bytes | None:
        if sum(file.size for file in files) > limit * _BEST_RATIO:
            return None
        buffer = io.BytesIO()
        with ZipFile(buffer, "w") as archive:
            for file in files:
                entry = ZipInfo(file.name, clock.now().timetuple()[:6])
                entry.compress_type, entry.file_size, entry.external_attr = ZIP_DEFLATED, file.size, 0o644 << 16
                digest = hashlib.sha256()
                with file.stage.open(file.path) as source, archive.open(entry, "w") as target:
                    while chunk := source.read(_CHUNK):
                        self._check_stop()
                        target.write(chunk)
                        digest.update(chunk)
                        if buffer.tell() > limit:
                            return None
                file.expect(entry.file_size, digest.hexdigest())
        return buffer.getvalue()


def in_memory(name: str, content: bytes) -> Attachment:
    return Attachment(name, len(content), lambda: content)


def _linked(message: Message, enclosure: Enclosure, why: str, otherwise: str) -> Message:
    links = []
    for file in enclosure.files:
        if not (link := _lasting_link(file, enclosure)):
            raise MilkrunError(
                f"{why}, and the stage {file.stage.location()} has no signed links; "
                f'keep the report on S3, GCS or Azure, set "base_url" under "serve", or {otherwise}'
            )
        if not (stored := file.stage.stat(file.path)):
            raise MilkrunError(f"{file.stage.location(file.path)} was removed after it was built; put it back")
        file.expect(stored.size)
        links.append(FileLink(file.name, file.size, link.url, link.expires.astimezone(enclosure.zone)))
    return message._replace(text=f"{message.text}\n\n{links_text(links)}", links=links)


def _lasting_link(file: StoredFile, enclosure: Enclosure) -> Link | None:
    """The stage's own if that lasts, or else a served one, or else the stage's own with a warning."""
    lifetime, now = enclosure.link_lifetime, clock.now()
    own, problem = None, None
    try:
        own = file.stage.link(file.path, lifetime)
    except MilkrunError as error:
        if error.retryable or isinstance(error, Stopped):
            raise
        problem = error
    if own and (own.expires - now).total_seconds() >= lifetime * _LONG_ENOUGH:
        return own
    remedy = 'set "base_url" under "serve" for links that last, sign with permanent keys, or lower "link_lifetime"'
    try:
        if not file.stage.can_fetch():
            remedy = (
                'milkrun cannot read it to serve links that last, so use its bucket\'s URL or lower "link_lifetime"'
            )
        elif enclosure.served and (served := enclosure.served.link(file.path, file.size, lifetime)):
            return served
    except MilkrunError as error:
        problem, remedy = problem or error, f"`milkrun serve` could answer links that last, but {error}"
    if not own:
        if problem:
            raise problem
        return None
    if enclosure.on_short_link:
        enclosure.on_short_link(
            f"its links work only until {own.expires.astimezone(enclosure.zone):%Y-%m-%d %H:%M %Z}, not for "
            f"{Duration(lifetime)}, since the stage's credentials can sign for no longer; {remedy}"
        )
    return own
