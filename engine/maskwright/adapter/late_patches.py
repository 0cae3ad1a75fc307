"""Patches modules that are too slow to import in advance, once somebody imports them."""

import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from maskwright.adapter.patches import Patches

Patcher = Callable[[Patches, ModuleType], None]


def when_imported(patches: Patches, patchers: dict[str, Patcher]) -> None:
    def execute(original: Any, loader: Any, module: ModuleType) -> None:
        original(loader, module)
        if patcher := patchers.get(module.__name__):
            patcher(patches, module)

    patches.wrap(SourceFileLoader, "exec_module", execute)
    for name, patcher in patchers.items():
        if name in sys.modules:
            patcher(patches, sys.modules[name])
