"""SQL in a pipeline is either the statements themselves or the path of a .sql file."""

from pathlib import Path

from milkrun.config.yaml import read_text
from milkrun.core.errors import MilkrunError, suggest


def names_sql_file(source: str) -> bool:
    source = source.strip()
    return source.lower().endswith(".sql") and not any(sign in source for sign in ("\n", "--", ";"))


def sql_path(root: Path, source: str) -> Path | None:
    return root / _file_name(source) if names_sql_file(source) else None


def _file_name(source: str) -> str:
    return source.strip().replace("\\", "/")


def sql_text(root: Path, source: str) -> str:
    if not names_sql_file(source):
        return source
    name = _file_name(source)
    if not (root / name).is_file():
        known = [
            path.relative_to(root).as_posix() for depth in ("", "*/", "*/*/") for path in root.glob(depth + "*.sql")
        ]
        raise MilkrunError(f'no file "{name}" in the project folder; {suggest(name, known) if known else "create it"}')
    return read_text(root / name, name)
