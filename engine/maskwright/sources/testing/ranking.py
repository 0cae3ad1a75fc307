"""Finds the tests that lead to a file's kernels, by following names up through its importers.

A package's `__init__.py` imports everything, so a graph of modules says little. This follows
single definitions, and reads them with regular expressions to be quick on large projects.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

_DEFINITION = re.compile(
    r"^(?:@[^\n]*\n(?:[ \t)\]][^\n]*\n|\n)*)*(?:(?:async +)?(?:def|class) +(\w+)|(\w+) *=|(?=\w))",
    re.MULTILINE,
)
_IMPORT = re.compile(r"^[ \t]*from +([\w.]+) +import +(\([^)]*\)|[^\n]*)", re.MULTILINE)
_WORD = re.compile(r"[A-Za-z_]\w*")
_SKIPPED = {"node_modules", "site-packages", "build", "dist", "__pycache__", "third_party"}
_FARTHEST = 5  # files between a kernel and a test
_MOST_FILES = 20_000
_MOST_TEST_FILES = 6


@dataclass(frozen=True)
class Candidate:
    path: str
    name: str  # of a test function or a class of tests
    kernels: frozenset[str]
    distance: int  # in files


def is_test_file(path: str) -> bool:
    name = os.path.basename(path)
    return name.startswith("test_") or name.endswith("_test.py")


def is_named_after(test: str, path: str) -> bool:
    stem = Path(path).stem
    return Path(test).stem in (f"test_{stem}", f"{stem}_test")


def candidates(path: str, root: str, kernels: set[str]) -> list[Candidate]:
    """The likeliest first: tests in the file itself, then by distance and by likeness of names."""
    others = [_Module(each) for each in python_files(root) if each != path]
    own = _Module(path)
    frontier = {own: own.spread({kernel: {kernel} for kernel in kernels})}
    found = list(_tests_in(own, frontier[own], 0))
    known: dict[_Module, dict[str, set[str]]] = defaultdict(dict)
    for distance in range(1, _FARTHEST + 1):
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
        if kernels <= {kernel for each in found for kernel in each.kernels} and distance > 1:
            break
    found.sort(
        key=lambda each: (each.distance > 0, -_likeness(path, each.path, root), each.distance)
    )
    return _from_few_files(found)


def _from_few_files(found: list[Candidate]) -> list[Candidate]:
    """Importing a test file is costly, so later ones must promise a kernel that few others do."""
    promised: dict[str, set[str]] = defaultdict(set)
    files: set[str] = set()
    for each in found:
        if len(files) < _MOST_TEST_FILES and any(len(promised[k]) < 3 for k in each.kernels):
            files.add(each.path)
        for kernel in each.kernels if each.path in files else ():
            promised[kernel].add(each.path)
    return [each for each in found if each.path in files]


def _tests_in(module: "_Module", reach: dict[str, set[str]], distance: int) -> Iterator[Candidate]:
    for name in module.definitions:
        if name in reach and name.startswith(("test", "Test")):
            yield Candidate(module.path, name, frozenset(reach[name]), distance)


def _likeness(path: str, test: str, root: str) -> float:
    """1 where the test file is named after the file or its folder, and less where it adds words."""
    source = Path(path)
    words = set(Path(test).stem.split("_")) - {"test"}
    own, folder = set(source.stem.split("_")), set(source.parent.name.split("_"))
    if str(source.parent) == root:
        folder = set()
    return max(len(words & each) / len(words | each) for each in (own, folder, own | folder))


def python_files(root: str) -> Iterator[str]:
    count = 0
    for folder, folders, names in os.walk(root):
        if "pyvenv.cfg" in names or (count := count + len(names)) > _MOST_FILES:
            folders.clear()
            continue
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f not in _SKIPPED)
        paths = (os.path.join(folder, name) for name in sorted(names) if name.endswith(".py"))
        yield from filter(os.path.isfile, paths)


class _Module:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self.text = Path(path).read_text(errors="replace")
        except OSError:
            self.text = ""

    @cached_property
    def words(self) -> set[str]:
        return set(_WORD.findall(self.text))

    @cached_property
    def definitions(self) -> dict[str, set[str]]:
        """The words in each top-level function, class and assignment."""
        starts = list(_DEFINITION.finditer(self.text))
        ends = [*(match.start() for match in starts[1:]), len(self.text)]
        found: dict[str, set[str]] = defaultdict(set)
        for match, end in zip(starts, ends, strict=False):
            if name := match[1] or match[2]:
                found[name].update(_WORD.findall(self.text, match.start(), end))
        return dict(found)

    def spread(self, seeds: dict[str, set[str]]) -> dict[str, set[str]]:
        """The kernels that each definition leads to, given those that some names lead to."""
        reach = {name: set(kernels) for name, kernels in seeds.items()}
        pending = list(reach)
        while pending:
            used = pending.pop()
            for name, words in self.definitions.items():
                if used in words and not reach[used] <= reach.get(name, set()):
                    reach.setdefault(name, set()).update(reach[used])
                    pending.append(name)
        own = {*self.definitions, *self._aliases}
        return {name: kernels for name, kernels in reach.items() if name in own}

    def borrowed(self, exporters: dict["_Module", dict[str, set[str]]]) -> dict[str, set[str]]:
        """The names here that stand for the exporters' definitions."""
        seeds: dict[str, set[str]] = defaultdict(set)
        for exporter, names in exporters.items():
            for name in names.keys() & self.words:
                for local in self._local_names(name, exporter):
                    seeds[local] |= names[name]
        return seeds

    def _local_names(self, name: str, exporter: "_Module") -> Iterator[str]:
        """Equal names abound, so an import must name the exporter or a package around it."""
        parts = Path(exporter.path).with_suffix("").parts
        for module, imported in self._imports:
            from_there = module.rpartition(".")[2] in ("", *parts)
            for match in re.finditer(rf"\b{name}\b(?: +as +(\w+))?|\*", imported):
                if from_there:
                    yield match[1] or name
        if f".{name}" in self.text and self.words & set(parts[-4:]):
            yield name

    @cached_property
    def _aliases(self) -> list[str]:
        """A package may export a function under another name."""
        return [name for _, names in self._imports for name in re.findall(r" as +(\w+)", names)]

    @cached_property
    def _imports(self) -> list[tuple[str, str]]:
        return _IMPORT.findall(self.text)
