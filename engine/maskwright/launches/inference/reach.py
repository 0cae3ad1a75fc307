"""Reads an attempt's launches in terms of the guessed arguments."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from maskwright.ir.locations import place_of
from maskwright.launches.inference.sizes import tensors_of
from maskwright.model.facts import AccessFacts, Fault
from maskwright.model.launch import KernelId, Scalar, View
from maskwright.model.results import AnalysedLaunch, CallAttempt

Site = tuple[KernelId, object]


@dataclass(frozen=True)
class Overrun:
    site: Site
    checked: AnalysedLaunch
    access: AccessFacts
    fault: Fault

    @property
    def view(self) -> View:
        return self.checked.launch.views[self.fault.view]

    @property
    def is_tail(self) -> bool:
        """Whether it looks like a partly filled tile."""
        tile = math.prod(self.access.tile)
        return tile > 1 and not self.fault.whole_tile

    @property
    def lacks_mask(self) -> bool:
        """Whether, moreover, an axis that moves the address has no part in the mask."""
        return self.is_tail and (bool(self.fault.unmasked_axes) or not self.access.masked)


def site_of(checked: AnalysedLaunch, access: AccessFacts) -> Site:
    """An access's place in the text, which compares across attempts."""
    return checked.launch.kernel, place_of(checked.launch, access.label)


def accesses(attempt: CallAttempt) -> Iterator[tuple[Site, AnalysedLaunch, AccessFacts]]:
    return ((site_of(c, access), c, access) for c in attempt.checked for access in c.facts.accesses)


def overruns(attempt: CallAttempt) -> list[Overrun]:
    if not any(checked.faulty for checked in attempt.checked):
        return []
    return [Overrun(*each, each[2].fault) for each in accesses(attempt) if each[2].fault]


def safe_sites(attempt: CallAttempt) -> set[Site]:
    """The sites that are reached and safe."""
    found = list(accesses(attempt))
    safe = {site for site, _, access in found if access.verdict == "safe" and access.active_lanes}
    return safe - {site for site, _, access in found if access.verdict not in ("safe", "unreached")}


def extents(attempt: CallAttempt) -> dict[str, int]:
    """For each tensor argument, the elements up to the last that a kernel touches.

    A tensor that the wrapper made in the likeness of an argument speaks for it too.
    """
    tensors = tensors_of(attempt.call)
    live = ((name, attempt.arguments.get(name)) for name in tensors)
    by_address = {x.untyped_storage().data_ptr(): n for n, x in live if isinstance(x, torch.Tensor)}
    found: dict[str, int] = {}
    for checked in attempt.checked:
        views = checked.launch.views
        for access in checked.facts.accesses:
            for touched in access.touched:
                view = views[touched.view]
                if name := by_address.get(view.buffer.address):
                    end = (view.start + touched.high) // view.itemsize + 1
                    found[name] = max(found.get(name, 0), end)
    return found


def settings_of(attempt: CallAttempt) -> list[object]:
    """All that the wrapper worked out for its launches, apart from strides."""
    found: list[object] = []
    for checked in attempt.checked:
        launch = checked.launch
        scalars = {a.name: a.value for a in launch.arguments if isinstance(a, Scalar)}
        strides = {stride for view in launch.views for stride in view.strides}
        values = {**scalars, **launch.constants}.items()
        found.append(
            (launch.kernel, launch.grid, {n: v for n, v in values if not _is_stride(n, v, strides)})
        )
    return found


def _is_stride(name: str, value: object, strides: set[int]) -> bool:
    return "stride" in name.lower() or (
        name.startswith(("s", "ld")) and len(name) < 6 and value in strides
    )
