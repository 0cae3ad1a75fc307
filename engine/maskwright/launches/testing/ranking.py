"""Finds the tests that lead to a file's kernels, by following names up through its importers."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from maskwright.workspace.imports import ImportIndex, Module
from maskwright.workspace.walk import is_test_file

_FAR, _FARTHEST = 5, 8  # files between a kernel and a test, or one that is named after it
_NAMED = 0.5  # the likeness of such a name
_MOST_USERS = 100  # modules at one distance, past which only near tests are worth the wait
_MOST_TEST_FILES = 6
_OUTER_FOLDER = 0.6  # the worth of its name, against that of the one inside it
_TEST = re.compile(r"def test|class Test")


@dataclass(frozen=True)
class Candidate:
    path: str
    name: str  # of a test function or a class of tests
    kernels: frozenset[str]
    distance: int  # in files


def is_named_after(test: str, path: str) -> bool:
    stem = Path(path).stem
    return Path(test).stem in (f"test_{stem}", f"{stem}_test")


def candidates(index: ImportIndex, path: str, root: str, kernels: set[str]) -> list[Candidate]:
    """The likeliest first: tests in the file itself, then by distance and by likeness of names."""
    others = [index.module(each) for each in index.files_under(root) if each != path]
    own = index.module(path)
    frontier = {own: own.spread({kernel: {kernel} for kernel in kernels})}
    found = list(_tests_in(own, frontier[own], 0))
    known: dict[Module, dict[str, set[str]]] = defaultdict(dict)
    tests = (each.path for each in others if is_test_file(each.path) and _TEST.search(each.text))
    likeness = {each: _name_similarity(path, each, root) for each in tests}
    for distance in range(1, _FARTHEST * bool(likeness) + 1):
        following = {}
        exported = {name for names in frontier.values() for name in names}
        for module in others:
            if not exported & module.words:
                continue
            reach = module.spread(module.borrowed(frontier))
            news = {n: ks for n, ks in reach.items() if not ks <= known[module].get(n, set())}
            for name, reached in news.items():
                known[module].setdefault(name, set()).update(reached)
            if is_test_file(module.path):
                found += _tests_in(module, news, distance)
            elif news:
                following[module] = news
        frontier = following
        is_done = distance >= _FAR or (
            distance > 1 and kernels <= {k for c in found for k in c.kernels}
        )
        best = max((likeness.get(each.path, 1) for each in found), default=0)
        is_promising = any(each >= _NAMED and each > best for each in likeness.values())
        if is_done and not (is_promising and len(frontier) <= _MOST_USERS):
            break
    found.sort(key=lambda each: (each.distance > 0, -likeness.get(each.path, 0), each.distance))
    return _from_few_files(found)


def _from_few_files(found: list[Candidate]) -> list[Candidate]:
    """The candidates in a few files, each with a kernel that few others reach."""
    promised: dict[str, set[str]] = defaultdict(set)
    files: set[str] = set()
    for each in found:
        if len(files) < _MOST_TEST_FILES and any(len(promised[k]) < 3 for k in each.kernels):
            files.add(each.path)
        for kernel in each.kernels if each.path in files else ():
            promised[kernel].add(each.path)
    return [each for each in found if each.path in files]


def _tests_in(module: Module, reach: dict[str, set[str]], distance: int) -> Iterator[Candidate]:
    for name in module.definitions:
        if name in reach and name.startswith(("test", "Test")):
            yield Candidate(module.path, name, frozenset(reach[name]), distance)


def _name_similarity(path: str, test: str, root: str) -> float:
    """1 where a test is named after the file or its folder, less for other words or folders."""
    words = set(Path(test).stem.split("_")) - {"test"}
    parts = Path(os.path.relpath(path, root)).with_suffix("").parts[::-1]
    own, *folders = (set(part.split("_")) for part in parts)
    return max(
        len(words & each) / len(words | each) * _OUTER_FOLDER**depth
        for depth, folder in enumerate(folders or [own])
        for each in (own, folder, own | folder)
    )
