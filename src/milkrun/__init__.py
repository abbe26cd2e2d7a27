"""milkrun: a data team's daily round from one YAML file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from milkrun.api.profile import profile
    from milkrun.api.project import Project
    from milkrun.core.errors import MilkrunError, ProjectError, UsageError
    from milkrun.tasks.python.context import Context

__all__ = ["Context", "MilkrunError", "Project", "ProjectError", "UsageError", "profile"]

_HOMES = {"Context": "tasks.python.context", "Project": "api.project", "profile": "api.profile"}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps start-up short for entrances that need only a part.
    if name in ("airflow", "aws"):
        return import_module(f"milkrun.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'milkrun' has no attribute '{name}'")
    return getattr(import_module(f"milkrun.{_HOMES.get(name, 'core.errors')}"), name)
