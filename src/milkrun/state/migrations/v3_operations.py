"""Format version 3: the records of backfills, actions and waiting."""

from milkrun.state.migrations.step import Step

STEPS: list[Step] = []
