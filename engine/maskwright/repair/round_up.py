"""Rounds a grid up."""

import ast
from collections.abc import Iterator

from maskwright.model.reasons import Why
from maskwright.model.report import Edit, Fix
from maskwright.repair.launch_site import HostCall


def rounded_up(call: HostCall, axis: int) -> Iterator[Fix]:
    """`cdiv` in place of the grid's one `//` that rounds down, if it has just one."""
    floors = [each for each in call.floor_divisions(axis) if not _is_rounded_up(each)]
    if not call.host or len(floors) != 1:
        return
    [floor], source = floors, call.host.source
    names = {target: name for name, target in call.host.imports.items()}
    function = names.get("triton.cdiv") or ("triton" in names and f"{names['triton']}.cdiv")
    if function:
        left, right = (source.excerpt(source.span(side)) for side in (floor.left, floor.right))
        text, span = f"{function}({left}, {right})", source.span(floor)
        # Elsewhere the quotient may be a size that the kernel is given too.
        grid = call.grid_span(axis)
        is_own = grid and (grid.line, grid.column) <= (span.line, span.column) <= (
            grid.end_line,
            grid.end_column,
        )
        yield Fix(
            f"Round up: `{text}`", (Edit(span, text),), None if is_own else Why.SHARED_QUOTIENT()
        )


def _is_rounded_up(floor: ast.BinOp) -> bool:
    """As in `(n + b - 1) // b` and `-(-n // b)`."""
    divisor = ast.dump(floor.right)
    return isinstance(floor.left, ast.UnaryOp) or divisor in map(ast.dump, ast.walk(floor.left))
