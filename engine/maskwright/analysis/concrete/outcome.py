"""What is known of one access so far, summed over the parts of a launch."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from maskwright.analysis.concrete.values import TOO_BIG
from maskwright.ir.nodes import Access
from maskwright.model.facts import AccessFacts, Fault, Touched, Verdict
from maskwright.model.reasons import Reason


@dataclass(slots=True)
class Outcome:
    lanes: int = 0
    active_lanes: int = 0
    touched: dict[int, tuple[int, int]] = field(default_factory=dict)
    edge: tuple[str, ...] = ()
    fault: Fault | None = None
    undecided: Reason | None = None  # why some lanes are neither proven in nor out
    estimated: Reason | None = None  # why the counts are not exact

    @property
    def is_settled(self) -> bool:
        return not self.undecided and not self.estimated

    @property
    def needs_smaller_box(self) -> bool:
        return self.undecided is TOO_BIG or self.estimated is TOO_BIG

    def touch(self, view: int, low: int, high: int) -> None:
        earlier = self.touched.get(view, (low, high))
        self.touched[view] = (min(low, earlier[0]), max(high, earlier[1]))

    def add_fault(self, fault: Fault) -> None:
        if self.fault:
            shown = min(self.fault, fault, key=_witness_order)
            fault = replace(shown, lanes=self.fault.lanes + fault.lanes)
        self.fault = fault

    def absorb(self, other: Outcome) -> None:
        self.lanes += other.lanes
        self.active_lanes += other.active_lanes
        for view, (low, high) in other.touched.items():
            self.touch(view, low, high)
        if other.fault:
            self.add_fault(other.fault)
        self.edge = self.edge or other.edge
        self.undecided = self.undecided or other.undecided
        self.estimated = self.estimated or other.estimated

    def facts(self, access: Access) -> AccessFacts:
        verdict: Verdict = "safe" if self.lanes or self.estimated else "unreached"
        if self.fault or self.undecided:
            verdict = "out-of-bounds" if self.fault else "unknown"
        doubt = self.undecided if verdict == "unknown" else self.estimated
        return AccessFacts(
            label=access.node.label,
            callers=access.node.callers,
            kind=access.kind,
            form=access.form,
            masked=access.mask is not None,
            tile=access.pointer.type.shape,
            width=access.pointer.type.itemsize,
            verdict=verdict,
            reason=doubt,
            lanes=self.lanes,
            active_lanes=self.active_lanes,
            exact=not self.estimated,
            touched=tuple(Touched(view, *reach) for view, reach in sorted(self.touched.items())),
            edge=self.edge,
            fault=self.fault and replace(self.fault, lanes_exact=self.is_settled),
        )


def _witness_order(fault: Fault) -> tuple[object, ...]:
    """Sort key for faults: those that leave the storage first, then the earliest."""
    return (not fault.leaves_storage, fault.program[::-1], [n for _, n in fault.iterations])
