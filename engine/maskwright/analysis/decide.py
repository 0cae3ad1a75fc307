"""Decides each access of a launch by the cheapest means that can: tables, stepping, then Z3."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod

from maskwright.analysis import clock, solver
from maskwright.analysis.addresses import Addresses
from maskwright.analysis.clock import Pace
from maskwright.analysis.events import Box, Course, Event
from maskwright.analysis.facts import LaunchFacts, LoopFacts
from maskwright.analysis.interpreter import Interpreter
from maskwright.analysis.judge import Judge
from maskwright.analysis.memory import Memory
from maskwright.analysis.outcome import Outcome
from maskwright.analysis.plan import Plan
from maskwright.analysis.recut import find_recut
from maskwright.analysis.stepping import OUT_OF_TIME, Stepper
from maskwright.analysis.values import Doubt
from maskwright.ir.nodes import Access, Kernel, Node, reachable
from maskwright.launch import Launch

Outcomes = dict[Access, Outcome]

# Where in the budget each means must stop, so that the next one gets its turn.
_TABLES_END, _STEPPING_END = 0.6, 0.8


class Decision:
    def __init__(self, kernel: Kernel, launch: Launch, budget_s: float) -> None:
        self._kernel, self._launch, self._budget_s = kernel, launch, budget_s
        self._started = clock.now()
        self._addresses = Addresses(kernel, launch)
        self._memory = Memory(self._addresses, launch.grid)
        self._judge = Judge(self._addresses.views)
        self._course = Course(self._deadline(_TABLES_END))

    def facts(self) -> LaunchFacts:
        kernel, course = self._kernel, self._course
        outcomes = {access: Outcome() for access in kernel.accesses}
        if 0 not in self._launch.grid:
            x, y, z = map(range, self._launch.grid)
            outcomes = self._by_tables((x, y, z))
            self._by_stepping(outcomes)
            self._by_solver(outcomes)
            self._blame_wraps(outcomes)
        loops = {
            loop.label: LoopFacts(
                loop.label,
                *course.trips[loop.label],
                constant=loop.index is not None and _is_constant(loop.bounds),
                unrolled=loop.unrolled,
            )
            for loop in kernel.loops
            if loop.label in course.trips
        }
        return LaunchFacts(
            accesses=tuple(outcomes[access].facts(access) for access in kernel.accesses),
            loops=tuple(loops.values()),
            broken=tuple(course.broken.values()),
            read=frozenset(self._memory.read),
            written=self._addresses.written_views,
            out_of_time=course.out_of_time,
        )

    def _deadline(self, share: float) -> float:
        return self._started + share * self._budget_s

    def _observed(self, course: Course, accesses: Sequence[Access]) -> Outcomes:
        outcomes = {access: Outcome() for access in accesses}

        def observe(event: Event) -> None:
            self._judge(event, outcomes[event.access])

        course.observe = observe
        return outcomes

    def _run(self, accesses: tuple[Access, ...], box: Box, course: Course) -> Outcomes:
        outcomes = self._observed(course, accesses)
        plan = _plan(self._kernel, accesses)
        Interpreter(self._kernel, self._launch, plan, self._memory, course, box).run()
        return outcomes

    def _by_tables(self, box: Box) -> Outcomes:
        """Run the whole grid at once, and again for the accesses whose tables did not fit."""
        course = self._course
        outcomes = self._run(tuple(self._kernel.accesses), box, course)
        open_ = _too_big(outcomes)
        roots = _plan(self._kernel, open_).roots if open_ else ()
        recut = find_recut(roots, len(box[0]), course.divisors)
        if not recut or any(access.pointer.type.shape != (recut.block,) for access in open_):
            return self._refined(outcomes, box)
        course.recut, box = recut, (recut.programs, *box[1:])
        for access, outcome in self._refined(self._run(open_, box, course), box).items():
            fault = outcome.fault and recut.restored(outcome.fault)
            # The new blocks have lanes of their own past the grid, which must not count.
            lanes = outcome.lanes // (len(recut.programs) * recut.new_block) * recut.total
            outcomes[access] = replace(outcome, lanes=lanes, fault=fault)
        course.recut = None
        return outcomes

    def _refined(self, outcomes: Outcomes, box: Box) -> Outcomes:
        pace = Pace(prod(map(len, box)), self._course.deadline)
        return self._halved(outcomes, box, pace)

    def _halved(self, outcomes: Outcomes, box: Box, pace: Pace) -> Outcomes:
        course, open_ = self._course, _too_big(outcomes)
        axis = max(range(3), key=lambda at: len(box[at]))
        if open_ and pace.is_hopeless():
            course.out_of_time = True
            return outcomes
        if open_ and len(box[axis]) > 1:
            middle = len(box[axis]) // 2
            totals = {access: Outcome() for access in open_}
            for half in (box[axis][middle:], box[axis][:middle]):  # faults gather at the far edge
                x, y, z = (half if at == axis else ids for at, ids in enumerate(box))
                part = self._halved(self._run(open_, (x, y, z), course), (x, y, z), pace)
                for access, outcome in part.items():
                    totals[access].absorb(outcome)
            return outcomes | totals
        if open_:
            course.step_loops = True
            outcomes |= self._run(open_, box, course)
            course.step_loops = False
        pace.done += prod(map(len, box))
        return outcomes

    def _by_stepping(self, outcomes: Outcomes) -> None:
        """For accesses that depend on what the launch itself writes."""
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

        def start() -> Course:
            course = replace(self._course, deadline=self._deadline(_STEPPING_END))
            stepped.update(self._observed(course, open_))
            return course

        stepper = Stepper(self._kernel, self._launch, addresses, open_)
        only_counts = not any(outcomes[access].undecided for access in open_)
        if only_counts and stepper.may_spin:
            return  # how often programs spin on a lock is never exact
        memory = stepper.run(start, race_aware=True, stop_at_race=only_counts)
        self._memory.read |= stepper.read
        self._course.out_of_time |= memory is OUT_OF_TIME
        for access, result in stepped.items():
            earlier = outcomes[access]
            earlier.fault = earlier.fault or result.fault
            if isinstance(memory, Doubt):
                continue
            if not memory.races and not result.wants_smaller_box:
                # Either way of deciding is a proof.
                outcomes[access] = replace(result, undecided=earlier.undecided and result.undecided)
            elif earlier.estimated:  # one order of programs proves nothing, but its counts are apt
                earlier.lanes, earlier.active_lanes = result.lanes, result.active_lanes

    def _by_solver(self, outcomes: Outcomes) -> None:
        open_ = [a for a, outcome in outcomes.items() if outcome.undecided and not outcome.fault]
        deadline = max(self._deadline(1), clock.now() + (1 - _STEPPING_END) * self._budget_s)
        for position, access in enumerate(open_):
            share_s = (deadline - clock.now()) / (len(open_) - position)
            answer = solver.settle(
                self._kernel, self._launch, self._memory, access, share_s, not self._course.broken
            )
            if answer is True:
                outcomes[access].undecided = None
            elif answer:
                outcomes[access].fault = answer

    def _blame_wraps(self, outcomes: Outcomes) -> None:
        """A wrap is the cause where a faulty program does better with 64-bit arithmetic."""
        for access, outcome in outcomes.items() if self._course.wraps else ():
            if fault := outcome.fault:
                x, y, z = (range(at, at + 1) for at in fault.program)
                narrow, _ = self._run_briefly(access, (x, y, z), wide=False)
                wide, wraps = self._run_briefly(access, (x, y, z), wide=True)
                better = narrow.fault and (not wide.fault or wide.fault.lanes < narrow.fault.lanes)
                if better and wraps and not wide.undecided:
                    outcome.fault = replace(fault, wrap=wraps[0].label, wrap_op=wraps[0].op)

    def _run_briefly(self, access: Access, box: Box, wide: bool) -> tuple[Outcome, list[Node]]:
        course = Course(clock.now() + (1 - _STEPPING_END) * self._budget_s, wide=wide)
        return self._run((access,), box, course)[access], course.wraps


def _too_big(outcomes: Outcomes) -> tuple[Access, ...]:
    return tuple(access for access, outcome in outcomes.items() if outcome.wants_smaller_box)


@lru_cache(maxsize=256)
def _plan(kernel: Kernel, accesses: tuple[Access, ...]) -> Plan:
    return Plan(kernel, accesses)


def _is_constant(bounds: Sequence[Node]) -> bool:
    varying = ("param", "program_id", "num_programs", "index", "carried", "opaque")
    return not any(node.op in varying for node in reachable(bounds))
