"""Replaces attributes for a while, now or once their module is imported."""

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

_ABSENT = object()
Patcher = Callable[["Patches", ModuleType], None]


class Patches(ExitStack):
    """Undoes its changes, newest first, when it closes."""

    def __init__(self) -> None:
        super().__init__()
        self._replaced: list[tuple[Any, str, Any]] = []
        self.callback(self._restore)

    def set(self, owner: Any, name: str, value: Any) -> None:
        self._replaced.append((owner, name, vars(owner).get(name, _ABSENT)))
        setattr(owner, name, value)

    def _restore(self) -> None:
        for owner, name, before in reversed(self._replaced):
            if before is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, before)

    def update(self, owner: Any, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self.set(owner, name, value)

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Replace a function by `wrapper(original, *args, **kwargs)`, where this version has it."""
        original = getattr(owner, name, None)
        if original is None:
            return

        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        wrapped.__name__ = wrapped.__qualname__ = name
        self.set(owner, name, wrapped)


def returning(value: Any) -> Callable[..., Any]:
    """A function that takes anything and does nothing."""
    return lambda *args, **kwargs: value


def when_imported(patches: Patches, patchers: dict[str, Patcher]) -> None:
    def execute(original: Any, loader: Any, module: ModuleType) -> None:
        original(loader, module)
        if patcher := patchers.get(module.__name__):
            patcher(patches, module)

    patches.wrap(SourceFileLoader, "exec_module", execute)
    for name, patcher in patchers.items():
        if name in sys.modules:
            patcher(patches, sys.modules[name])
