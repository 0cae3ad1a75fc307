"""The order in which the kinds of fix and of cause are tried at a site."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from maskwright.analysis.tables import TooBig
from maskwright.fixes import causes
from maskwright.fixes.add_mask import add_mask
from maskwright.fixes.boundary_check import boundary_check, uses_block_pointer
from maskwright.fixes.site import Site
from maskwright.fixes.strict_bound import strict_bound
from maskwright.fixes.widen import widen
from maskwright.report.model import Fix

T = TypeVar("T")


class Remedy(NamedTuple):
    fixes: tuple[Fix, ...] = ()
    cause: str = ""


def remedy_for(site: Site) -> Remedy:
    """Raises OutOfTime."""
    fix, cause = None, None
    if any(visit.access.fault and visit.access.fault.wrap for visit in site.faults):
        fix = _first(site, widen)
    elif site.example.access.form == "descriptor":
        cause = _first(site, causes.wrong_shape, causes.wrong_stride)
    elif cause := _first(site, partial(causes.assumed_contiguous, wholly=True)):
        pass
    elif cause := _first(site, causes.wrong_grid):
        # Where the author has a bound for these indices, spare programs are part of the design.
        fix = _first(site, strict_bound, partial(add_mask, only_authors=True))
    elif uses_block_pointer(site):
        fix = _first(site, boundary_check)
        cause = None if fix else _first(site, causes.wrong_shape, causes.wrong_stride)
    elif not (fix := _first(site, strict_bound, add_mask)) and not site.remark:
        dense = partial(causes.assumed_contiguous, wholly=False)
        cause = _first(site, causes.wrong_size, causes.wrong_stride, dense)
    return Remedy((fix,)) if fix else Remedy((), cause or site.remark)


def _first(site: Site, *attempts: Callable[[Site], T]) -> T | None:
    for attempt in attempts:
        try:
            if found := attempt(site):
                return found
        except (TooBig, RecursionError):
            continue  # what cannot be proven is not offered
    return None
