"""Fixed-width tables that are narrow enough for a hover."""

import textwrap
from collections.abc import Sequence

from maskwright.display import resource_table
from maskwright.model.resources import ResourceRow

WIDTH = 76
_MOST_CONFIGS = 24
_SHORT_HEADINGS = ("", "", "shared", "regs", "spills", "occup.", "tensor cores", "vectors")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, WIDTH, subsequent_indent=indent, break_long_words=False)


def resource_lines(rows: Sequence[ResourceRow]) -> list[str]:
    """Each config on a line of its own, with a row for each target below it."""
    configs = list(dict.fromkeys(row.config for row in rows))
    common = [
        s
        for s in configs[0].split(", ")
        if configs[1:] and all(s in c.split(", ") for c in configs)
    ]
    cells = ((row.target, row.outcome, *resource_table.cells_of(row)[2:-1]) for row in rows)
    heading, *figures = aligned([_SHORT_HEADINGS, *cells])
    lines = [*wrapped(f"each with {', '.join(common)}" if common else ""), f"  {heading}"]
    for config in configs[:_MOST_CONFIGS]:
        lines += wrapped(", ".join(s for s in config.split(", ") if s not in common))
        lines += (
            f"  {text}" for row, text in zip(rows, figures, strict=True) if row.config == config
        )
    left = len(configs) - _MOST_CONFIGS
    return [*lines, *[f"and {left} more; see maskwright check --resources"] * (left > 0)]
