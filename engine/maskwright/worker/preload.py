"""Keeps in the warm process the installed modules that checks import, such as `transformers`.

They are first imported in a throwaway fork, since an import may start a thread, pull in a
project's files or crash, and the warm process must be spared all three.
"""

import contextlib
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from maskwright.model.job import Job
from maskwright.runtime.channel import Channel, Kind, Message
from maskwright.workspace.origins import is_project_file

Importing = Callable[[], AbstractContextManager[object]]


def worth_keeping(names: Iterable[str], project_files: set[str]) -> list[str]:
    """The loaded modules among `names` that are installed, and that were not checked."""
    files = {name: file for name in names if (file := _file_of(name))}
    checked = {_package(name) for name, file in files.items() if file in project_files}
    return [
        n for n, file in files.items() if not is_project_file(file) and _package(n) not in checked
    ]


def evict_shadowed(preloaded: set[str], job: Job) -> None:
    """Forget the preloaded packages that this project has its own copy of, or lives in."""
    own = set(job.path.split(os.sep)) if not is_project_file(job.path) else set()
    for folder in {os.path.dirname(job.path), job.root, os.path.join(job.root, "src")}:
        with contextlib.suppress(OSError):
            for entry in os.listdir(folder):
                name = entry.removesuffix(".py")
                if name in preloaded and (
                    name != entry or os.path.isfile(os.path.join(folder, name, "__init__.py"))
                ):
                    own.add(name)
    if shadowed := own & preloaded:
        for name in [name for name in sys.modules if _package(name) in shadowed]:
            del sys.modules[name]


class Preloader:
    def __init__(self, importing: Importing) -> None:
        self.packages: set[str] = set()  # top-level names that only preloading brought in
        self.approved: list[str] = []
        self.harmless = 0  # how many modules the running trial has passed
        self._importing = importing
        self._wanted: dict[str, None] = {}
        self._seen: set[str] = set()
        self._on_trial: list[str] = []

    @property
    def has_work(self) -> bool:
        return bool(self._wanted or self.approved)

    def want(self, names: list[str]) -> None:
        self._wanted.update(dict.fromkeys(name for name in names if name not in self._seen))
        self._seen.update(names)

    def begin_trial(self) -> bool:
        """Whether there is anything to try."""
        self._on_trial, self._wanted = list(self._wanted), {}
        self.harmless = 0
        return bool(self._on_trial)

    def run_trial(self, channel: Channel, _stack_fd: int) -> None:
        """In a fork: send a message for each harmless module, and stop at the first that is not."""
        with self._importing():
            for name in self._on_trial:
                loaded = len(sys.modules)
                with contextlib.suppress(Exception):
                    importlib.import_module(name)
                if len(sys.modules) != loaded and _is_tainted(list(sys.modules)[loaded:]):
                    return
                channel.send(Message(Kind.IMPORTED))

    def end_trial(self) -> None:
        if rest := self._on_trial[self.harmless :]:
            # Part of a package is no use, and may not be safe. The others are tried again.
            others = [name for name in self._on_trial if _package(name) != _package(rest[0])]
            self._wanted.update(dict.fromkeys(others))
        else:
            self.approved += self._on_trial

    def load_approved(self) -> None:
        before = {_package(name) for name in sys.modules}
        with self._importing():
            for name in self.approved:
                with contextlib.suppress(Exception):  # the check that needs it will report it
                    importlib.import_module(name)
        self.approved = []
        self.packages |= {_package(name) for name in sys.modules} - before


def _is_tainted(new_modules: list[str]) -> bool:
    files = (_file_of(name) for name in new_modules)
    return threading.active_count() > 1 or any(f and is_project_file(f) for f in files)


def _package(name: str) -> str:
    return name.partition(".")[0]


def _file_of(name: str) -> str | None:
    try:
        # Lazy modules import more on any ordinary attribute access.
        spec = object.__getattribute__(sys.modules[name], "__spec__")
        return str(spec.origin) if spec.has_location and spec.name == name else None
    except (AttributeError, KeyError):
        return None
