"""`# maskwright: ignore[code]` comments."""

import io
import re
import tokenize
from functools import lru_cache

from maskwright.model.report import Finding
from maskwright.workspace.text import SourceText

_COMMENT = re.compile(r"#\s*maskwright:\s*ignore\s*\[([^\]]*)\]")


def is_suppressed(finding: Finding, source: SourceText) -> bool:
    """Whether a comment on one of the finding's lines names its code."""
    if "maskwright:" not in source.text:
        return False
    ignored = _ignored_codes(source.text)
    lines = range(finding.span.line, finding.span.end_line + 1)
    return any(finding.code in ignored.get(line, ()) for line in lines)


@lru_cache(maxsize=16)
def _ignored_codes(text: str) -> dict[int, set[str]]:
    ignored: dict[int, set[str]] = {}
    try:
        for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
            # A string of many lines may hold a kernel, with comments of its own.
            embedded = token.type == tokenize.STRING and "\n" in token.string
            if token.type == tokenize.COMMENT or embedded:
                for comment in _COMMENT.finditer(token.string):
                    line = token.start[0] + token.string.count("\n", 0, comment.start())
                    ignored.setdefault(line, set()).update(re.findall(r"[\w-]+", comment[1]))
    except (tokenize.TokenError, SyntaxError):
        pass  # the comments before a syntax error still count
    return ignored
