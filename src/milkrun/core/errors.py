"""Failures that milkrun expects, and shows without a traceback."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from milkrun.core.redaction import redact

# The package of each plug-in that is in use, by its top-level module.
plugin_packages: dict[str, str] = {}


class MilkrunError(Exception):
    """Says where, what, and what to do.

    `retryable` marks a fault that may go away by itself; only those are retried.
    `details` is whatever the task had found out before it failed.
    """

    def __init__(self, message: str, *, retryable: bool = False, details: dict[str, Any] | None = None) -> None:
        super().__init__(redact(message))
        self.retryable = retryable
        self.details = details or {}


class UsageError(MilkrunError):
    """The command line or the call is wrong."""


class PartlyUsable(MilkrunError):
    """A probe has found that something works, though not for every task. `doctor` warns of it."""


class Stopped(MilkrunError):
    """Work was ended from outside, by a timeout or a person."""


class Suspended(Stopped):
    """A suspension has taken effect in the middle of a task."""


class AwaitingApproval(Suspended):
    """A report has asked for approval, and the tasks after it must wait for the answer."""

    def __init__(self, message: str, warnings: list[str], details: dict[str, Any]) -> None:
        super().__init__(message, details=details | {"awaits_approval": True})
        self.warnings = warnings


class Problem(NamedTuple):
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class ProjectError(UsageError):
    """The project's files are wrong."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(map(str, self.problems)))


def describe(error: Exception) -> str:
    """Any failure as a message that is safe to show and to store."""
    if isinstance(error, MilkrunError):
        return str(error)
    if isinstance(error, OSError):
        return redact(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    if isinstance(error, MemoryError):
        return "out of memory; give the process more, or the warehouse a lower memory_limit"
    import traceback

    origin = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{origin.filename.rpartition('/')[2]}:{origin.lineno}"
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    packages = filter(None, (plugin_packages.get(module.partition(".")[0]) for module in modules))
    culprit = next((f"the plug-in {package}" for package in packages), "milkrun")
    return redact(f"a fault in {culprit}, please report it: {type(error).__name__} at {where}: {error}")


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or else the choices."""
    import difflib

    by_folded = {candidate.lower(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.lower(), by_folded, n=1):
        return f'did you mean "{by_folded[nearest[0]]}"?'
    if not by_folded:
        return "there are none"
    choices = sorted(by_folded.values())
    return "choose from " + ", ".join(choices[:25]) + (", …" if len(choices) > 25 else "")
