"""Replaces attributes for a while."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

_ABSENT = object()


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
