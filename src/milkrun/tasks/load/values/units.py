"""What stands around a number: a currency, a plus, or a percent sign."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.tasks.load.values import numbers
from milkrun.tasks.load.values.number_formats import with_minus
from milkrun.tasks.load.values.text import matches

# Such as $, € and R$.
_SYMBOL = r"[A-Z]{0,2}\p{Sc}"
# Of ISO 4217, without those that are also everyday abbreviations, such as ALL, AMD and PHP.
_CODE = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|KWD|MXN|MYR|NGN|"
    "NOK|NZD|PKR|PLN|QAR|RON|RSD|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
ANY_CURRENCY = f"{_SYMBOL}|{_CODE}"
_GAP = r"[ \x{a0}\x{202f}]"
_NUMBER = r"[-−+(]?\.?\d[^\pL\p{Sc}%]*?"
_OF_NUMBERS = "0123456789.,+-−()'’ \u00a0\u202f\u2009"
# No phone number or dialling code is negative, or has so short a fraction.
_NO_PHONE = r"\A[-−(]|-\z|\A\+?\d+[.,]\d{1,6}\z|\d{3}[.,]\d\d?\z"
PERCENTAGE = rf"({_NUMBER}){_GAP}?%(\)?)"


def have_none(values: pa.Array) -> bool:
    return numbers.only_holds(values, "0123456789.,-")


def around(values: pa.Array) -> pa.Array:
    """What is left of each value without its number."""
    return pc.utf8_trim(values, _OF_NUMBERS)


def currencies_in(values: pa.Array) -> set[str]:
    signs = pc.unique(around(values))
    return set(signs.filter(matches(signs, ANY_CURRENCY)).to_pylist())


def have_plus(values: pa.Array) -> bool:
    return bool(pc.starts_with(values, "+").true_count)


def show_amounts(values: pa.Array) -> bool:
    return bool(pc.match_substring_regex(values, _NO_PHONE).true_count)


def without_currency(values: pa.Array, currency: str | None = None) -> pa.Array:
    """By default, without any. A code before its number needs a space, since `CAD100` may name a course."""
    sign = re.escape(currency) if currency else ANY_CURRENCY
    before = f"(?:{_SYMBOL}){_GAP}*|(?:{_CODE}){_GAP}+"
    if currency:
        before = sign + _GAP + ("+" if currency.isalpha() else "*")
    amount = rf"\A(?:([-−+(]?)(?:{before})({_NUMBER})|({_NUMBER}){_GAP}?(?:{sign})([)-]?))\z"
    bare = pc.replace_substring_regex(values, amount, r"\1\2\3\4")
    return pc.if_else(pc.equal(bare, values), values, with_minus(bare))


def without_plus(values: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(values, r"\A\+(\.?\d)", r"\1") if have_plus(values) else values


def without_percent(values: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(values, rf"\A{PERCENTAGE}\z", r"\1\2")


def hundredths(plain: pa.Array) -> pa.Array:
    """Moves the point in the text, so that nothing is rounded. What is no plain number gets its % back."""
    moved = plain
    for pattern, replacement in (
        (r"\A(-?)(\d*)\.?(\d*)\z", r"\1_00\2.\3"),
        (r"(\d\d)\.", r".\1"),
        (r"_0*(\d+\.|\.)", r"_\1"),
        (r"_\.", "0."),
        ("_", ""),
    ):
        moved = pc.replace_substring_regex(moved, pattern, replacement)
    return pc.if_else(matches(plain, r"-?(?:\d+\.?\d*|\.\d+)"), moved, pc.binary_join_element_wise(plain, "%", ""))
