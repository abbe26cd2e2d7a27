"""The warehouses, stages and state of one environment, each opened when first used."""

import threading
from typing import Any, Self
from zoneinfo import ZoneInfo

from milkrun.config.environment import Environment
from milkrun.core.errors import UsageError
from milkrun.core.sql_analyzer import Analyzer
from milkrun.core.stop import Stop
from milkrun.stages.base import Stage
from milkrun.stages.open import open_stage
from milkrun.state.data_folder import follow_data_folder
from milkrun.state.store import State, open_state
from milkrun.warehouses.sources import WarehouseSource, open_source


class Resources:
    def __init__(self, environment: Environment, state: State | None = None, real: "Resources | None" = None) -> None:
        # In a preview, whose stages and state are stand-ins: the environment's own, to be read only.
        self.real = real or self
        self.environment = environment
        self._state = state
        self._sources: dict[str, WarehouseSource] = {}
        self._stages: dict[str, Stage] = {}
        self._lock = threading.Lock()
        self.analyzer = Analyzer(environment.cache_folder)

    @property
    def state(self) -> State:
        with self._lock:
            if not self._state:
                self._state = open_state(self.environment)
            return self._state

    def warehouse(self, name: str) -> WarehouseSource:
        with self._lock:
            if name not in self._sources:
                self.require("warehouse", name)
                if self.environment.warehouses[name].is_local_file:
                    follow_data_folder(self.environment)
                self._sources[name] = open_source(self.environment.warehouses[name], self.environment.root)
            return self._sources[name]

    def stage(self, name: str) -> Stage:
        with self._lock:
            if name not in self._stages:
                self.require("stage", name)
                self._stages[name] = open_stage(self.environment.stages[name], self.environment, self._ask)
            return self._stages[name]

    def _ask(self, warehouse: str, statement: str, stop: Stop) -> list[dict[str, Any]]:
        with self.warehouse(warehouse).connect(ZoneInfo("UTC"), stop, lambda _: None, "stage") as connection:
            columns, rows = connection.fetch(statement)
        return [{column.name.lower(): value for column, value in zip(columns, row, strict=True)} for row in rows]

    def require(self, kind: str, name: str) -> None:
        if problem := self.environment.lacks(kind, name):
            raise UsageError(problem)

    def release_idle(self) -> None:
        """Call before anything slow that needs no warehouse, so that another process can have the file."""
        for source in list(self._sources.values()):
            source.release_idle()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.analyzer.save()
        for source in self._sources.values():
            source.close()
        for stage in self._stages.values():
            stage.close()
        if self._state:
            self._state.close()
