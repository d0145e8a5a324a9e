"""Finding classes by where they are written, so that adding one takes no line in a list."""

import importlib
import inspect
import pkgutil
from types import ModuleType
from typing import Any


def subclasses_in(package: ModuleType, base: type) -> list[Any]:
    """The subclasses of `base` that the package's modules define."""
    modules = [importlib.import_module(f"{package.__name__}.{m.name}") for m in pkgutil.iter_modules(package.__path__)]
    defined = [found for module in modules for found in vars(module).values() if inspect.getmodule(found) is module]
    return [found for found in defined if inspect.isclass(found) and issubclass(found, base)]
