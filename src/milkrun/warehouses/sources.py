"""Picks the adapter for a configured warehouse. Its driver is imported only then."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol
from zoneinfo import ZoneInfo

from milkrun.config.model.warehouses import WarehouseSettings
from milkrun.core.kinds import WAREHOUSES
from milkrun.core.stop import Stop
from milkrun.core.waiting import Waiting
from milkrun.warehouses.base import Warehouse


class WarehouseSource(Protocol):
    def connect(
        self,
        zone: ZoneInfo,
        stop: Stop,
        waiting: Callable[[Waiting | None], None],
        label: str = "",
        *,
        only_reads: bool = False,
    ) -> AbstractContextManager[Warehouse]:
        """`label` names the pipeline and task, for the warehouse's own history.

        `waiting` is as in TaskContext. With `only_reads`, the caller writes nothing but temporary tables, so it need
        not wait for a warehouse that can only be read.
        """

    def probe(self, stop: Stop) -> str:
        """Tries the warehouse without changing it, and says what it found."""

    def release_idle(self) -> None:
        """Lets go of whatever would keep another process out, unless a task is using it."""

    def close(self) -> None:
        """Ends the connections that it has kept for later tasks."""


def open_source(settings: WarehouseSettings, root: Path) -> WarehouseSource:
    source: WarehouseSource = WAREHOUSES.get(settings.type).open(settings, root)
    return source
