"""The ways into analysis."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import z3

from maskwright.analysis import clock
from maskwright.analysis.addresses import Addresses
from maskwright.analysis.decide import Decision
from maskwright.analysis.events import Box, Course, Event
from maskwright.analysis.facts import AccessFacts, AccessKind, LaunchFacts
from maskwright.analysis.interpreter import Interpreter
from maskwright.analysis.memory import Memory
from maskwright.analysis.plan import Plan
from maskwright.analysis.stepping import Stepper
from maskwright.analysis.values import Doubt
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access, Node, Step
from maskwright.launch import Buffer, Contents, Launch, Unavailable

FAILED = "Maskwright failed on this kernel"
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
        return _nothing_known(launch, f"{FAILED}: {error!r}")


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
    failed = f"are written by `{launch.kernel.name}`, and could not be computed"
    try:
        kernel = kernel_of(launch.ir)
    except ValueError:
        return dict.fromkeys(wanted, Unavailable(failed))
    stepper = Stepper(kernel, launch, Addresses(kernel, launch), (), wanted)
    if 0 in launch.grid or not stepper.live:
        return {buffer: buffer.contents() for buffer in wanted}
    with np.errstate(all="ignore"):
        memory = stepper.run(lambda: Course(deadline))
    after: dict[Buffer, Contents | Unavailable] = {}
    for buffer in wanted:
        if buffer not in stepper.live:
            after[buffer] = buffer.contents()
        elif isinstance(memory, Doubt) or not (known := memory.ledgers[buffer].known).any():
            after[buffer] = Unavailable(failed)
        else:
            after[buffer] = Contents(memory.ledgers[buffer].data, None if known.all() else known)
    return after


def observe(
    launch: Launch,
    accesses: Iterable[Access],
    listener: Callable[[Event], None],
    budget_s: float,
    box: Box | None = None,
    with_values: bool = False,
    inserted: Mapping[Step, Sequence[Node]] | None = None,
) -> None:
    """Show a listener each run of some accesses of `kernel_of(launch.ir)`, over a box of programs.

    Values are those of memory before the launch. A table that does not fit shows as a doubt
    with `from_size`, which a smaller box removes. For `inserted`, see `Plan`.
    Raises ValueError for unreadable IR.
    """
    kernel, watched = kernel_of(launch.ir), list(accesses)
    if 0 in launch.grid:
        return
    plan = Plan(kernel, watched, watched if with_values else (), inserted=inserted)
    memory = Memory(Addresses(kernel, launch), launch.grid)
    course = Course(clock.now() + budget_s, listener)
    x, y, z = box or map(range, launch.grid)
    with np.errstate(all="ignore"):
        Interpreter(kernel, launch, plan, memory, course, (x, y, z)).run()


def warm_up() -> None:
    """Z3's first query takes many times longer than the next."""
    solver = z3.SolverFor("QF_UFBV")
    solver.add(z3.BitVec("x", 32) > 0)
    solver.check()


def _nothing_known(launch: Launch, reason: str) -> LaunchFacts:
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
