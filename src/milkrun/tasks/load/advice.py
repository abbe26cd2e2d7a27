"""Refusals that offer the keys which load this very file."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from milkrun.core.errors import MilkrunError

# YAML reads these as they stand, and as text.
_PLAIN = re.compile(r"(?i)(?!(?:true|false|null|yes|no|on|off)$)[a-z_][a-z0-9_.-]*")


class Advice(NamedTuple):
    # As in "if it is data". Empty if there is only one way.
    when: str
    # Keys of the load, to add to those that it has. A mapping, such as `columns`, adds to its entries.
    keys: dict[str, Any]

    def __str__(self) -> str:
        keys = " and ".join(f"`{key}: {as_yaml(value)}`" for key, value in self.keys.items())
        return f"{self.when}, set {keys}" if self.when else f"set {keys}"


def as_yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_yaml(key)}: {as_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return as_yaml(value[0]) if len(value) == 1 else f"[{', '.join(map(as_yaml, value))}]"
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else json.dumps(value, ensure_ascii=False)


def refusal(problem: str, advice: Sequence[Advice], **details: Any) -> MilkrunError:
    """The likeliest advice comes first. Each must get this file past this problem."""
    message = "; ".join([problem, *map(str, advice)])
    return MilkrunError(message, details={**details, "keys": [each.keys for each in advice]})
