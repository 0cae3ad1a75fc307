"""Finds the project that a file belongs to, and reads its settings."""

import os
import re
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from maskwright.model.job import Settings
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import Failure, FailureKind, Span
from maskwright.workspace.settings import parse_settings
from maskwright.workspace.text import SourceText

_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
_TOML_POSITION = re.compile(r" \(at line (\d+), column \d+\)")


@dataclass(frozen=True)
class Project:
    root: str
    settings: Settings = field(default_factory=Settings)
    settings_file: str = ""
    mistakes: tuple[Failure, ...] = ()

    def excludes(self, path: str) -> bool:
        """Whether a file is excluded. A pattern with a slash starts at the settings' folder."""
        if not self.settings.exclude:
            return False
        parts = Path(os.path.relpath(path, os.path.dirname(self.settings_file))).parts
        leading = ["/".join(parts[: count + 1]) for count in range(len(parts))]
        for written in self.settings.exclude:
            pattern = written.replace("\\", "/").rstrip("/")
            names = leading if "/" in pattern else parts
            pattern = pattern.removeprefix("./").lstrip("/")
            forms = (pattern, pattern.replace("**/", ""))  # `**` also stands for no folder
            if any(fnmatchcase(name, form) for name in names for form in forms):
                return True
        return False


def read_project(folder: str, codes: Callable[[], Collection[str]]) -> Project:
    """The settings are those of the nearest `[tool.maskwright]` in the same repository."""
    start = Path(folder)
    root = str(project_root(start))
    for above in (start, *start.parents):
        if project := _configured(root, above / "pyproject.toml", codes):
            return project
        if os.path.exists(above / ".git"):
            break
    return Project(root)


def project_root(start: Path) -> Path:
    for folder in (start, *start.parents):
        # A home folder kept in git is no project.
        if folder != start and folder in (Path(os.path.expanduser("~")), Path(folder.anchor)):
            break
        if any(os.path.exists(folder / marker) for marker in _MARKERS):
            return folder
    while os.path.exists(start / "__init__.py") and start != start.parent:
        start = start.parent
    return start


def _configured(root: str, file: Path, codes: Callable[[], Collection[str]]) -> Project | None:
    try:
        data = file.read_bytes()
    except OSError:
        return None
    if b"maskwright" not in data.replace(b"\0", b"").lower():
        return None
    utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    source = SourceText(str(file), data.decode("utf-16" if utf16 else "utf-8-sig", "replace"))

    def mistaken(line: int, reason: Reason) -> Project:
        mistake = Failure(FailureKind.SETTING, reason, source.line_span(line))
        return Project(root, Settings(), source.path, (mistake,))

    try:
        document = tomllib.loads(source.text)
    except tomllib.TOMLDecodeError as error:
        position = _TOML_POSITION.search(str(error))
        line = int(position[1]) if position else len(source.lines)
        return mistaken(line, Why.BAD_TOML(_TOML_POSITION.sub("", str(error))))
    tools = document.get("tool")
    table = tools.get("maskwright") if isinstance(tools, dict) else None
    if isinstance(table, dict):
        settings, mistakes = parse_settings(table, codes)
        failures = (
            Failure(FailureKind.SETTING, why, _key_span(source, key)) for key, why in mistakes
        )
        return Project(root, settings, source.path, tuple(failures))
    for number, text in enumerate(source.lines, 1):
        if re.match(r"\s*\[+\s*(tools?\.)?maskwright\s*\]", text, re.IGNORECASE):
            return mistaken(number, Why.WRONG_TABLE())
    return None


def _key_span(source: SourceText, key: str) -> Span:
    numbered = list(enumerate(source.lines, 1))
    header = next((number for number, line in numbered if "tool.maskwright" in line), 1)
    assignment = re.compile(rf"(^|[\s.{{,])[\"']?{re.escape(key)}[\"']?\s*[=.\]]")
    lines = (number for number, line in numbered[header - 1 :] if assignment.search(line))
    return source.line_span(next(lines, header))
