"""Imports the project's modules: always from their source, and never in place of what milkrun's side needs."""

import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    SOURCE_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import CodeType
from typing import Any

from milkrun.core.errors import MilkrunError, suggest

# milkrun's side of this process imports these, or Arrow does.
_LIBRARIES = ("milkrun", "msgspec", "pyarrow", "numpy", "pandas", "polars", "dateutil", "six", "pytz", "tzdata")
# Under this package, a module of the project can have the name of a library.
_ALIAS = "milkrun_project"


class _SourceOnlyLoader(SourceFileLoader):
    """A .pyc file would pass for fresh after an edit of the same size within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _ProjectFirst:
    """The project's files come before installed packages, as a script's folder does."""

    def __init__(self, root: str) -> None:
        self._root = root

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if path is not None or name in sys.stdlib_module_names or name in _LIBRARIES:
            return None
        spec = PathFinder.find_spec(name, [self._root])
        return spec if spec and spec.origin else None  # A folder with no __init__.py comes last.


def is_project_file(path: str, root: str) -> bool:
    """A virtual environment may lie inside the project's folder, and so may Python itself."""
    place = Path(path)
    is_library = "site-packages" in place.parts or place.is_relative_to(Path(os.__file__).parent)
    return place.is_relative_to(root) and not is_library


def find_function(name: str, root: str) -> Callable[[Any], Any]:
    module_name, _, attribute = name.partition(":")
    _open_project(root)
    module = import_module(module_name if _is_ours(module_name, root) else _under_alias(module_name, root))
    if not callable(function := getattr(module, attribute, None)):
        known = [each for each, value in vars(module).items() if callable(value) and not each.startswith("_")]
        raise MilkrunError(f'{module_name} has no function "{attribute}"; {suggest(attribute, known)}')
    return function  # type: ignore[no-any-return]


def _open_project(root: str) -> None:
    def finder_for(folder: str) -> FileFinder:
        if not is_project_file(str(Path(folder).absolute()), root):
            raise ImportError
        return FileFinder(folder, (ExtensionFileLoader, EXTENSION_SUFFIXES), (_SourceOnlyLoader, SOURCE_SUFFIXES))

    sys.path_hooks.insert(0, finder_for)
    sys.path_importer_cache.clear()
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _ProjectFirst(root))
    sys.path.append(root)


def _is_ours(module_name: str, root: str) -> bool:
    """Whether a plain import would find the project's module."""
    top = module_name.partition(".")[0]
    if top in _LIBRARIES or top in sys.stdlib_module_names or top in sys.modules or not (spec := find_spec(top)):
        return False
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    return all(is_project_file(place, root) for place in places)


def _under_alias(module_name: str, root: str) -> str:
    spec = ModuleSpec(_ALIAS, None, is_package=True)
    spec.submodule_search_locations = [root]
    sys.modules[_ALIAS] = module_from_spec(spec)
    return f"{_ALIAS}.{module_name}"
