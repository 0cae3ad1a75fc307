"""Finds the wrappers, in a project's other files, of kernels that their own file does not reach."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from maskwright.launches.collector import Sink
from maskwright.workspace.walk import is_library_code, is_test_file
from maskwright.workspace.wrappers import Wrapper, wrappers_of

_MOST_FARTHER_FILES = 3  # each must be imported


def outer_wrappers(check: Sink, entries: Mapping[str, frozenset[str]]) -> Iterator[Wrapper]:
    """Other files' wrappers of `entries`, which maps this file's names to their kernels."""
    module = Path(check.job.path)
    names = "|".join(map(re.escape, entries))
    uses = re.compile(rf"\b({names})(\[|\(|\.apply\b)")
    index = check.workspace.index
    exported = {index.module(check.job.path): {name: {name} for name in entries}}
    farther = 0
    for path in _neighbours(check) if entries else ():
        is_user = uses.search(index.module(path).text) and index.module(path).borrowed(exported)
        if not is_user or not (outline := check.workspace.outline(path)):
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


def _neighbours(check: Sink) -> list[str]:
    """The library files of the same top package, the nearest first."""
    folder = Path(check.job.path).parent
    around = (folder, *(each for each in folder.parents if each.is_relative_to(check.job.root)))
    tops = [str(each) for each in around if (each / "__init__.py").exists()][-1:]
    files = [
        path
        for top in tops
        for path in check.workspace.index.files_under(top)
        if not is_test_file(path) and (Path(path).parent == folder or is_library_code(path, top))
    ]
    files.sort(key=lambda p: (Path(p).parent != folder, -len(os.path.commonpath([p, folder]))))
    return [path for path in files if path != check.job.path]
