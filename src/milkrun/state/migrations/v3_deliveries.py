"""Format version 3: the records of deliveries."""

from milkrun.state.migrations.step import Step

STEPS: list[Step] = []
