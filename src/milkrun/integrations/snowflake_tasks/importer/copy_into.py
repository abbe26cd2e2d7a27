"""COPY INTO a table as the keys of a load."""

import re
from typing import Any

from milkrun.core.sqltext import PLAIN_NAME
from milkrun.integrations.snowflake_tasks.importer.definitions import Definitions, find
from milkrun.integrations.snowflake_tasks.importer.file_formats import format_keys, is_true
from milkrun.integrations.snowflake_tasks.importer.names import UniqueNames
from milkrun.integrations.snowflake_tasks.importer.script import Name, Unsupported, Value, Words
from milkrun.integrations.snowflake_tasks.importer.sql import as_text

_ON_ERROR = {"ABORT_STATEMENT": "abort", "CONTINUE": "continue", "SKIP_FILE": "skip_file", "SKIP_FILE_1": "skip_file"}
_READ = ("PATTERN", "FILES", "FILE_FORMAT", "ON_ERROR", "PURGE", "FORCE", "MATCH_BY_COLUMN_NAME")
_WITHOUT_EFFECT = {
    "RETURN_FAILED_ONLY": ("TRUE", "FALSE"),
    "LOAD_UNCERTAIN_FILES": ("TRUE", "FALSE"),
    "ENFORCE_LENGTH": ("TRUE",),
    "TRUNCATECOLUMNS": ("FALSE",),
}


class Copy:
    """One COPY INTO statement of the task `beside`."""

    def __init__(self, words: Words, beside: Name, script: Definitions) -> None:
        self._script, self._beside = script, beside
        self.line = words.line
        if not words.skip("COPY", "INTO") or words.peek() in ("@", "'"):
            raise Unsupported(self.line, "it writes files to a stage; write a report")
        self.table = words.name()
        self._columns = words.bracket().names() if words.skip("(") else []
        if words.skip("FROM", "("):
            raise Unsupported(self.line, "COPY from a query; load the files as they are, and add a sql task")
        place = words.take().text if words.skip("FROM") and words.peek() in ("@", "'") else ""
        if not re.match(r"@[^~%/]", place):
            raise Unsupported(self.line, "COPY must read from a named stage")
        stage, _, self._prefix = place[1:].partition("/")
        self._stage = Words.of(stage, self.line).name()
        of_stage = find(script.stages, self._stage, beside)
        self._stage_is_known = of_stage is not None
        self._options = _stage_defaults(of_stage or {}) | words.options()
        words.finish()
        self.purges, self.forces = (is_true(self._options.get(key)) for key in ("PURGE", "FORCE"))

    def keys(self, stages: UniqueNames) -> dict[str, Any]:
        for key, value in self._options.items():
            if key not in _READ and value.text.upper() not in _WITHOUT_EFFECT.get(key, ()):
                raise Unsupported(value.line, f"a load has nothing like {key}")
        matching = self._options.get("MATCH_BY_COLUMN_NAME")
        by_name = bool(matching and matching.text.upper() != "NONE")
        if matching and matching.text.upper() == "CASE_SENSITIVE":
            self._script.note(matching.line, "columns match by name whatever their case")
        reading = format_keys(self._file_format(), self.line, self._script, by_name=by_name)
        keys = {**self._files(), "table": as_text(".".join(map(_spelled, self.table[-2:]))), **reading}
        if len(self.table) > 2:
            self._script.note(self.line, f"left out: the database {self.table[0]}; a load uses the warehouse's own")
        if self._columns:
            keys["column_order"] = [name[-1].lower() for name in self._columns]
            keys["new_columns"] = "fail"
        keys |= {"on_error": self._on_error(), "on_change": "append", "duplicates": "load", "purge": self.purges}
        return {"stage": self._stage_name(stages), **keys}

    def _stage_name(self, stages: UniqueNames) -> str:
        """A short name means the task's schema, so two spellings may be one stage, and one spelling two."""
        full = (*self._beside[: -len(self._stage)], *self._stage)
        name = stages.of(full)
        if name != full[-1].lower():
            self._script.note(self.line, f'@{".".join(full)} is the stage "{name}"')
        return name

    def _on_error(self) -> str:
        if not (value := self._options.get("ON_ERROR")):
            return "abort"
        if value.text.upper() not in _ON_ERROR:
            raise Unsupported(value.line, f"ON_ERROR = {value.text}: a load cannot allow a number of bad rows")
        return _ON_ERROR[value.text.upper()]

    def _files(self) -> dict[str, str]:
        prefix = re.escape(self._prefix)
        if files := self._options.get("FILES"):
            names = [re.escape(word.text) for word in files.words.all if word.key == "'"]
            self._script.note(files.line, "the load fails if all of FILES are missing, but not if only some are")
            return {"regex": as_text(f"{prefix}(?:{'|'.join(names)})")}
        regex = prefix + ".*"
        if pattern := self._options.get("PATTERN"):
            regex = f"(?={prefix})(?:{pattern.text})" if prefix else pattern.text
            _require_regex(regex, pattern)
            if not pattern.text.startswith(".*") or "/" in pattern.text:
                message = "PATTERN must now match the whole path inside the stage, without the folders of its URL"
                self._script.note(pattern.line, message)
        return {"regex": as_text(regex), "if_missing": "continue"}

    def _file_format(self) -> dict[str, Value]:
        if not (given := self._options.get("FILE_FORMAT")):
            if not self._stage_is_known:
                message = "the script does not create the stage, so it is taken to have no FILE_FORMAT of its own"
                self._script.note(self.line, message)
            return {}
        words = given.words.rest()
        if words.peek(1) == "=":
            options = words.options()
            words.finish()
        else:
            options = {"FORMAT_NAME": given}
        if not (named := options.pop("FORMAT_NAME", None)):
            return options
        name = named.name()
        if (known := find(self._script.formats, name, self._beside)) is None:
            raise Unsupported(
                named.line, f"the file format {name[-1]} is unknown; add its CREATE FILE FORMAT to the script"
            )
        return known | options


def _stage_defaults(stage: dict[str, Value]) -> dict[str, Value]:
    options = stage["COPY_OPTIONS"].words.rest().options() if "COPY_OPTIONS" in stage else {}
    return options | {key: stage[key] for key in ("FILE_FORMAT",) if key in stage}


def _require_regex(regex: str, pattern: Value) -> None:
    if not pattern.words.sees("'") or "[:" in regex:
        raise Unsupported(pattern.line, "PATTERN must be a string, with no classes such as [:digit:]")
    try:
        re.compile(regex)
    except re.error as error:
        raise Unsupported(pattern.line, f"PATTERN is not a regular expression: {error}") from None


def _spelled(part: str) -> str:
    if PLAIN_NAME.fullmatch(part) and part == part.upper():
        return part.lower()
    return '"' + part.replace('"', '""') + '"'
