"""The record of reports: each build, the versions that it made, their messages, and who owns each path."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct, field

from milkrun.config.logo import Logo
from milkrun.core.errors import MilkrunError
from milkrun.core.variables import Unfilled
from milkrun.state.database import Database
from milkrun.state.excerpts import Excerpt

OF_REPORT = "run_key = ? AND task = ? AND item = ?"
# Where `only_new` gives the recipients of one burst key different rows, each further group gets a key of its own.
# People read it as "north · group 2". The no-break space tells it from a burst key that reads the same.
_GROUP = "group\N{NO-BREAK SPACE}"
_IN_A_GROUP = re.compile(rf"(?:(.*) · )?{_GROUP}([0-9]+)", re.DOTALL)


def group_key(key: str, number: int) -> str:
    return key if number == 1 else " · ".join(filter(None, [key, f"{_GROUP}{number}"]))


def split_group(key: str) -> tuple[str, int]:
    """The burst key, and the number of the group."""
    found = _IN_A_GROUP.fullmatch(key) if _GROUP in key else None
    return (found[1] or "", int(found[2])) if found else (key, 1)


def key_without_group(key: str) -> str:
    return split_group(key)[0]


class ReportKey(NamedTuple):
    run_key: str
    task: str
    item: str

    def __str__(self) -> str:
        return f"{self.task} {self.item}".strip()


class ReportFile(Struct, omit_defaults=True):
    stage: str
    path: str
    # None for one of several files that a warehouse wrote itself, and for a file that a command made.
    rows: int | None
    size: int
    # Empty where milkrun has not seen the bytes, or nothing will send them.
    sha256: str = ""
    # The name that recipients see, if it is not `name`: "_v2" would puzzle someone who never had the first.
    sent_as: str = ""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Version(Struct, omit_defaults=True):
    """One recipient's files. Once a message carries them they are never changed or removed."""

    burst_key: str
    number: int
    # Equal for equal rows, whatever their order. What follows a dot stands for the files' place and name.
    digest: str
    # None for files that milkrun did not write.
    rows: int | None
    files: list[ReportFile]
    excerpts: tuple[Excerpt, ...] = ()
    # The build that made it.
    build: int = 0
    # Why its recipients may have the report already, though no delivery says so.
    doubt: str = ""

    @property
    def key(self) -> "VersionKey":
        return self.burst_key, self.number

    @property
    def contents(self) -> str:
        return contents_of(self.digest)


def contents_of(digest: str) -> str:
    return digest.partition(".")[0]


class StoredEncryption(Struct, kw_only=True, omit_defaults=True):
    """Where the keys of a drop are to be found. It holds no secret."""

    to: list[Unfilled]
    ending: str
    armor: bool = False
    signing_key: Unfilled = []
    passphrase: Unfilled = []


class StoredBrand(Struct, omit_defaults=True):
    name: str | None = None
    color: str | None = None
    footer: str | None = None
    # Its hash. All messages share one copy of it.
    logo: str | None = None


class StoredMessage(Struct, kw_only=True, omit_defaults=True):
    """One `send` entry, rendered for one version."""

    channel: str
    # For a drop, `to` holds the folder within the stage.
    to: list[Unfilled] = []
    cc: list[Unfilled] = []
    bcc: list[Unfilled] = []
    sender: Unfilled | None = None
    reply_to: list[Unfilled] = []
    subject: str = ""
    text: str = ""
    html: str | None = None
    # The report's name.
    name: str = ""
    attach: Literal["auto", "link", "none"] = "auto"
    link_lifetime: float | None = None
    # Copies of the project's files that go with it.
    attachments: list[ReportFile] = []
    brand: StoredBrand | None = None
    overwrite: bool = False
    encryption: StoredEncryption | None = None
    # If only some of those named get it: the hashes of their addresses.
    only: list[str] | None = None
    # Why it cannot be sent.
    problem: str = ""


class UpstreamTask(Struct, omit_defaults=True):
    """What a task above the report did in the attempt that built it."""

    task: str
    item: str
    status: str
    sql: str = ""
    files: list[str] = []
    # `files` holds only the first of very many.
    file_count: int = 0
    rules: list[dict[str, Any]] = []


class Build(Struct, kw_only=True):
    """One time that a report was built, and from what. All the recipients of a burst share it."""

    # 0 stands for whatever was built before milkrun kept this record.
    number: int
    built_at: datetime | None = None
    # By burst key, the version that it made or found unchanged.
    versions: dict[str, int] = field(default_factory=dict)
    commit: str | None = None
    # By sheet, as they ran.
    queries: dict[str, str] = field(default_factory=dict)
    recipients_query: str | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)
    # The digests of UpstreamTasks. Many builds have the same ones, so each is stored once.
    upstream: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Of the report's `send` key, as written.
    send_digest: str = ""


# A burst key and a version's number.
VersionKey = tuple[str, int]


class StoredReport(NamedTuple):
    """All that is on record of one report of one run."""

    key: ReportKey
    builds: dict[int, Build]
    versions: dict[VersionKey, Version]
    # The latest last. A build adds to them when an address or a text has changed.
    messages: dict[VersionKey, list[list[StoredMessage]]]

    @property
    def latest(self) -> Build | None:
        return self.builds[max(self.builds)] if self.builds else None

    @property
    def current(self) -> dict[str, Version]:
        """By burst key, the versions of the latest build."""
        return {key[0]: self.versions[key] for key in self.latest.versions.items()} if self.latest else {}

    def messages_of(self, version: Version) -> list[StoredMessage]:
        return self.messages.get(version.key, [[]])[-1]


class PathClaim(NamedTuple):
    burst_key: str
    version: int
    stage: str
    path: str


class Reports:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment
        self._logos: dict[str, Logo] = {}

    def of_run(self, run_key: str) -> list[ReportKey]:
        query = "SELECT DISTINCT run_key, task, item FROM report_builds WHERE run_key = ? ORDER BY task, item"
        return [ReportKey(**row) for row in self._database.rows(query, run_key)]

    def get(self, report: ReportKey) -> StoredReport:
        messages: dict[VersionKey, list[list[StoredMessage]]] = {}
        for row in self._database.rows(f"SELECT * FROM report_messages WHERE {OF_REPORT} ORDER BY build", *report):
            decoded = msgspec.json.decode(row["contents"], type=list[StoredMessage])
            messages.setdefault((row["burst_key"], row["version"]), []).append(decoded)
        return StoredReport(report, self.builds(report), self.versions(report), messages)

    def builds(self, report: ReportKey) -> dict[int, Build]:
        rows = self._database.rows(f"SELECT * FROM report_builds WHERE {OF_REPORT} ORDER BY build", *report)
        return {row["build"]: msgspec.json.decode(row["contents"], type=Build) for row in rows}

    def versions(self, report: ReportKey) -> dict[VersionKey, Version]:
        rows = self._database.rows(f"SELECT * FROM report_versions WHERE {OF_REPORT} ORDER BY version", *report)
        return {(row["burst_key"], row["version"]): msgspec.json.decode(row["contents"], type=Version) for row in rows}

    def upstream(self, build: Build) -> list[UpstreamTask]:
        query = "SELECT contents FROM upstream_tasks WHERE environment = ? AND digest = ?"
        rows = (row for digest in build.upstream for row in self._database.rows(query, self._environment, digest))
        return [msgspec.json.decode(row["contents"], type=UpstreamTask) for row in rows]

    def add_upstream(self, tasks: Iterable[UpstreamTask]) -> list[str]:
        """Returns their digests."""
        by_digest = {hashlib.sha256(each.encode()).hexdigest()[:24]: each for each in map(_json, tasks)}
        self._database.execute_many(
            "INSERT INTO upstream_tasks VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            [(self._environment, *each) for each in by_digest.items()],
        )
        return list(by_digest)

    def add_build(self, report: ReportKey, build: Build, made: Iterable[Version], replaced: Iterable[Version]) -> None:
        """`replaced` are versions that no message ever carried."""
        database = self._database
        with database.transaction():
            database.execute("INSERT INTO report_builds VALUES (?, ?, ?, ?, ?)", *report, build.number, _json(build))
            database.execute_many(
                f"DELETE FROM report_versions WHERE {OF_REPORT} AND burst_key = ? AND version = ?",
                [(*report, *version.key) for version in replaced],
            )
            database.execute_many(
                "INSERT INTO report_versions VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(*report, *version.key, version.digest, _json(version)) for version in made],
            )

    def add_messages(self, report: ReportKey, build: int, messages: Mapping[VersionKey, list[StoredMessage]]) -> None:
        self._database.execute_many(
            "INSERT INTO report_messages VALUES (?, ?, ?, ?, ?, ?, ?)",
            [(*report, *version, build, _json(each)) for version, each in messages.items()],
        )

    def add_logo(self, logo: Logo) -> None:
        query = "INSERT INTO logos VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        self._database.execute(query, self._environment, logo.sha256, _json(logo))

    def logo(self, sha256: str) -> Logo:
        if sha256 not in self._logos:
            query = "SELECT contents FROM logos WHERE environment = ? AND sha256 = ?"
            (row,) = self._database.rows(query, self._environment, sha256)
            self._logos[sha256] = msgspec.json.decode(row["contents"], type=Logo)
        return self._logos[sha256]

    def claim_paths(self, report: ReportKey, claims: Iterable[tuple[str, PathClaim]]) -> None:
        """Takes all the locations or none."""
        with self._database.transaction():
            for location, claim in claims:
                self._database.execute(
                    "INSERT INTO report_paths VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                    *(_location_hash(location), *report, *claim),
                )
                (owner,) = self._owners(location)
                if [owner[key] for key in (*ReportKey._fields, "burst_key")] != [*report, claim.burst_key]:
                    row = f' (row "{owner["item"]}")' if owner["item"] else ""
                    raise MilkrunError(
                        f'two reports would write the same path: {location} belongs to "{owner["task"]}"{row} '
                        f'of the run {owner["run_key"].partition("/")[2]}; give this one another "name" or "path"'
                    )

    def is_claimed(self, location: str) -> bool:
        return bool(self._owners(location))

    def _owners(self, location: str) -> list[dict[str, Any]]:
        return self._database.rows("SELECT * FROM report_paths WHERE location_hash = ?", _location_hash(location))

    def claimed_paths(self, report: ReportKey) -> list[PathClaim]:
        query = f"SELECT burst_key, version, stage, path FROM report_paths WHERE {OF_REPORT}"
        return [PathClaim(**row) for row in self._database.rows(query, *report)]

    def release_paths(self, report: ReportKey, claims: Iterable[PathClaim]) -> None:
        self._database.execute_many(
            f"DELETE FROM report_paths WHERE {OF_REPORT} AND stage = ? AND path = ?",
            [(*report, claim.stage, claim.path) for claim in claims],
        )


def _location_hash(location: str) -> str:
    """Letter case does not tell two locations apart, as on many file systems."""
    return hashlib.sha256(location.casefold().encode()).hexdigest()


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
