"""Words an exception from the user's code as one message at one place."""

import sys
import traceback
from dataclasses import dataclass

from maskwright.adapter.environment import Unusable
from maskwright.adapter.errors import ForeignInternals, UnknownValue
from maskwright.capture.guards import Blocked
from maskwright.capture.origins import is_project_file, real_path
from maskwright.launch import CompileFailure, Place

_LONGEST = 600
_NO_MEMORY = ("can't allocate memory", "Cannot allocate memory", "size calculation overflowed")


@dataclass(frozen=True)
class Trouble:
    code: str
    message: str
    place: Place  # always in the checked file
    column: int = 0  # UTF-8 bytes from the start of the line, as `ast` counts


def describe_error(error: BaseException, path: str) -> Trouble:
    if isinstance(error, SyntaxError) and real_path(error.filename or "") == path:
        before = (error.text or "")[: max((error.offset or 1) - 1, 0)]
        place = Place(path, error.lineno or 1)
        return Trouble("syntax-error", error.msg, place, len(before.encode(errors="replace")))
    frames = traceback.extract_tb(error.__traceback__)
    here = [frame for frame in frames if real_path(frame.filename) == path]
    code, message = _classified(error)
    project = [frame for frame in frames if is_project_file(frame.filename)]
    if project and real_path(project[-1].filename) != path and code != "environment":
        message += f"\nRaised at {project[-1].filename}:{project[-1].lineno}."
    if not here:
        return Trouble(code, message, Place(path, 1))
    return Trouble(code, message, Place(path, here[-1].lineno or 1), here[-1].colno or 0)


def _classified(error: BaseException) -> tuple[str, str]:
    text, kind = _text(error), type(error).__name__
    if isinstance(error, Unusable | ForeignInternals):
        return "environment", text
    if isinstance(error, Blocked):
        return "blocked", f"The script stopped here, because a check does not allow {text}."
    if isinstance(error, UnknownValue):
        return "unknown-value", f"The script stopped: {text}."
    if isinstance(error, CompileFailure):
        return "compile-error", error.message
    if isinstance(error, SyntaxError):
        return "import-error", f"{error.filename}:{error.lineno} has a syntax error: {error.msg}"
    if isinstance(error, ModuleNotFoundError):
        return "import-error", f"{text} (looked for by {sys.executable})"
    if isinstance(error, ImportError):
        return "import-error", f"The import failed: {text}"
    if kind.endswith("MemoryError") or any(words in text for words in _NO_MEMORY):
        return "driver-error", f"The script ran out of memory{': ' + text if text else '.'}"
    if isinstance(error, SystemExit):
        how = f"status {error.code or 0}" if isinstance(error.code or 0, int) else f'"{text}"'
        return "driver-error", f"The script exited with {how}."
    if isinstance(error, EOFError) and "reading a line" in text:
        return "driver-error", "The script waits for input, and a check has none to give."
    return "driver-error", f"The script raised {kind}{': ' + text if text else '.'}"


def _text(error: BaseException) -> str:
    try:
        text = str(error).strip()
    except Exception:
        return ""
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "…"
