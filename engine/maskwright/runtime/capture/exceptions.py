"""Classifies an exception from the user's code."""

import sys
import traceback

from maskwright.model.launch import CompileFailure, Place
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import Failure, FailureKind
from maskwright.runtime.capture.guards import Blocked
from maskwright.runtime.errors import ForeignInternals, UnknownValue, Unusable
from maskwright.workspace.origins import is_project_file, real_path

_LONGEST = 600
_NO_MEMORY = ("can't allocate memory", "Cannot allocate memory", "size calculation overflowed")


def describe_error(error: BaseException, path: str) -> Failure:
    """The failure that an exception stands for, at its innermost line in the checked file."""
    if isinstance(error, SyntaxError) and real_path(error.filename or "") == path:
        before = (error.text or "")[: max((error.offset or 1) - 1, 0)]
        place = Place(path, error.lineno or 1, len(before.encode(errors="replace")))
        return Failure(FailureKind.SYNTAX, Why.QUOTED(error.msg), place)
    frames = traceback.extract_tb(error.__traceback__)
    here = [
        Place(path, f.lineno or 1, f.colno or 0) for f in frames if real_path(f.filename) == path
    ]
    kind, reason = _classified(error)
    project = [frame for frame in frames if is_project_file(frame.filename)]
    if project and real_path(project[-1].filename) != path and kind is not FailureKind.ENVIRONMENT:
        reason = Why.RAISED_AT(reason, project[-1].filename, project[-1].lineno or 0)
    return Failure(kind, reason, here[-1] if here else Place(path, 1))


def _classified(error: BaseException) -> tuple[FailureKind, Reason]:
    text, name = _text(error), type(error).__name__
    detail = f": {text}" if text else "."
    if isinstance(error, Unusable):
        return FailureKind.ENVIRONMENT, Why.QUOTED(text)
    if isinstance(error, ForeignInternals) or _misses_inductor_name(error):
        return FailureKind.ENVIRONMENT, Why.FOREIGN_TORCH(
            f"{sys.modules['torch'].__version__}", text
        )
    if isinstance(error, Blocked):
        return FailureKind.BLOCKED_FATALLY, Why.SCRIPT_BLOCKED(text)
    if isinstance(error, UnknownValue):
        return FailureKind.UNKNOWN_VALUE, Why.SCRIPT_STOPPED(text)
    if isinstance(error, CompileFailure):
        return FailureKind.COMPILE, Why.QUOTED(error.message)
    if isinstance(error, SyntaxError):
        return FailureKind.IMPORT, Why.IMPORT_SYNTAX(
            str(error.filename), error.lineno or 1, error.msg
        )
    if isinstance(error, ModuleNotFoundError):
        return FailureKind.IMPORT, Why.IMPORT_MISSING(text, sys.executable)
    if isinstance(error, ImportError):
        return FailureKind.IMPORT, Why.IMPORT_FAILED(text)
    if isinstance(error, AssertionError) and _is_from_descriptor(error):
        return FailureKind.DESCRIPTOR, Why.DESCRIPTOR_REFUSED(text)
    if name.endswith("MemoryError") or any(words in text for words in _NO_MEMORY):
        return FailureKind.SCRIPT, Why.SCRIPT_MEMORY(detail)
    if "Cannot access accelerator device" in text:
        return FailureKind.SCRIPT, Why.BARE_DEVICE()
    if isinstance(error, SystemExit):
        how = f"status {error.code or 0}" if isinstance(error.code or 0, int) else f'"{text}"'
        return FailureKind.SCRIPT, Why.SCRIPT_EXITED(how)
    if isinstance(error, EOFError) and "reading a line" in text:
        return FailureKind.SCRIPT, Why.SCRIPT_INPUT()
    return FailureKind.SCRIPT, Why.SCRIPT_RAISED(name, detail)


def _is_from_descriptor(error: BaseException) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    module, owner = frame.f_globals.get("__name__", ""), frame.f_code.co_qualname
    return module.startswith("triton.") and owner.startswith("TensorDescriptor.")


def _misses_inductor_name(error: BaseException) -> bool:
    """Whether a generated module, as it loads, asks torch for a name that it lacks."""
    owner = getattr(getattr(error, "obj", None), "__name__", None)
    if isinstance(error, ImportError):
        owner = error.name
    elif not isinstance(error, AttributeError):
        return False
    generated = "torch._inductor.async_compile" in sys.modules or "_inductor" in str(owner)
    return generated and str(owner).startswith("torch._")


def _text(error: BaseException) -> str:
    try:
        text = str(error).strip()
    except Exception:
        return ""
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "…"
