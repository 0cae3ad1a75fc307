"""Turns the paths on the command line into the files to check."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from maskwright.project import Project, find_project

_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages"}
_NOT_SOURCE_AT_ROOT = {"build", "dist"}


@dataclass
class Targets:
    files: dict[str, Project] = field(default_factory=dict)  # by resolved path
    named: set[str] = field(default_factory=set)  # given as files, not found in a folder
    excluded: set[str] = field(default_factory=set)  # named, but excluded by the settings


def discover(paths: list[str]) -> Targets:
    targets = Targets()
    project_of = cache(find_project)
    for given in map(os.path.realpath, paths):
        is_folder = os.path.isdir(given)
        for path in _python_files(given) if is_folder else [given]:
            project = project_of(os.path.dirname(path))
            excluded = project.excludes(path)
            if not excluded:
                targets.files[path] = project
            if not is_folder:
                (targets.excluded if excluded else targets.named).add(path)
    return targets


def _python_files(top: str) -> Iterator[str]:
    def unreadable(error: OSError) -> None:
        failures.append(error.filename)

    failures: list[str] = []
    for folder, subfolders, names in os.walk(top, onerror=unreadable):
        skipped = _NOT_SOURCE
        if "pyproject.toml" in names or "setup.py" in names:
            skipped = skipped | _NOT_SOURCE_AT_ROOT
        subfolders[:] = sorted(
            name
            for name in subfolders
            if name not in skipped and name[0] != "." and not _is_environment(folder, name)
        )
        for name in sorted(names):
            path = os.path.realpath(os.path.join(folder, name))
            if name.endswith(".py") and name[0] != "." and os.path.isfile(path):
                yield path
    yield from failures  # opening them reports why


def _is_environment(folder: str, name: str) -> bool:
    marks = ("pyvenv.cfg", "conda-meta")
    return any(os.path.exists(os.path.join(folder, name, mark)) for mark in marks)
