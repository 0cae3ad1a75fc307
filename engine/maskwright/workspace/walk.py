"""Finds the Python files under a folder."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from maskwright.workspace.origins import INSTALL_FOLDERS

_NOT_SOURCE = {"__pycache__", "node_modules", *INSTALL_FOLDERS}
_NOT_SOURCE_AT_ROOT = {"build", "dist"}
_SCRIPTS = re.compile(r"(test|bench|benchmark|example|script|tutorial)s?|testing")
_Ignores = list[tuple[Path, GitIgnoreSpec]]  # each with its folder, outermost first


def python_files(top: str, unreadable: Callable[[OSError], None] | None = None) -> Iterator[str]:
    """The files, in a fixed order, but for hidden ones, environments and what git ignores."""
    inherited = {top: _ignores_above(Path(top))}
    for folder, subfolders, names in os.walk(top, onerror=unreadable):
        ignores = inherited.pop(folder) + _ignores_in(Path(folder))
        is_root = "pyproject.toml" in names or "setup.py" in names
        skipped = _NOT_SOURCE | _NOT_SOURCE_AT_ROOT if is_root else _NOT_SOURCE
        subfolders[:] = sorted(
            name
            for name in set(subfolders) - skipped
            if _is_wanted(Path(folder, name), "/", ignores)
            if not any(os.path.exists(Path(folder, name, m)) for m in ("pyvenv.cfg", "conda-meta"))
        )
        inherited |= {os.path.join(folder, name): ignores for name in subfolders}
        paths = (Path(folder, name) for name in sorted(names) if name.endswith(".py"))
        yield from (str(p) for p in paths if _is_wanted(p, "", ignores) and os.path.isfile(p))


def is_test_file(path: str) -> bool:
    name = os.path.basename(path)
    return name.startswith("test_") or name.endswith("_test.py")


def is_library_code(path: str, top: str) -> bool:
    """Whether a file is no test or script, by its name and its folders below `top`."""
    *folders, name = Path(path).relative_to(top).with_suffix("").parts
    return not is_test_file(path) and not any(
        map(_SCRIPTS.fullmatch, (*folders, name.split("_")[0]))
    )


def _is_wanted(path: Path, ending: str, ignores: _Ignores) -> bool:
    answers = (spec.check_file(f"{path.relative_to(at)}{ending}").include for at, spec in ignores)
    return path.name[0] != "." and [a for a in answers if a is not None][-1:] != [True]


def _ignores_in(folder: Path) -> _Ignores:
    try:
        lines = (folder / ".gitignore").read_text("utf-8-sig", "replace").splitlines()
        return [(folder, GitIgnoreSpec.from_lines(lines))]
    except (OSError, ValueError):
        return []


def _ignores_above(top: Path) -> _Ignores:
    """The ignore files above a folder, but for those that hide it: it was asked for."""
    root = next((f for f in (top, *top.parents) if os.path.exists(f / ".git")), top)
    found = [each for f in top.parents[::-1] if f.is_relative_to(root) for each in _ignores_in(f)]
    return [(at, spec) for at, spec in found if not spec.match_file(f"{top.relative_to(at)}/")]
