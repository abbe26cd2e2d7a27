"""Random histories of commands, kills, files and edits, through the real command, against the model in `ledger.py`.

    pytest tests/model                                                 # the quick form, part of `make test`
    MILKRUN_MODEL_HISTORIES=100 MILKRUN_MODEL_SEED=7 pytest tests/model  # the long form: so many for each shape
    MILKRUN_MODEL_SOURCE=../older/src pytest tests/model -k rebuild    # another version of milkrun, and one shape

A history that breaks a promise is shrunk until no step can be left out, and printed with its commands.
"""

import itertools
import os
import random
import shutil
from pathlib import Path

import pytest
from faults.forks import Forks
from model.approving import APPROVAL_STEPS, ApprovingTeam
from model.ledger import BrokenPromise
from model.only_new import OnlyNewTeam
from model.shapes import SHAPES
from model.team import STEPS, WEEKS, Team
from support.project import ProjectFolder

SEED = os.environ.get("MILKRUN_MODEL_SEED", "1")
HISTORIES = int(os.environ.get("MILKRUN_MODEL_HISTORIES", "1"))
SOURCE = os.environ.get("MILKRUN_MODEL_SOURCE")
LENGTH = 14
# Every history begins with one of these, or there would seldom be anything to retry.
TROUBLES = [("bad_row", "correct_rows"), ("bad_row", "other_program_cleans"), ("kill_next_command",) * 2]
NEVER = 10**12


@pytest.fixture(scope="module")
def forks(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if SOURCE:
            patch.setenv("PYTHONPATH", str(Path(SOURCE).resolve(strict=True)))
        server = Forks(tmp_path_factory.mktemp("forks"))
    yield server
    server.close()


def random_history(chance, own_steps):
    """Each draws on a few kinds of step, since a fault mostly needs the same few to meet several times."""
    steps = STEPS | own_steps
    trouble = chance.choice(TROUBLES)
    kinds = ["run", "run", "run", "retry", *trouble, *chance.sample(sorted(STEPS), chance.randint(2, 7))]
    if own_steps:  # The first of them is the one that gets things on.
        kinds += [next(iter(own_steps))] * 2 + chance.sample(sorted(own_steps), 3)
    return [(kind, *map(chance.choice, steps[kind])) for kind in [trouble[0], *chance.choices(kinds, k=LENGTH)]]


def play(team, steps):
    """Returns the promise that was broken, if any, and how many steps it took."""
    for taken, (kind, *arguments) in enumerate([*steps, ("catch_up",)], 1):
        try:
            getattr(team, kind)(*arguments)
        except BrokenPromise as broken:
            return broken, taken
    return None, len(steps)


def shrink(new_team, steps, promise):
    place = 0
    while place < len(steps):
        fewer = steps[:place] + steps[place + 1 :]
        broken, taken = play(new_team(), fewer)
        if broken and broken.promise == promise:
            steps = fewer[:taken]
        else:
            place += 1
    return steps


@pytest.mark.parametrize("shape", SHAPES)
def test_no_history_mails_a_wrong_figure_mails_twice_doubles_a_row_or_hides_a_report(shape, forks, smtp, tmp_path):
    try_histories(Team, {}, shape, forks, smtp, tmp_path)


@pytest.mark.parametrize("shape", SHAPES if HISTORIES > 1 else list(SHAPES)[:2])
def test_no_history_sends_what_was_not_approved_or_asks_twice(shape, forks, smtp, tmp_path):
    try_histories(ApprovingTeam, APPROVAL_STEPS, shape, forks, smtp, tmp_path)


def test_no_history_brings_a_row_twice_or_loses_one_under_only_new(forks, smtp, tmp_path):
    steps = {kind: STEPS[kind] for kind in ("fail_next_mail", "run_without_sending", "late_row", "send")}
    try_histories(OnlyNewTeam, steps | {"close_rows": [WEEKS]}, "period", forks, smtp, tmp_path)


def test_a_retry_after_rows_have_left_the_query_loses_none(forks, smtp, tmp_path):
    team = OnlyNewTeam(ProjectFolder(tmp_path), SHAPES["period"], forks, smtp, True)
    first = WEEKS[0]
    broken, _ = play(team, [("fail_next_mail", "refuse"), ("run", first), ("close_rows", first), ("retry", first)])
    assert not broken, team.log


def try_histories(team_class, own_steps, shape, forks, smtp, tmp_path):
    has_send = forks.run(ProjectFolder(tmp_path), "send", "--help").code == 0
    milestones, folders = [], (tmp_path / "projects" / str(number) for number in itertools.count())

    def new_team():
        shutil.rmtree(tmp_path / "projects", ignore_errors=True)
        return team_class(ProjectFolder(next(folders)), SHAPES[shape], forks, smtp, has_send, milestones)

    # Kills are placed by the calls of a run that is not the project's first.
    measured = new_team()
    measured.run(WEEKS[0])
    measured.kill_at_call = NEVER
    milestones += measured.run(WEEKS[1]).expect(0).milestones

    for number in range(HISTORIES):
        steps = random_history(random.Random(f"{SEED}/{shape}/{number}"), own_steps)
        broken, taken = play(new_team(), steps)
        if broken:
            for _ in range(2):  # One removal can make an earlier step needless.
                steps = shrink(new_team, steps[:taken], broken.promise)
            team = new_team()
            lines = [f"seed {SEED}, history {number + 1}: {play(team, steps)[0] or broken}", "steps:"]
            pytest.fail("\n".join([*lines, *map(str, steps), "commands:", *team.log]), pytrace=False)
