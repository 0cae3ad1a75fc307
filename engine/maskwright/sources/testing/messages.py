"""The lines that the process of the tests sends, besides those of its journal."""

STARTED = b">"
PROBLEM = b"!"
SKIPPED = "was skipped"


def started(what: str) -> bytes:
    return STARTED + _one_line(what)


def problem(what: str) -> bytes:
    return PROBLEM + _one_line(what)


def _one_line(text: str) -> bytes:
    return next(iter(text.splitlines()), "")[:240].encode(errors="replace") + b"\n"
