"""Takes the cells of a decrypted file out of a message, since messages are stored, logged and mailed."""

import re

_MASK = "***"
# A load quotes cells as `repr` does, and names in double quotes. These phrases have a cell in some other way.
_PHRASES = [
    ("which cannot hold ", r"(?s:'.{,80}')(?= exactly)"),
    (", and ", r"(?s:'.{,80}')(?= is in another currency)"),
    (" adds up to ", r"[^ ]+(?=, not to | in )"),
    (", not to ", r".*?(?= \(the row: )"),
    (" but its ", r".*?(?= is neither the count)"),
    (" has ", r"(?:(?!, but ).){1,60}?(?=\. Rows may be missing)"),
    ("to read it as ", r"[^;]*?(?=, set `)"),
    ("day count for ", r"[^;]*?(?=, set `)"),
    ("`null_values: ", r".*?(?=`(?:;|$))"),
    # What Postgres and DuckDB say of a row that a table's constraint refuses.
    ("Failing row contains ", r"(?s:.*)"),
    (r"\)=\(", r"(?s:.*)"),
    ("uplicate key ", r'(?s:".*")'),
]
_IN_PHRASE = "|".join(f"(?<={before}){cell}" for before, cell in _PHRASES)
# `repr` uses double quotes only around an apostrophe.
_KEPT = r"""`(?!null_values)[a-z_]+: [^`\n]*`|"(?:[^"'\\\n]|\\.)*\""""
_QUOTED = r"""(?<!\w)'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_PARTS = re.compile(f"(?m){_IN_PHRASE}|(?P<kept>{_KEPT})|{_QUOTED}")


def without_cells(message: str) -> str:
    """The names of files, sheets and columns stay, as do line numbers, counts and the keys to set."""
    return _PARTS.sub(lambda found: found["kept"] or _MASK, message)
