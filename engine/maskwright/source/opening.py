"""Decides from a file's text alone whether there is anything to run."""

from maskwright.report.model import Finding, Report, Span
from maskwright.source.outline import Outline
from maskwright.source.text import SourceText


def open_file(path: str) -> Outline | Report:
    """The outline of a file with kernels, or else the whole report on the file."""
    try:
        source = SourceText.read(path)
    except OSError as error:
        return _failed(path, "unreadable", f"cannot read the file: {error.strerror}")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = f"the file is not valid {error.encoding}: save it as UTF-8 or add a coding line"
        return _failed(path, "syntax-error", problem, line)
    except SyntaxError as error:
        problem = f"{error.msg}: save the file as UTF-8 or give it a valid coding line"
        return _failed(path, "syntax-error", problem)
    nothing = Report(path, digests={path: source.digest})
    if "triton" not in source.text:
        return nothing
    try:
        outline = Outline(source)
    except SyntaxError as error:
        line, column = error.lineno or 1, max(error.offset or 1, 1)
        end = max(len(source.line(line)), column) + 1
        span = Span(path, line, column, line, end)
        finding = Finding(span, "syntax-error", "error", error.msg)
        return Report(path, findings=(finding,), digests=nothing.digests, incomplete=True)
    except (ValueError, RecursionError) as error:
        return _failed(path, "syntax-error", str(error))
    return outline if outline.functions else nothing


def _failed(path: str, code: str, message: str, line: int = 1) -> Report:
    finding = Finding(Span(path, line, 1, line, 2), code, "error", message)
    return Report(path, findings=(finding,), incomplete=True)
