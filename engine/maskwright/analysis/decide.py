"""Decides each access of a launch by the cheapest means that can: tables, stepping, then Z3."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod

from maskwright.analysis.concrete import clock
from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.bounds import BoundsChecker
from maskwright.analysis.concrete.clock import Pace
from maskwright.analysis.concrete.events import Box, Evaluation, Event
from maskwright.analysis.concrete.interpreter import Interpreter
from maskwright.analysis.concrete.memory import Memory
from maskwright.analysis.concrete.outcome import Outcome
from maskwright.analysis.concrete.plan import Plan
from maskwright.analysis.concrete.retiling import find_retiling
from maskwright.analysis.concrete.stepping import OUT_OF_TIME, Stepper
from maskwright.analysis.symbolic import solver
from maskwright.ir.dataflow import controls
from maskwright.ir.nodes import Access, Kernel, Node, reachable
from maskwright.ir.ops import Op
from maskwright.model.facts import LaunchFacts, LoopFacts
from maskwright.model.launch import Launch
from maskwright.model.reasons import Reason, Why

Outcomes = dict[Access, Outcome]

# Where in the budget each means must stop, so that the next one gets its turn.
_TABLES_END, _STEPPING_END = 0.6, 0.8


class Decision:
    def __init__(
        self, kernel: Kernel, launch: Launch, budget_s: float, any_run: bool = False
    ) -> None:
        """See `Memory` for `any_run`."""
        self._any_run = any_run
        self._kernel, self._launch, self._budget_s = kernel, launch, budget_s
        self._started = clock.now()
        self._addresses = Addresses(kernel, launch)
        self._memory = Memory(self._addresses, launch.grid, any_run)
        self._check = BoundsChecker(self._addresses.views)
        self._evaluation = Evaluation(self._deadline(_TABLES_END))

    def facts(self) -> LaunchFacts:
        kernel, evaluation = self._kernel, self._evaluation
        outcomes = {access: Outcome() for access in kernel.accesses}
        if 0 not in self._launch.grid:
            x, y, z = map(range, self._launch.grid)
            outcomes = self._by_tables((x, y, z))
            self._by_stepping(outcomes)
            self._by_solver(outcomes)
            self._doubt_assumed(outcomes)
            self._find_wraps(outcomes)
        loops = {
            loop.label: LoopFacts(
                loop.label,
                *evaluation.trips[loop.label],
                constant=loop.index is not None and _is_constant(loop.bounds),
                unrolled=loop.unrolled,
            )
            for loop in kernel.loops
            if loop.label in evaluation.trips
        }
        return LaunchFacts(
            accesses=tuple(outcomes[access].facts(access) for access in kernel.accesses),
            loops=tuple(loops.values()),
            broken=tuple(evaluation.broken.values()),
            read=frozenset(self._memory.read),
            written=self._addresses.written_views,
            out_of_time=evaluation.out_of_time,
        )

    def _deadline(self, share: float) -> float:
        return self._started + share * self._budget_s

    def _observed(self, evaluation: Evaluation, accesses: Sequence[Access]) -> Outcomes:
        outcomes = {access: Outcome() for access in accesses}

        def observe(event: Event) -> None:
            self._check(event, outcomes[event.access])

        evaluation.observe = observe
        return outcomes

    def _run(self, accesses: tuple[Access, ...], box: Box, evaluation: Evaluation) -> Outcomes:
        outcomes = self._observed(evaluation, accesses)
        plan = _plan(self._kernel, accesses)
        Interpreter(self._kernel, self._launch, plan, self._memory, evaluation, box).run()
        return outcomes

    def _by_tables(self, box: Box) -> Outcomes:
        """Run the whole grid at once, and again for the accesses whose tables did not fit."""
        evaluation = self._evaluation
        outcomes = self._run(tuple(self._kernel.accesses), box, evaluation)
        open_ = _too_big(outcomes)
        roots = _plan(self._kernel, open_).roots if open_ else ()
        retiling = find_retiling(roots, len(box[0]), evaluation.divisors)
        if not retiling or any(access.pointer.type.shape != (retiling.block,) for access in open_):
            return self._refined(outcomes, box)
        evaluation.retiling, box = retiling, (retiling.programs, *box[1:])
        for access, outcome in self._refined(self._run(open_, box, evaluation), box).items():
            fault = outcome.fault and retiling.restored(outcome.fault)
            # The new blocks have lanes of their own past the grid, which must not count.
            lanes = outcome.lanes // (len(retiling.programs) * retiling.new_block) * retiling.total
            outcomes[access] = replace(outcome, lanes=lanes, fault=fault)
        evaluation.retiling = None
        return outcomes

    def _refined(self, outcomes: Outcomes, box: Box) -> Outcomes:
        pace = Pace(prod(map(len, box)), self._evaluation.deadline)
        return self._halved(outcomes, box, pace)

    def _halved(self, outcomes: Outcomes, box: Box, pace: Pace) -> Outcomes:
        evaluation, open_ = self._evaluation, _too_big(outcomes)
        axis = max(range(3), key=lambda at: len(box[at]))
        if open_ and pace.is_hopeless():
            evaluation.out_of_time = True
            return outcomes
        if open_ and len(box[axis]) > 1:
            middle = len(box[axis]) // 2
            totals = {access: Outcome() for access in open_}
            for half in (box[axis][middle:], box[axis][:middle]):  # faults gather at the far edge
                x, y, z = (half if at == axis else ids for at, ids in enumerate(box))
                part = self._halved(self._run(open_, (x, y, z), evaluation), (x, y, z), pace)
                for access, outcome in part.items():
                    totals[access].absorb(outcome)
            return outcomes | totals
        if open_:
            evaluation.step_loops = True
            outcomes |= self._run(open_, box, evaluation)
            evaluation.step_loops = False
        pace.done += prod(map(len, box))
        return outcomes

    def _by_stepping(self, outcomes: Outcomes) -> None:
        """Decide the accesses that depend on what the launch itself writes."""
        addresses = self._addresses
        open_ = [
            access
            for access, outcome in outcomes.items()
            if not outcome.is_settled
            and any(
                addresses.buffers(read) & addresses.writers.keys()
                for read in _plan(self._kernel, (access,)).reads
            )
        ]
        if not open_:
            return
        stepped: Outcomes = {}

        def start() -> Evaluation:
            evaluation = replace(self._evaluation, deadline=self._deadline(_STEPPING_END))
            stepped.update(self._observed(evaluation, open_))
            return evaluation

        stepper = Stepper(self._kernel, self._launch, addresses, open_)
        only_counts = not any(outcomes[access].undecided for access in open_)
        if only_counts and stepper.may_spin:
            return  # how often programs spin on a lock is never exact
        memory = stepper.run(start, self._any_run, stop_at_race=only_counts)
        self._memory.read |= stepper.read
        self._evaluation.out_of_time |= memory is OUT_OF_TIME
        for access, result in stepped.items():
            earlier = outcomes[access]
            earlier.fault = earlier.fault or result.fault
            if isinstance(memory, Reason):
                continue
            if not memory.races and not result.needs_smaller_box:
                # Either way of deciding is a proof.
                outcomes[access] = replace(result, undecided=earlier.undecided and result.undecided)
            elif earlier.estimated:  # one order of programs proves nothing, but its counts are apt
                earlier.lanes, earlier.active_lanes = result.lanes, result.active_lanes

    def _by_solver(self, outcomes: Outcomes) -> None:
        open_ = [a for a, outcome in outcomes.items() if outcome.undecided and not outcome.fault]
        deadline = max(self._deadline(1), clock.now() + (1 - _STEPPING_END) * self._budget_s)
        for position, access in enumerate(open_):
            share_s = (deadline - clock.now()) / (len(open_) - position)
            answer = solver.settle(self._kernel, self._launch, self._memory, access, share_s)
            if answer is True:
                outcomes[access].undecided = None
            elif answer:
                outcomes[access].fault = answer

    def _doubt_assumed(self, outcomes: Outcomes) -> None:
        """The compiler may drop a mask on the strength of an assumption about its values."""
        conditions = reachable(node.args[0] for node in self._evaluation.unproven)
        compared = (arg for node in conditions if node.op is Op.CMPI for arg in node.args)
        assumed = {node for node in compared if node.op is not Op.CONST}
        for access, outcome in outcomes.items() if assumed else ():
            if outcome.lanes and not assumed.isdisjoint(reachable(controls(access))):
                outcome.undecided = outcome.undecided or Why.UNPROVEN_ASSUMPTION()

    def _find_wraps(self, outcomes: Outcomes) -> None:
        """Mark the faults that 64-bit arithmetic would lessen with the op that wraps."""
        for access, outcome in outcomes.items() if self._evaluation.wraps else ():
            if fault := outcome.fault:
                x, y, z = (range(at, at + 1) for at in fault.program)
                narrow, _ = self._run_briefly(access, (x, y, z), wide=False)
                wide, wraps = self._run_briefly(access, (x, y, z), wide=True)
                better = narrow.fault and (not wide.fault or wide.fault.lanes < narrow.fault.lanes)
                if better and wraps and not wide.undecided:
                    outcome.fault = replace(fault, wrap=wraps[0].label, wrap_op=wraps[0].op.value)

    def _run_briefly(self, access: Access, box: Box, wide: bool) -> tuple[Outcome, list[Node]]:
        evaluation = Evaluation(clock.now() + (1 - _STEPPING_END) * self._budget_s, wide=wide)
        return self._run((access,), box, evaluation)[access], evaluation.wraps


def _too_big(outcomes: Outcomes) -> tuple[Access, ...]:
    return tuple(access for access, outcome in outcomes.items() if outcome.needs_smaller_box)


@lru_cache(maxsize=256)
def _plan(kernel: Kernel, accesses: tuple[Access, ...]) -> Plan:
    return Plan(kernel, accesses)


def _is_constant(bounds: Sequence[Node]) -> bool:
    varying = (Op.PARAM, Op.PROGRAM_ID, Op.NUM_PROGRAMS, Op.INDEX, Op.CARRIED, Op.OPAQUE)
    return not any(node.op in varying for node in reachable(bounds))
