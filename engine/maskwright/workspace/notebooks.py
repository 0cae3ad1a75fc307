"""A notebook as one script: its code cells in order, with IPython's own syntax left out."""

import ast
import itertools
import json
import re
from collections.abc import Sequence

SUFFIX = ".ipynb"
_MAGIC = re.compile(r"^([ \t]*)(?:([\w, ]+=) *)?[%!?].*|^([ \t]*)[\w.]+\?\??$", re.MULTILINE)
_RUNS_ITS_CELL = ("%%time", "%%capture", "%%prun")


def cells_in(data: bytes) -> list[str | None]:
    """The text of each code cell, and None for the others. Raises SyntaxError."""
    try:
        cells = json.loads(data)["cells"]
        return ["".join(each["source"]) if each["cell_type"] == "code" else None for each in cells]
    except (ValueError, KeyError, TypeError) as error:
        raise SyntaxError(f"this is not a notebook in format 4 ({error})") from error


def script_of(cells: Sequence[str | None]) -> tuple[str, tuple[int, ...]]:
    """The script, and the line on which each cell starts. Every line keeps its place."""
    parts = ["" if cell is None else _python(re.sub(r"\r\n?", "\n", cell)) + "\n" for cell in cells]
    starts = itertools.accumulate((part.count("\n") for part in parts[:-1]), initial=1)
    return "".join(parts), tuple(starts)


def _python(cell: str) -> str:
    if cell.lstrip().startswith("%%") and not cell.lstrip().startswith(_RUNS_ITS_CELL):
        return "\n" * cell.count("\n")
    try:
        ast.parse(cell)  # a line of Python may start with `%` too
    except (SyntaxError, ValueError):
        return _MAGIC.sub(lambda m: f"{m[1] or m[3] or ''}{m[2] or ''}None", cell)
    return cell
