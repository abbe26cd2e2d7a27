"""A random table in random titles, subtotals, trailers, footers, signs and currencies loads as the clean one does,
or the load stops.

DRESSED_TABLES=3000 runs it at length, and `-s` shows how often each dress loads.
"""

import csv
import io
import os
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from random import Random

import pytest
from support.advice import load_as_advised

import milkrun

TABLES = int(os.environ.get("DRESSED_TABLES", "40"))
NAMES = ["Ann Lee", "Bob", "Shell", "Eni", "Müller GmbH", "Tax", "Total Wine", "Net, Inc.", "Sum Ting", "Rows"]
LABELS = ["Total", "TOTAL", "Grand total", "Summe", "Kokku", "合计", "Итого"]
NOTES = [
    "-- end of export --",
    "*** END ***",
    "Source: the ledger",
    "Generated: 2026-03-01 06:00",
    "This report is confidential and is meant for the addressee alone.",
    "The figures in this report are provisional, and may change without notice",
]


def plain(amount):
    return str(amount)


# Each writes an amount as a cell. A table has one of them, in its totals too.
SPELLINGS = [
    plain,
    lambda amount: f"{amount:+}",
    lambda amount: f"{amount:,}".replace("-", "−"),
    lambda amount: f"(${-amount:,})" if amount < 0 else f"${amount:,}",
    lambda amount: f"{-amount}-" if amount < 0 else str(amount),
    lambda amount: f"{amount:,} €".translate(str.maketrans(".,", ",.")),
    lambda amount: f"CHF {amount:,}".replace(",", "'"),
]


def cents(random, low, high):
    return Decimal(random.randint(low, high)).scaleb(-2)


def random_table(random, *, honest_traps=False):
    """Its header and rows. Amounts are Decimals, counts are ints, and all else is text."""
    size, low = random.choice([2, 3, 4, 6, 10, 30, 70]), random.choice([101, 101, -30_000])
    keys = {
        "id": lambda n: str(n + 1),
        "ref": lambda n: f"A{n + 1}",
        "day": lambda n: str(date(2026, 1, 1) + timedelta(n)),
        "name": lambda n: random.choice(NAMES[:6] if n in (0, size - 1) else NAMES),
    }
    others = {
        "city": lambda n: random.choice(["Oslo", "New York", "Rome"]),
        "memo": lambda n: random.choice(["", "paid", "late fee", "two\nlines"]),
        "qty": lambda n: random.randint(0, 9),
        "fee": lambda n: cents(random, 0, 999),
    }
    if honest_traps:
        others |= {
            "step": lambda n: n + 1,
            "zero": lambda n: 0,
            "price": lambda n: Decimal("10.25") * (n + 1),
            "reversal": lambda n: Decimal("71.33") * (-1 if n % 3 == 1 else 1),
            "shipped": lambda n: "" if n == size - 1 else "yes",
        }
    key = random.choice(list(keys))
    columns = {key: keys[key]} | {name: others[name] for name in random.sample(list(others), random.randint(0, 3))}
    columns["amt"] = lambda n: cents(random, low, 299_999)
    header, rows = list(columns), [[cell(n) for cell in columns.values()] for n in range(size)]
    if honest_traps and random.random() < 0.3:
        header.append("balance")
        for n, row in enumerate(rows):
            row.append(row[-1] + (rows[n - 1][-1] if n else 0))
    return header, rows


def total_of(rows, label):
    return [label, *("" if isinstance(cells[0], str) else sum(cells) for cells in list(zip(*rows, strict=True))[1:])]


def dressed(random, header, rows):
    """The file's lines, and the names of what it wears."""
    worn = [name for name in ("title", "subtotals", "total", "trailer", "note") if random.random() < 0.4] or ["total"]
    lines = [["Sales report"], []] if "title" in worn else []
    lines.append(header)
    if random.random() < 0.15:
        return [*lines, total_of(rows, "Total"), *rows], [*worn[: len(lines) > 1], "total on top"]
    label, blank = random.choice(LABELS), [[]] * (random.random() < 0.3)
    if "subtotals" in worn and len(rows) > 3:
        height = random.randint(2, len(rows) // 2)
        for start in range(0, len(rows), height):
            group = rows[start : start + height]
            lines += [*group, total_of(group, f"{random.choice(['North', 'South', 'East'])} {label}"), *blank]
    else:
        lines += rows
    if "total" in worn:
        lines += [*blank, total_of(rows, label)]
    if "trailer" in worn:
        amount = sum(row[-1] for row in rows)
        lines.append(random.choice([["TRAILER", len(rows) + random.randint(0, 2), amount], ["Rows:", len(rows)]]))
    if "note" in worn:
        lines += [*blank, [random.choice(NOTES)]]
    if random.random() < 0.3:  # As a spreadsheet saves it.
        lines = [line + [""] * (len(header) - len(line)) for line in lines]
    return lines, worn


def as_csv(lines, spell):
    text = io.StringIO()
    csv.writer(text).writerows([spell(cell) if isinstance(cell, Decimal) else cell for cell in line] for line in lines)
    return text.getvalue()


def loaded(project, text):
    """The table's rows, or None if the load stops."""
    project.loads = getattr(project, "loads", 0) + 1
    table = f"t{project.loads}"
    try:
        milkrun.Project(project.root).load([project.write(f"{table}.csv", text.encode())], table)
    except milkrun.MilkrunError:
        return None
    return project.sql(f"select * exclude (_file) from {table}")


def test_a_dressed_table_loads_as_the_clean_one_or_not_at_all(project):
    tried, went_in = Counter(), Counter()
    for seed in range(TABLES):
        random = Random(seed)
        header, rows = random_table(random)
        lines, worn = dressed(random, header, rows)
        text = as_csv(lines, random.choice(SPELLINGS))
        tried.update(["any", *worn])
        if (found := loaded(project, text)) is not None:
            went_in.update(["any", *worn])
            assert found == loaded(project, as_csv([header, *rows], plain)), f"seed {seed}:\n{text}"
    print({name: f"{went_in[name]} of {times}" for name, times in tried.items()})
    assert went_in["any"] > 0.6 * TABLES


def test_an_undressed_table_loads_whole(project):
    for seed in range(TABLES):
        random = Random(seed)
        header, rows = random_table(random, honest_traps=True)
        text = as_csv([header, *rows], random.choice(SPELLINGS))
        assert len(loaded(project, text) or ()) == len(rows), f"seed {seed}:\n{text}"


def test_a_table_that_has_lost_a_row_above_its_usual_trailer_never_loads(project):
    for seed in range(TABLES):
        random = Random(seed)
        header, rows = random_table(random)
        trailer, spell = ["TRAILER", len(rows), sum(row[-1] for row in rows)], random.choice(SPELLINGS)
        whole = project.write(f"whole{seed}.csv", as_csv([header, *rows, trailer], spell).encode())
        assert load_as_advised(project, whole, table=f"t{seed}") in ({}, {"totals": "drop"})
        del rows[random.randrange(len(rows))]
        text = as_csv([header, *rows, trailer], spell)
        with pytest.raises(milkrun.MilkrunError, match="Rows may be missing"):
            milkrun.Project(project.root).load(project.write(f"short{seed}.csv", text.encode()), f"t{seed}")
