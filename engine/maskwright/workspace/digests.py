"""Digests of host code, which edits to kernels' bodies, comments and blank lines leave alone."""

import ast
import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress

from maskwright.model.cache import digest
from maskwright.workspace.outline import Outline


def host_digest(outline: Outline, function: str = "") -> str:
    """A digest of one function, by dotted name, or of the file; empty if it is gone."""
    numbers = set(range(1, len(outline.source.lines) + 1))
    if function:
        node = definition(outline.tree, function)
        if node is None:
            return ""
        numbers = set(range(node.lineno, (node.end_lineno or 0) + 1))
    for kernel in outline.functions:
        numbers -= set(range(kernel.node.body[0].lineno, (kernel.node.end_lineno or 0) + 1))
    lines = (outline.source.line(number).rstrip() for number in sorted(numbers))
    code = "\n".join(line for line in lines if line and not line.lstrip().startswith("#"))
    return hashlib.sha256(code.encode("utf-8", "surrogatepass")).hexdigest()[:24]


def state_of(paths: Iterable[str]) -> str:
    """A digest that changes when any of these files is written, on this machine."""
    times = []
    for path in sorted(paths):
        with suppress(OSError):
            times.append((path, os.stat(path).st_mtime_ns))
    return digest(times)


def definition(scope: ast.AST, dotted: str) -> ast.FunctionDef | ast.ClassDef | None:
    """The last function or class of that name, looking into `if`, `try` and the like."""
    name, _, rest = dotted.partition(".")
    found = None
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            if node.name == name:
                found = definition(node, rest) if rest else node
        elif isinstance(node, ast.stmt | ast.ExceptHandler):
            found = definition(node, dotted) or found
    return found
