"""The cells of a kernel's table of resources."""

from maskwright.display.phrases import byte_size
from maskwright.model.resources import ResourceRow

HEADINGS = (
    "target",
    "outcome",
    "shared",
    "registers",
    "spills",
    "occupancy",
    "tensor cores",
    "vectors",
    "config",
)


def cells_of(row: ResourceRow) -> tuple[str, ...]:
    binary = row.binary
    cause = row.excess.resource if row.excess else "compiler error" if binary.error else ""
    return (
        row.target,
        f"{row.outcome}: {cause}" if cause else row.outcome,
        _size(binary.shared_bytes),
        "-" if binary.registers is None else str(binary.registers),
        _size(binary.spilled_bytes),
        "-" if row.occupancy is None else f"{row.occupancy:.0%}",
        {None: "-", True: "yes", False: "no"}[binary.tensor_cores],
        _size(binary.vector_bytes),
        row.config,
    )


def _size(count: int | None) -> str:
    return "-" if count is None else byte_size(count)
