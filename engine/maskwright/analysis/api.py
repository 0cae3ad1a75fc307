"""The ways into analysis."""

import re
from collections.abc import Iterable

import numpy as np
import z3

from maskwright.analysis.concrete import clock
from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.events import Evaluation
from maskwright.analysis.concrete.stepping import Stepper
from maskwright.analysis.decide import Decision
from maskwright.ir.flatten import kernel_of
from maskwright.model.facts import AccessFacts, AccessKind, LaunchFacts
from maskwright.model.launch import Buffer, Contents, Launch, Unavailable
from maskwright.model.reasons import Reason, Why

_ACCESS_LINE = re.compile(
    r"\btt\.(?:(load|store|atomic)|descriptor_(load|gather|store|scatter|reduce)).* loc\((#\w+)\)"
)
_KINDS: dict[str, AccessKind] = {
    **dict.fromkeys(("load", "gather"), "load"),
    **dict.fromkeys(("store", "scatter"), "store"),
    **dict.fromkeys(("atomic", "reduce"), "atomic"),
}


def analyse(launch: Launch, budget_s: float) -> LaunchFacts:
    """The verdict and the counts of every access."""
    try:
        with np.errstate(all="ignore"):
            return Decision(kernel_of(launch.ir), launch, budget_s).facts()
    except Exception as error:  # raised into the user's script, it would hide all later launches
        return _nothing_known(launch, Why.ANALYSIS_FAILED(repr(error)))


def written_views(launch: Launch) -> frozenset[int]:
    """The indices into `launch.views` of all that the launch may write."""
    try:
        return Addresses(kernel_of(launch.ir), launch).written_views
    except ValueError:
        return frozenset(range(len(launch.views)))


def execute(
    launch: Launch, buffers: Iterable[Buffer], budget_s: float
) -> dict[Buffer, Contents | Unavailable]:
    """The contents of some buffers after the launch, for one order of its programs."""
    wanted, deadline = list(buffers), clock.now() + budget_s
    failed = Why.NOT_EXECUTED(launch.kernel.name)
    try:
        kernel = kernel_of(launch.ir)
    except ValueError:
        return dict.fromkeys(wanted, Unavailable(failed))
    stepper = Stepper(kernel, launch, Addresses(kernel, launch), (), wanted)
    if 0 in launch.grid or not stepper.live:
        return {buffer: buffer.contents() for buffer in wanted}
    with np.errstate(all="ignore"):
        memory = stepper.run(lambda: Evaluation(deadline))
    after: dict[Buffer, Contents | Unavailable] = {}
    for buffer in wanted:
        if buffer not in stepper.live:
            after[buffer] = buffer.contents()
        elif isinstance(memory, Reason) or not (known := memory.shadows[buffer].known).any():
            after[buffer] = Unavailable(failed)
        else:
            after[buffer] = Contents(memory.shadows[buffer].data, None if known.all() else known)
    return after


def warm_up() -> None:
    """Run one query, since Z3's first takes many times longer than the next."""
    solver = z3.SolverFor("QF_UFBV")
    solver.add(z3.BitVec("x", 32) > 0)
    solver.check()


def _nothing_known(launch: Launch, reason: Reason) -> LaunchFacts:
    try:
        found = [(each.node.label, each.kind) for each in kernel_of(launch.ir).accesses]
    except ValueError:
        lines = _ACCESS_LINE.findall(launch.ir)
        found = [(label, _KINDS[plain or described]) for plain, described, label in lines]
    accesses = tuple(
        AccessFacts(label, (), kind, "pointer", False, (), 0, "unknown", reason, exact=False)
        for label, kind in found
    )
    return LaunchFacts(accesses, written=frozenset(range(len(launch.views))))
