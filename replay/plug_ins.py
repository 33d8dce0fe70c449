"""Tools, commands, importers, chores and steps are found where they lie, and listed nowhere."""

import importlib
import pkgutil
from types import ModuleType


def names_in(package: str, deep: bool = False) -> list[str]:
    """The full names of its modules, in order. With `deep`, those of its subpackages too."""
    walk = pkgutil.walk_packages if deep else pkgutil.iter_modules
    return [
        module.name for module in walk(importlib.import_module(package).__path__, f"{package}.")
    ]


def modules_in(package: str, deep: bool = False) -> list[ModuleType]:
    return [importlib.import_module(name) for name in names_in(package, deep)]
