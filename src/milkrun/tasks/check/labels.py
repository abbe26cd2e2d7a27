"""What results call a rule. No two results of a check share a label, since trends and histories go by it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import fields

from milkrun.config.model.quality import Check, Rule
from milkrun.core.text import shorten, text_of

# The label says these already.
_SUBJECT_KEYS = ("column", "metric", "sql")
_VALUE_LENGTH = 40


def named(rule: Rule, label: str) -> str:
    return f"{rule.name} ({label})" if rule.name else label


def qualified(rule: Rule, label: str, spec: Check) -> str:
    """With its keys as they are written, which stay the same from run to run and wherever the rule stands."""
    keys = {}
    if isinstance(settings := rule.settings, Struct):
        keys = {
            field.encode_name: value
            for field in fields(settings)
            if (value := getattr(settings, field.name)) != field.default and field.name not in _SUBJECT_KEYS
        }
    keys |= {key: value for key in ("allow", "severity") if (value := getattr(rule, key)) is not None}
    written = (
        f"{key}: {shorten(' '.join(text_of(value).split()), _VALUE_LENGTH)}"
        for key, value in (keys or {"severity": spec.severity}).items()
    )
    return f"{label} [{', '.join(written)}]"


def distinct_labels(labelled: Sequence[tuple[Rule, str]], spec: Check) -> list[str]:
    """Rules that share a label are told apart by their keys, and failing that by their order."""
    variants = defaultdict(set)
    for rule, label in labelled:
        variants[label].add(qualified(rule, label, spec))
    return list(
        numbered(qualified(rule, label, spec) if len(variants[label]) > 1 else label for rule, label in labelled)
    )


def numbered(labels: Iterable[str]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for label in labels:
        seen[label] += 1
        yield label if seen[label] == 1 else f"{label} #{seen[label]}"
