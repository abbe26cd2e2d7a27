"""What every part of the model is made of."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, TypeVar

from msgspec import Meta, Struct, field

from milkrun.core.registry import Registry

T = TypeVar("T")

# The key that is wrong ("" for the mapping itself), and what to do about it.
Problems = Iterator[tuple[str, str]]


class Model(Struct, kw_only=True, forbid_unknown_fields=True):
    # Where one of these keys is given, only the keys listed with it apply.
    exclusive: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # For a base class: a mapping is read as the settings of the kind that its "type" or its URL names.
    chosen_from: ClassVar[Registry[Any] | None] = None
    # The name of each kind in this registry is a key too. The mapping is then read as a subclass with `added_keys`.
    extended_by: ClassVar[Registry[Any] | None] = None
    added_keys: ClassVar[tuple[str, ...]] = ()

    def problems(self) -> Problems:
        """What is wrong with this combination of keys. Each key's own type has been checked already."""
        yield from ()

    @classmethod
    def definition_problem(cls, name: str) -> str | None:
        """What is wrong with this class as the settings of the kind `name`."""
        return None


class TaggedModel(Model, kw_only=True):
    """Settings that the key "type" chooses."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @classmethod
    def definition_problem(cls, name: str) -> str | None:
        # With an inherited tag, the settings would open the parent's kind.
        return None if cls.__struct_config__.tag == name else f'needs tag="{name}" on its settings class'


# A role says how a text is used. `validate` checks every value by its role, wherever the key stands.
Template = Annotated[str, Meta(extra={"role": "template"})]
PathTemplate = Annotated[str, Meta(extra={"role": "path"})]
# These may also hold ${VAR}.
SecretTemplate = Annotated[str, Meta(extra={"role": "secret"})]
Addresses = Annotated[str, Meta(extra={"role": "addresses"})]
# This may also use `report`.
MessageTemplate = Annotated[str, Meta(extra={"role": "message"})]
# SQL, or the path of a .sql file. A query is one statement that only reads.
Script = Annotated[str, Meta(extra={"role": "script"})]
Query = Annotated[str, Meta(extra={"role": "query"})]
Expression = Annotated[str, Meta(extra={"role": "expression"})]
# A table's name. From these and the SQL, milkrun knows which tables a task reads and writes.
TableRead = Annotated[str, Meta(extra={"role": "table read"})]
ColumnRead = Annotated[str, Meta(extra={"role": "column read"})]
TableWritten = Annotated[str, Meta(extra={"role": "table written"})]
WarehouseName = Annotated[str, Meta(extra={"role": "warehouse"})]
StageName = Annotated[str, Meta(extra={"role": "stage"})]
ChannelName = Annotated[str, Meta(extra={"role": "channel"})]
# A function in the project, as module:function.
FunctionName = Annotated[str, Meta(extra={"role": "function"})]
ZoneName = Annotated[str, Meta(extra={"role": "zone"})]

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]


def default(amount: T) -> T:
    """For a Duration or ByteSize, which msgspec cannot write into a schema as a plain default."""
    return field(default_factory=lambda: amount)


def exactly_one(model: Model, *keys: str) -> Problems:
    given = [key for key in keys if getattr(model, key) is not None]
    if not given:
        yield "", f"one of these keys is needed here: {', '.join(keys)}"
    elif len(given) > 1:
        yield given[1], f'"{given[0]}" and "{given[1]}" cannot stand together; keep one'
