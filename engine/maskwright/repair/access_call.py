"""Reads and edits the arguments of an access, in the layout that its author chose."""

import ast
from collections.abc import Mapping

from maskwright.model.report import Edit, Span
from maskwright.repair.site import FaultySite
from maskwright.workspace.text import SourceText

_PARAMETERS = {
    "load": ("pointer", "mask", "other", "boundary_check", "padding_option"),
    "store": ("pointer", "value", "mask", "boundary_check"),
    "atomic_cas": ("pointer", "cmp", "val"),
}
_ATOMIC = ("pointer", "val", "mask")


def parameters(site: FaultySite) -> tuple[str, ...]:
    """The leading parameters of the function that is called; none where it is not understood."""
    name = site.outline.qualified(site.call.func).rpartition(".")[2]
    unpacks = any(isinstance(each, ast.Starred) for each in site.call.args)
    if unpacks or any(keyword.arg is None for keyword in site.call.keywords):
        return ()
    return _PARAMETERS.get(name, _ATOMIC if name.startswith("atomic_") else ())


def argument(site: FaultySite, name: str) -> ast.expr | None:
    call = site.call
    receiver = _receiver(site)
    positional = [receiver, *call.args] if receiver else call.args
    given = dict(zip(parameters(site), positional, strict=False))
    return given.get(name) or next((k.value for k in call.keywords if k.arg == name), None)


def is_absent(value: ast.expr | None) -> bool:
    return value is None or (isinstance(value, ast.Constant) and value.value is None)


def with_arguments(site: FaultySite, values: Mapping[str, str]) -> list[Edit]:
    """Replace the arguments that the call has, and add the others as keywords."""
    edits, added = [], []
    for name, text in values.items():
        if old := argument(site, name):
            edits.append(Edit(site.source.span(old), text))
        else:
            added.append(f"{name}={text}")
    return [*edits, _addition(site, added)] if added else edits


def insertion(source: SourceText, node: ast.expr, text: str, after: bool = True) -> Edit:
    span = source.span(node)
    line, column = (span.end_line, span.end_column) if after else (span.line, span.column)
    return Edit(Span(source.path, line, column, line, column), text)


def _receiver(site: FaultySite) -> ast.expr | None:
    """The pointer of a method call, as in `(x + i).store(v)`."""
    function = site.call.func
    if not isinstance(function, ast.Attribute):
        return None
    root = function.value
    while isinstance(root, ast.Attribute):
        root = root.value
    own = {node.arg for node in ast.walk(site.function.args) if isinstance(node, ast.arg)}
    is_module = isinstance(root, ast.Name) and root.id in site.outline.imports.keys() - own
    return None if is_module else function.value


def _addition(site: FaultySite, added: list[str]) -> Edit:
    source, call = site.source, site.call
    given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    last = max(map(source.span, given))
    line, column = _end_of_arguments(source, last, source.span(call))
    text = source.line(line)
    has_comma = text[column - 2] == ","
    indent = source.line(last.line)[: last.column - 1]
    if has_comma and not indent.strip() and line < source.span(call).end_line:
        # One argument to a line: a comment stays with the argument that it follows.
        column, new = len(text) + 1, "".join(f"\n{indent}{each}," for each in added)
    else:
        new = f" {', '.join(added)}," if has_comma else f", {', '.join(added)}"
    return Edit(Span(source.path, line, column, line, column), new)


def _end_of_arguments(source: SourceText, last: Span, call: Span) -> tuple[int, int]:
    """Just past the last argument, the parentheses around it and its comma."""
    end = last.end_line, last.end_column
    for line in range(last.end_line, call.end_line + 1):
        start = last.end_column - 1 if line == last.end_line else 0
        stop = call.end_column - 2 if line == call.end_line else None
        code = source.line(line)[start:stop].partition("#")[0].rstrip(" \t\f\\")
        if code:
            end = line, start + len(code) + 1
    return end
