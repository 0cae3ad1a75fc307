"""Stands in for modules that are not installed. Whatever uses one becomes a doubt."""

import functools
import inspect
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from maskwright.runtime.patches import Patches


class MissingModules:
    """A finder and loader, as `importlib` describes them."""

    def __init__(self, used: Callable[[str, bool], None]) -> None:
        """`used` gets the name of what was used, and whether that decided a branch."""
        self.errors: dict[str, ModuleNotFoundError] = {}  # by top-level name
        self._used = used

    def install(self, patches: Patches) -> None:
        patches.set(sys, "meta_path", [*sys.meta_path, self])
        patches.callback(self._forget)

    def add(self, error: BaseException) -> bool:
        """Stand in from now on for the package that an error misses. False if it misses none."""
        if not isinstance(error, ModuleNotFoundError) or not (error.name or ".").isidentifier():
            return False
        return self.errors.setdefault(str(error.name), error) is error

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        is_missing = name.partition(".")[0] in self.errors
        return ModuleSpec(name, self, is_package=True) if is_missing else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _Absent(module.__name__, self._used).__getattr__

    def _forget(self) -> None:
        for name in list(sys.modules) if self.errors else ():
            if name.partition(".")[0] in self.errors:
                del sys.modules[name]


class _Absent:
    """Any member of a missing module. Naming it, as annotations and base classes do, is no use."""

    def __init__(self, name: str, used: Callable[[str, bool], None]) -> None:
        self._name, self._used = name, used

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("fn", "base", "block_shape"):  # what we look for
            raise AttributeError(name)
        return _Absent(f"{self._name}.{name}", self._used)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._used(self._name, False)
        if len(args) != 1 or not inspect.isfunction(args[0]):
            return self

        @functools.wraps(args[0])
        def decorated(*given: Any, **named: Any) -> Any:
            self._used(self._name, False)
            return args[0](*given, **named)

        return decorated

    def __bool__(self) -> bool:
        self._used(self._name, True)
        return False

    def __ge__(self, other: Any) -> bool:
        """As the newest version compares, since versions are what imports compare."""
        self._used(self._name, True)
        return True

    def __lt__(self, other: Any) -> bool:
        self._used(self._name, True)
        return False

    __gt__, __le__ = __ge__, __lt__

    def __getitem__(self, key: Any) -> Any:
        return self

    __or__ = __ror__ = __getitem__
    __iter__ = None

    def __mro_entries__(self, bases: Any) -> tuple[()]:
        return ()

    def __repr__(self) -> str:
        return f"<{self._name}, which is not installed>"
