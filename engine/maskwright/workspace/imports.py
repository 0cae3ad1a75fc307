"""The import index: which names each of a project's files defines, imports and uses.

A package's `__init__.py` imports everything, so a graph of modules says little. This follows
single definitions, and reads them with regular expressions to be quick on large projects.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path

from maskwright.workspace.supervision import unrecorded
from maskwright.workspace.text import SourceText
from maskwright.workspace.walk import python_files

MOST_FILES = 20_000
_DEFINITION = re.compile(
    r"^(?:@[^\n]*\n(?:[ \t)\]][^\n]*\n|\n)*)*(?:(?:async +)?(?:def|class) +(\w+)|(\w+) *=|(?=\w))",
    re.MULTILINE,
)
_IMPORT = re.compile(r"^[ \t]*from +([\w.]+) +import +(\([^)]*\)|[^\n]*)", re.MULTILINE)
_WORD = re.compile(r"[A-Za-z_]\w*")
_SPACED = [chr(n) if re.match(r"\w", chr(n)) else " " for n in range(128)]


class Module:
    def __init__(self, path: str, source: SourceText | None) -> None:
        self.path = path
        self.text = source.text.replace("\r\n", "\n") if source else ""

    @property
    def imports_relatively(self) -> bool:
        return any(module.startswith(".") for module, _ in self._imports)

    def imports_package(self, name: str) -> bool:
        return bool(re.search(rf"^\s*(from|import)\s+{name}\b", self.text, re.MULTILINE))

    def calls(self, name: str) -> bool:
        """Whether it may call another file's function of this name, and does not launch it."""
        if name not in self.words or re.search(rf"\b{name}\[", self.text):
            return False
        return f".{name}(" in self.text or any(name in _WORD.findall(n) for _, n in self._imports)

    @cached_property
    def words(self) -> set[str]:
        return set(self.text.translate(_SPACED).split())  # several times quicker than `_WORD`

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
        # What a package hands on is found by its folder's name, unlike what a module does.
        listed = () if self.path.endswith("__init__.py") else self.definitions.get("__all__", ())
        own = {*self.definitions, *self._aliases, *listed}
        return {name: kernels for name, kernels in reach.items() if name in own}

    def borrowed(self, exporters: dict["Module", dict[str, set[str]]]) -> dict[str, set[str]]:
        """The names here that stand for the exporters' definitions."""
        seeds: dict[str, set[str]] = defaultdict(set)
        for exporter, names in exporters.items():
            for name in names.keys() & self.words:
                for local in self._local_names(name, exporter):
                    seeds[local] |= names[name]
        return seeds

    def _local_names(self, name: str, exporter: "Module") -> Iterator[str]:
        """The names here for an exporter's name, from imports of it or of a package around it."""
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
        """The names that `import ... as` makes, under which a package may export a function."""
        return [name for _, names in self._imports for name in re.findall(r" as +(\w+)", names)]

    @cached_property
    def _imports(self) -> list[tuple[str, str]]:
        return _IMPORT.findall(self.text)


class ImportIndex:
    """The modules of a project. Each file is read when it is first asked for."""

    def __init__(self, read: Callable[[str], SourceText | None]) -> None:
        self.module = cache(lambda path: Module(path, read(path)))
        self.files_under = cache(self._walk)

    def _walk(self, top: str) -> list[str]:
        own = (path for path in python_files(top) if "/third_party/" not in path[len(top) :])
        with unrecorded():  # once for all, since it is a request to the supervisor
            return [self.module(path).path for path in itertools.islice(own, MOST_FILES)]
