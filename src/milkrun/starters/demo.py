"""The demo project, with data for its latest run."""

import csv
import os
import random
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from importlib.util import find_spec
from pathlib import Path

from milkrun.config.environment import DEFAULT, read_environment
from milkrun.config.pipelines import find_pipeline
from milkrun.core import clock
from milkrun.starters.copy import write_starter

_WEEKS = 12
# The id, name, address, claims a week and usual share paid.
_PARTNERS = [
    (101, "Harbour Mutual", "claims@harbour.example", 90, 0.78),
    (102, "Northfield Assurance", "finance@northfield.example", 60, 0.71),
    (103, "Alder & Finch", "accounts@alderfinch.example", 35, 0.84),
    (104, "Côte Santé", "sinistres@cotesante.example", 45, 0.66),
]
_CATEGORIES = {"Dental": 240, "Optical": 160, "Physiotherapy": 110, "Outpatient": 420, "Hospital stay": 2600}
_POSTCODES = ["02116", "00501", "10027", "07302", "60614", "94110", "06510", "19104"]


def write_demo_data(inbox: Path, monday: date) -> list[Path]:
    """A file of claims for each week before `monday`, named after the Monday that follows it.

    Returns the files that were missing, and so were written.
    """
    files: dict[Path, list[Sequence[object]]] = {
        inbox / "partners.csv": [["partner_id", "name", "email"], *(partner[:3] for partner in _PARTNERS)]
    }
    header = ["claim_id", "partner_id", "category", "postcode", "filed_on", "paid_on", "claimed", "paid"]
    for sent_on in (monday - timedelta(weeks=weeks_ago) for weeks_ago in range(_WEEKS)):
        files[inbox / "claims" / f"claims_{sent_on}.csv"] = [header, *_claims_of_week(sent_on)]
    missing = [path for path in files if not path.exists()]
    for path in missing:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(files[path])
    return missing


def _claims_of_week(sent_on: date) -> Iterable[Sequence[object]]:
    chance = random.Random(sent_on.toordinal())
    for partner_id, _, _, volume, share in _PARTNERS:
        share_this_week = chance.gauss(share, 0.03)
        for number in range(round(chance.gauss(volume, volume / 10))):
            category = chance.choices(list(_CATEGORIES), weights=[5, 4, 5, 3, 1])[0]
            claimed = _CATEGORIES[category] * chance.lognormvariate(0, 0.35)
            paid = claimed * min(1, max(0, chance.gauss(share_this_week, 0.12)))
            paid_on = sent_on - timedelta(days=chance.randint(3, 7))
            filed_on = paid_on - timedelta(days=chance.randint(2, 20))
            postcode = chance.choice(_POSTCODES) if chance.random() > 0.02 else ""
            claim_id = f"C{sent_on:%y%m%d}-{partner_id}-{number:03}"
            yield claim_id, partner_id, category, postcode, filed_on, paid_on, f"{claimed:.2f}", f"{paid:.2f}"


PIPELINE = "claims"
_WITHOUT_PDF = 'xlsx    # for a PDF statement too: pip install "milkrun[pdf]", and write [xlsx, pdf]'


def write_demo(folder: Path) -> None:
    """A folder that holds the demo already keeps its files, and gets any weeks that it lacks."""
    marker = folder / ".milkrun" / "demo"
    if not marker.exists():
        write_starter("claims", folder)
        if not find_spec("typst"):
            file = folder / "pipelines" / f"{PIPELINE}.yml"
            file.write_text(file.read_text("utf-8").replace("[xlsx, pdf]", _WITHOUT_PDF), "utf-8")
        marker.parent.mkdir(exist_ok=True)
        marker.touch()
    environment, _ = read_environment(folder, DEFAULT)
    schedule = environment and find_pipeline(environment, PIPELINE).schedule
    due = schedule.latest(clock.now()) if schedule else clock.now()
    for file in write_demo_data(folder / "data" / "inbox", due.date()):
        os.utime(file, (due.timestamp() - 3600,) * 2)  # As if it had arrived in good time.
