"""Reads a YAML tree into the model. It collects every problem, each with advice, instead of stopping at the first."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import inspect
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from milkrun.config.kind_settings import added_keys, class_named, names_from, type_of, with_keys
from milkrun.config.model.base import Model, TaggedModel
from milkrun.config.model.stages import StageSettings, StandardStageSettings
from milkrun.config.yaml import KeyPath, YamlFile, entries, is_null, plain_value
from milkrun.core.errors import MilkrunError, Problem, suggest
from milkrun.core.registry import Registry

# What other tools call it, where no spelling is near.
_OTHER_WORDS = {
    "after": ("depends_on", "depends", "needs", "upstream", "requires"),
    "schedule": ("cron",),
    "tasks": ("steps", "jobs"),
    "pattern": ("file", "files", "path", "glob"),
    "query": ("sql",),
    "sql": ("query",),
    "url": ("path", "folder"),
    "xlsx": ("excel", "xls"),
}


def nearest_word(word: str, known: Sequence[str]) -> str:
    meant = next((own for own, others in _OTHER_WORDS.items() if own in known and word.lower() in others), word)
    return suggest(meant, known)


def advice_for(key: str, known: Sequence[str], models: Sequence[inspect.StructType]) -> str:
    """`models` are those that the key stands in, the outermost first. Most often it is indented wrongly."""
    *outer, own = models
    if registry := getattr(own.cls, "extended_by", None):
        known = [*known, *registry.defined_elsewhere()]
    if any(key in others and word in known for word, others in _OTHER_WORDS.items()):
        return nearest_word(key, known)
    if outer and key in _keys_of(outer[-1]):
        return "it belongs one level up, so indent it less"
    if homes := [f'"{field.encode_name}"' for field in own.fields if key in _keys_of(field.type)]:
        return f"it belongs under {' or '.join(homes)}"
    return suggest(key, known)


def _keys_of(kind: inspect.Type) -> Iterator[str]:
    match kind:
        case inspect.StructType():
            yield from (field.encode_name for field in kind.fields)
        case inspect.ListType():
            yield from _keys_of(kind.item_type)
        case inspect.UnionType():
            for member in kind.types:
                yield from _keys_of(member)


BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_LIKE_A_DATE = re.compile(r"\d\d?([-/. ])(\d\d?|[A-Za-z]{3,9})\1\d{4}|\d{4}([-/])\d\d?\3\d\d?([T ]\d\d?:.*)?")


def typed_value(text: str, expected: inspect.Type) -> Any:
    match expected:
        case inspect.StrType():
            return text
        case inspect.CustomType():
            return expected.cls.read(text)  # type: ignore[attr-defined]
        case inspect.LiteralType():
            if text.lower() not in expected.values:
                raise ValueError(f'"{text}" is not a choice; {nearest_word(text, list(map(str, expected.values)))}')
            return text.lower()
        case inspect.BoolType():
            if text.lower() not in BOOLEANS:
                raise ValueError(f'"{text}" is not true or false')
            return BOOLEANS[text.lower()]
    assert isinstance(expected, inspect.IntType | inspect.FloatType)
    return _number(text, expected)


def free_value(text: str) -> Any:
    """Of a param or a row. As text, 03/04/2025 would be March on one warehouse and April on another."""
    value = plain_value(text)
    if isinstance(value, str) and _LIKE_A_DATE.fullmatch(text):
        raise ValueError(f'"{text}" is not read as a date; write it like 2025-01-31, or in quotes if it is text')
    return value


def _number(text: str, expected: inspect.IntType | inspect.FloatType) -> float:
    whole = isinstance(expected, inspect.IntType)
    try:
        number: float = msgspec.convert(text.replace("_", ""), int if whole else float, strict=False)
    except msgspec.ValidationError:
        raise ValueError(f'"{text}" is not a {"whole " if whole else ""}number') from None
    if expected.ge is not None and not number >= expected.ge:
        raise ValueError(f"{text} is too small; the least is {expected.ge}")
    if expected.le is not None and not number <= expected.le:
        raise ValueError(f"{text} is too large; the most is {expected.le}")
    return number


M = TypeVar("M", bound=Model)

MAX_PROBLEMS = 100

_INVALID: Any = object()


class Use(NamedTuple):
    """A text with a role (see model/base.py), and where it stands."""

    role: str
    path: KeyPath
    text: str


def first_problems(problems: Iterable[Problem]) -> list[Problem]:
    """In order. Each takes a search of the file, so a file that is wrong throughout is not read to its end."""
    found = list(islice(problems, MAX_PROBLEMS + 1))
    listed = sorted(set(found[:MAX_PROBLEMS]))
    if len(found) > MAX_PROBLEMS:
        listed.append(found[-1]._replace(message=f"more problems follow the first {MAX_PROBLEMS}; fix those first"))
    return listed


class ModelReader:
    def __init__(self, file: YamlFile) -> None:
        self.problems: list[Problem] = []
        self.uses: list[Use] = []
        self._file = file
        self._open_models: list[inspect.StructType] = []

    def bind(self, model: type[M]) -> M | None:
        """The model with its invalid keys left out, so that the rest can still be validated."""
        root = self._file.root
        if root is None or is_null(root):
            root = MappingNode("", [])
        bound = self._value(root, type_of(model), ())
        return None if bound is _INVALID else bound

    def _refuse(self, path: KeyPath, message: str) -> Any:
        if len(self.problems) <= MAX_PROBLEMS:
            self.problems.append(self._file.problem(path, message))
        return _INVALID

    def _value(self, node: Node, expected: inspect.Type, path: KeyPath) -> Any:
        if len(self.problems) > MAX_PROBLEMS:
            return _INVALID
        if isinstance(node, MappingNode) and any(not isinstance(key, ScalarNode) for key, _ in entries(node)):
            return self._refuse(path, "YAML reads this as a mapping; put quotes around a value that holds {{ … }}")
        match expected:
            case inspect.Metadata():
                value = self._value(node, expected.type, path)
                if (registry := names_from(expected)) and value is not _INVALID:
                    return self._registered_name(value.lower(), registry, path)
                self._note_use(expected, path, value)
                return value
            case inspect.UnionType():
                return self._value(node, _member_for(node, expected), path)
            case inspect.AnyType():
                return self._free_value(node, path)
            case inspect.ListType():
                nodes = node.value if isinstance(node, SequenceNode) else [node]
                items = [self._value(item, expected.item_type, (*path, at)) for at, item in enumerate(nodes)]
                return [item for item in items if item is not _INVALID]
            case inspect.DictType() if isinstance(node, MappingNode):
                values = {
                    key: self._value(value, expected.value_type, (*path, key))
                    for key, value in self._keyed(node, path).items()
                }
                return {key: value for key, value in values.items() if value is not _INVALID}
            case inspect.StructType() if isinstance(node, MappingNode):
                chosen = self._class_for(node, expected.cls, path)
                if chosen is _INVALID:
                    return _INVALID
                return self._model(node, expected if chosen is expected.cls else type_of(chosen), path)
            case inspect.StructType() if not issubclass(expected.cls, TaggedModel):
                keys = ", ".join(field.encode_name for field in expected.fields[:4])
                return self._refuse(path, f"{_name(path)} takes a mapping, with keys such as {keys}")
            case inspect.DictType() | inspect.StructType():
                return self._refuse(path, f"{_name(path)} takes a mapping of `name: value` lines")
        if not isinstance(node, ScalarNode):
            return self._refuse(path, f"{_name(path)} takes a single value; if this is text, put quotes around it")
        try:
            return typed_value(node.value, expected)
        except ValueError as error:
            return self._refuse(path, f"{_name(path)}: {error}")

    def _note_use(self, expected: inspect.Type, path: KeyPath, value: Any) -> None:
        if (
            isinstance(expected, inspect.Metadata)
            and expected.extra
            and "role" in expected.extra
            and isinstance(value, str)
        ):
            self.uses.append(Use(expected.extra["role"], path, value))

    def _free_value(self, node: Node, path: KeyPath) -> Any:
        if isinstance(node, ScalarNode):
            try:
                value = None if is_null(node) else node.value if node.style else free_value(node.value)
            except ValueError as error:
                return self._refuse(path, f"{_name(path)}: {error}")
            if isinstance(value, str):
                self.uses.append(Use("value", path, value))
            return value
        return self._value(node, type_of(list[Any] if isinstance(node, SequenceNode) else dict[str, Any]), path)

    def _keyed(self, node: MappingNode, path: KeyPath) -> dict[str, Node]:
        keyed: dict[str, Node] = {}
        for key, value in entries(node):
            if key.value in keyed:
                self._refuse((*path, key.value), f'"{key.value}" appears twice here; remove or rename one')
            if node.flow_style and is_null(value) and not value.value:
                # In {n: 1,000} the comma ends the value. What is left is not quoted: it may be half a password.
                which = f'the key after "{next(reversed(keyed))}"' if keyed else "the first key"
                advice = "give it one, or put quotes around a value that holds a comma"
                self._refuse((*path, key.value), f"{which} has no value; {advice}")
            else:
                keyed[key.value] = value
        return keyed

    def _registered_name(self, name: str, registry: Registry[Any], path: KeyPath) -> Any:
        if name not in registry:
            advice = nearest_word(name, registry.names())
            return self._refuse(path, f'{_name(path)}: "{name}" is not a choice; {advice}')
        return name if self._usable(path, registry.get, name) is not _INVALID else _INVALID

    def _class_for(self, node: MappingNode, model: Any, path: KeyPath) -> Any:
        """The subclass that the mapping's own keys ask for."""
        if not (model.extended_by or model.chosen_from):
            return model
        given = {key.value: value.value for key, value in entries(node)}
        if model.extended_by:
            if not (added := added_keys(model, given)):
                return model
            usable = all(self._usable((*path, key), with_keys, model, (key,)) is not _INVALID for key in added)
            return with_keys(model, added) if usable else _INVALID
        if model is StageSettings:
            return self._stage_class(StageSettings(url=str(given.get("url"))), path)
        registry = model.chosen_from
        if "type" not in given and ("url" in given or "duckdb" not in registry.built_in):
            return self._refuse(path, f'{_name(path)} needs a "type": {", ".join(registry.names())}')
        name = str(given.get("type", "duckdb")).lower()
        if name not in registry:
            return self._refuse((*path, "type"), f'unknown type "{name}"; {suggest(name, registry.names())}')
        return self._usable((*path, "type"), class_named, model, name)

    def _stage_class(self, stage: StageSettings, path: KeyPath) -> Any:
        if scheme := stage.registered_scheme:
            return self._usable((*path, "url"), class_named, StageSettings, scheme)
        # A misspelt scheme is told even when the stage's other keys look unknown because of it.
        for key, message in stage.problems():
            self._refuse((*path, key), message)
        return StandardStageSettings

    def _usable(self, path: KeyPath, find: Callable[..., Any], *arguments: Any) -> Any:
        """A broken plug-in is a problem at the line that names it."""
        try:
            return find(*arguments)
        except MilkrunError as error:
            return self._refuse(path, str(error))

    def _model(self, node: MappingNode, expected: inspect.Type, path: KeyPath) -> Any:
        assert isinstance(expected, inspect.StructType)
        problems_before = len(self.problems)
        self._open_models.append(expected)
        values = self._field_values(self._keyed(node, path), expected, path)
        self._open_models.pop()
        if any(field.required and field.name not in values for field in expected.fields):
            return _INVALID
        model = expected.cls(**values)
        assert isinstance(model, Model)
        # With a key left out, the combination would look wrong even if it is right.
        if len(self.problems) == problems_before <= MAX_PROBLEMS:
            for key, message in model.problems():
                self._refuse((*path, key) if key else path, message)
        return model

    def _field_values(self, given: dict[str, Node], expected: inspect.StructType, path: KeyPath) -> dict[str, Any]:
        fields = self._fields_that_apply(given, expected, path)
        values, advised = {}, ""
        for key, node in given.items():
            here = (*path, key)
            if key == expected.tag_field or (key.startswith("x-") and not path) or len(self.problems) > MAX_PROBLEMS:
                continue
            if key not in fields:
                advised += (advice := advice_for(key, list(fields), self._open_models))
                self._refuse(here, f'unknown key "{key}"; {advice}')
            elif is_null(node):
                # Dropping it in silence would turn a half-written `after:` or `when:` into none at all.
                if fields[key].required or not node.value:
                    self._refuse(here, f'"{key}" has no value; give it one, or remove it')
            elif (value := self._value(node, fields[key].type, here)) is not _INVALID:
                values[fields[key].name] = value
        for key, field in fields.items():
            if key not in given:
                self._note_use(field.type, (*path, key), field.default)
                if field.required and f'mean "{key}"' not in advised:
                    self._refuse(path, f'{_name(path)} needs the key "{key}"')
        return values

    def _fields_that_apply(
        self, given: dict[str, Node], expected: inspect.StructType, path: KeyPath
    ) -> dict[str, inspect.Field]:
        """Keys that another one rules out are refused, and taken out of `given`."""
        fields = {field.encode_name: field for field in expected.fields}
        assert issubclass(expected.cls, Model)
        for leader, kept in expected.cls.exclusive.items():
            for key in [key for key in fields if leader in given and key not in kept]:
                del fields[key]
                if given.pop(key, None):
                    message = f'"{key}" has no effect beside "{leader}"; move it to an entry of its own'
                    self._refuse((*path, key), message)
        return fields


def _bare(expected: inspect.Type) -> inspect.Type:
    return expected.type if isinstance(expected, inspect.Metadata) else expected


def _member_for(node: Node, union: inspect.UnionType) -> inspect.Type:
    """The member of the union that has the node's shape."""
    members = [member for member in union.types if not isinstance(member, inspect.NoneType)]
    shapes: tuple[type[inspect.Type], ...] = (inspect.StrType, inspect.LiteralType)
    if isinstance(node, MappingNode):
        shapes = (inspect.StructType, inspect.DictType, inspect.ListType)
        is_known = not {key.value for key, _ in entries(node)}.isdisjoint(_keys_of(union))
        items = [_bare(member.item_type) for member in members if isinstance(member, inspect.ListType)]
        if not is_known and any(not isinstance(item, inspect.StrType) for item in items):
            shapes = (inspect.ListType,)  # A list of one row, written without its brackets.
    elif isinstance(node, SequenceNode):
        shapes = (inspect.ListType,)
    elif isinstance(node, ScalarNode) and not node.style and len(members) > 1:
        by_type: dict[type, type[inspect.Type]] = {bool: inspect.BoolType, int: inspect.IntType}
        looks_like = bool if node.value.lower() in BOOLEANS else type(plain_value(node.value))
        shapes = (by_type.get(looks_like, inspect.StrType), *shapes)
    return next((member for shape in shapes for member in members if isinstance(_bare(member), shape)), members[0])


def _name(path: KeyPath) -> str:
    return next((f'"{step}"' for step in reversed(path) if isinstance(step, str)), "the file")
