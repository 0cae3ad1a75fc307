"""The order in which the kinds of fix and of cause are tried at a site."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from maskwright.analysis.tables import TooBig
from maskwright.fixes import causes
from maskwright.fixes.add_mask import MaskSearch
from maskwright.fixes.boundary_check import boundary_check, uses_block_pointer
from maskwright.fixes.site import Site
from maskwright.fixes.strict_bound import strict_bound
from maskwright.fixes.widen import widen
from maskwright.report.model import Fix

# Gives a proven fix, or a line that names the cause, or nothing.
Idea = Callable[[], Fix | str | None]


class Remedy(NamedTuple):
    fixes: tuple[Fix, ...] = ()
    cause: str = ""


def remedy_for(site: Site) -> Remedy:
    """Raises OutOfTime."""
    for idea in _ideas(site):
        try:
            found = idea()
        except (TooBig, RecursionError):
            continue  # what cannot be proven is not offered
        if isinstance(found, Fix):
            return Remedy((found,))
        if cause := found or site.remark:
            return Remedy(cause=cause)
    return Remedy()


def _ideas(site: Site) -> list[Idea]:
    """The author's own bounds go first, then faults of the launch, and only then new bounds."""
    if any(visit.access.fault and visit.access.fault.wrap for visit in site.faults):
        return [partial(widen, site)]
    shape, stride, grid, size = (
        partial(suspect, site)
        for suspect in (
            causes.wrong_shape,
            causes.wrong_stride,
            causes.wrong_grid,
            causes.wrong_size,
        )
    )
    if site.example.access.form == "descriptor":
        return [shape, stride]
    dense = partial(causes.assumed_contiguous, site, wholly=True)
    if uses_block_pointer(site):
        return [dense, partial(boundary_check, site), shape, stride, grid]
    masks = MaskSearch(site)
    partly_dense = partial(causes.assumed_contiguous, site, wholly=False)
    return [
        dense,
        partial(strict_bound, site),
        masks.reuse,
        stride,
        grid,
        masks.build,
        size,
        partly_dense,
    ]
