"""Arrow values as text, a whole column at a time."""

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types


def as_text(values: pa.Array) -> pa.Array:
    """A nested value becomes JSON, and NULL stays NULL. Raises ArrowException for bytes that are no UTF-8."""
    kind = values.type
    if types.is_dictionary(kind):
        return as_text(values.dictionary).take(values.indices)
    if isinstance(kind, pa.UuidType):
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return as_text(values.storage)
    if types.is_nested(kind):
        return _nested(values)
    if types.is_duration(kind):
        return _joined(values.cast(pa.string()), f" {kind.unit}")
    if types.is_timestamp(kind) and kind.tz:
        return _joined(values.cast(pa.timestamp(kind.unit)).cast(pa.string()), "Z")
    return values.cast(pa.string())


def _nested(values: pa.Array) -> pa.Array:
    """As JSON, which is put together a whole column at a time."""
    kind = values.type
    if types.is_struct(kind):
        keys = [msgspec.json.encode(field.name).decode() + ":" for field in kind]
        members = [_joined(key, as_json(child)) for key, child in zip(keys, values.flatten(), strict=True)]
        return pc.if_else(values.is_valid(), _joined("{", pc.binary_join_element_wise(*members, ","), "}"), None)
    if types.is_map(kind):
        values = values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        keys, items = values.flatten().flatten()
        parts, brackets = _joined(_quoted(as_text(keys)), ":", as_json(items)), "{}"
    else:
        parts, brackets = as_json(values.flatten()), "[]"
    ends = pc.cumulative_sum(pc.list_value_length(values).fill_null(0)).cast(pa.int32())
    lists = pa.ListArray.from_arrays(pa.concat_arrays([pa.array([0], pa.int32()), ends]), parts, mask=values.is_null())
    return _joined(brackets[0], pc.binary_join(lists, ","), brackets[1])


def as_json(values: pa.Array) -> pa.Array:
    """NULL becomes null."""
    kind, text = values.type, as_text(values)
    if types.is_floating(kind):  # JSON has no NaN or infinity.
        text = pc.replace_substring_regex(text, r"^(nan|-?inf)$", r'"\1"')
    elif not any(fits(kind) for fits in (types.is_nested, types.is_integer, types.is_decimal, types.is_boolean)):
        text = _quoted(text)
    return text.fill_null("null")


def _quoted(text: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring_regex(text, r'["\\\x00-\x1f]')).as_py():
        return _joined('"', text, '"')
    return pa.array(list(map(msgspec.json.encode, text.to_pylist())), pa.string())


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
