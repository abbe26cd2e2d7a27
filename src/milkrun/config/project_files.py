"""A file of the project that goes out with a report, such as a logo."""

from pathlib import Path

from milkrun.core.errors import MilkrunError, suggest
from milkrun.core.units import ByteSize


def project_file(root: Path, name: str, largest: int) -> Path:
    """A link that leads out of the project is refused like a path that does."""
    try:
        path = (root / name.strip().replace("\\", "/")).resolve()
        if not path.is_relative_to(root.resolve()):
            raise MilkrunError(f'"{name}" is outside the project folder; copy it in, and give its path from there')
        if not path.is_file():
            folder = path.parent if path.parent.is_relative_to(root.resolve()) else path
            beside = [each.relative_to(root.resolve()).as_posix() for each in folder.glob("[!.]*.*") if each.is_file()]
            raise MilkrunError(
                f'no file "{name}" in the project folder; {suggest(name, beside) if beside else "add it"}'
            )
        size = path.stat().st_size
    except (OSError, ValueError, RuntimeError) as error:  # A NUL in the name, or a loop of links.
        raise MilkrunError(f'"{name}" cannot be read: {getattr(error, "strerror", None) or error}') from None
    if size > largest:
        raise MilkrunError(f'"{name}" has {ByteSize(size)}, and the most is {ByteSize(largest)}; make it smaller')
    return path


def read_project_file(root: Path, name: str, largest: int) -> bytes:
    try:
        return project_file(root, name, largest).read_bytes()
    except OSError as error:
        raise MilkrunError(f'"{name}" cannot be read: {error.strerror}') from None
