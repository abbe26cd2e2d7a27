"""How arrived rows change the table, whatever their source."""

# As in "3 rows from 1 file merged into orders".
VERBS: dict[str | None, str] = {
    "append": "into",
    "replace": "now make up",
    "merge": "merged into",
    "period": "now make up the period in",
    "history": "compared with",
}
