"""Finds the wrappers, in a project's other files, of kernels that their own file does not reach."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from maskwright.pipeline.run import Run
from maskwright.sources.testing.ranking import is_test_file, python_files
from maskwright.sources.wrappers import Wrapper, wrappers_of

_MOST_FARTHER_FILES = 3  # each must be imported
_NOT_LIBRARY = re.compile(r"bench|example|test|script|tutorial")


def outer_wrappers(run: Run, entries: Mapping[str, frozenset[str]]) -> Iterator[Wrapper]:
    """`entries` has the kernels behind each name of this file that others may launch or call."""
    module = Path(run.job.path)
    names = "|".join(map(re.escape, entries))
    uses = re.compile(rf"\b({names})(\[|\(|\.apply\b)")
    homes = module.stem, module.parent.name  # a package may pass its modules' names on
    farther = 0
    for path in _neighbours(run) if entries else ():
        if not _mentions(path, homes, uses) or not (outline := run.files.outline(path)):
            continue
        borrowed = set(entries) - {getattr(node, "name", "") for node in outline.tree.body}
        if not borrowed:  # it has kernels or wrappers of its own by those names
            continue
        farther += Path(path).parent != module.parent
        if farther > _MOST_FARTHER_FILES:
            return
        for wrapper in wrappers_of(outline, borrowed):
            kernels = frozenset().union(*(entries[name] for name in wrapper.kernels))
            yield replace(wrapper, kernels=kernels)


def _neighbours(run: Run) -> Iterator[str]:
    """The files of the same top package, the nearest first. Others may be scripts."""
    folder = top = Path(run.job.path).parent
    if (folder / "__init__.py").exists():
        yield from (str(p) for p in sorted(folder.glob("*.py")) if str(p) != run.job.path)
    for parent in folder.parents:
        if parent.is_relative_to(run.job.root) and (parent / "__init__.py").exists():
            top = parent
    if (top / "__init__.py").exists():
        rest = (
            path
            for path in python_files(str(top))
            if Path(path).parent != folder and not _NOT_LIBRARY.search(os.path.relpath(path, top))
        )
        yield from sorted(rest, key=lambda path: -len(os.path.commonpath([path, folder])))


def _mentions(path: str, homes: tuple[str, ...], uses: re.Pattern[str]) -> bool:
    try:
        text = "" if is_test_file(path) else Path(path).read_text(errors="replace")
    except OSError:
        return False
    return any(home in text for home in homes) and bool(uses.search(text))
