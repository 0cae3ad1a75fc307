"""Runs loops: all iterations at once where the variables only advance, else one at a time."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from maskwright.analysis.concrete import clock, integers, tiles
from maskwright.analysis.concrete.counting import count_where
from maskwright.analysis.concrete.evaluate import Evaluator
from maskwright.analysis.concrete.events import Domain, Evaluation, Iteration
from maskwright.analysis.concrete.masks import FALSE, Mask, mask_of
from maskwright.analysis.concrete.memory import Memory
from maskwright.analysis.concrete.plan import LoopPlan, Schedule
from maskwright.analysis.concrete.tables import (
    ZERO,
    Sum,
    TooBig,
    index_along,
    spread,
    tabulate,
    together,
)
from maskwright.analysis.concrete.values import (
    TOO_BIG,
    Bool,
    Int,
    Maybe,
    Pointer,
    Range,
    Value,
    any_int,
    as_bool,
    as_int,
    as_pointer,
    both,
    doubt_of,
    extent,
    lower,
    maybe,
    possible,
    reason_for,
    select_int,
    unknown,
    upper,
)
from maskwright.ir.dataflow import origins
from maskwright.ir.nodes import Carry, Node
from maskwright.ir.ops import Op
from maskwright.model.reasons import Reason, Why

_MOST_UNCERTAIN_TRIPS = 1 << 16
_WAITS = Why.ENDLESS_LOOP()
_OUT_OF_TIME = Why.LOOP_BUDGET()


class Abandoned(Exception):
    """Writes cannot be followed through a loop."""

    def __init__(self, doubt: Reason) -> None:
        self.doubt = doubt


class LoopRunner:
    def __init__(
        self,
        values: dict[Node, Value],
        run: Callable[[Schedule, Domain, bool], None],
        evaluator: Evaluator,
        evaluation: Evaluation,
        memory: Memory,
    ) -> None:
        self._values, self._run, self._evaluator = values, run, evaluator
        self._evaluation, self._memory = evaluation, memory

    def run(self, plan: LoopPlan, context: Domain, for_real: bool) -> None:
        loop, values = plan.loop, self._values
        if loop.guard:
            context = replace(context, guard=both(context.guard, as_bool(values[loop.guard])))
        for carry in plan.carries:
            values[carry.inside] = values[carry.result] = values[carry.initial]
        if possible(context.guard) is FALSE:
            return
        if loop.condition and not self._is_counted(plan):
            self._step_while(plan, context, for_real)
            return
        start, stop, step = (self._bound(node) for node in loop.bounds)
        trips = _trip_counts(start, stop, step, context)
        if isinstance(trips, Reason):
            self._give_up(plan, context, for_real, trips)
            return
        if loop.index and self._may_wrap(plan, trips, context):
            self._give_up(plan, context, for_real, doubt_of(trips) or Why.LOOP_WRAPS())
            return
        fewest, most = _extent_where_run(trips, context)
        if for_real and isinstance(trips, Sum):
            self._note_trips(plan, fewest, most)
        if isinstance(trips, Range) and most > _MOST_UNCERTAIN_TRIPS:
            self._give_up(plan, context, for_real, trips.doubt)
        elif most > 1 and plan.advance is not None and not self._evaluation.step_loops:
            self._run_at_once(plan, context, for_real, trips, most)
        else:
            self._step_for(plan, context, for_real, trips, most)

    def _is_counted(self, plan: LoopPlan) -> bool:
        """Whether a `while` loop's counter rises to its bound without wrapping."""
        bounds = [self._bound(node) for node in plan.loop.bounds]
        if not bounds or any(isinstance(bound, Range) for bound in bounds):
            return False
        return self._only_rises(plan)

    def _only_rises(self, plan: LoopPlan) -> bool:
        """Whether the step is positive, and can be added to any counter below the bound."""
        _, stop, step = (self._bound(node) for node in plan.loop.bounds)
        end = 1 << plan.loop.bounds[0].type.bits - 1
        return extent(step)[0] > 0 and extent(stop)[1] + extent(step)[1] <= end

    def _may_wrap(self, plan: LoopPlan, trips: Int, context: Domain) -> bool:
        """Whether the counter may leave its type on the step that should end the loop."""
        if self._only_rises(plan):
            return False
        start, _, step = (self._bound(node) for node in plan.loop.bounds)
        most = Sum((1 << plan.loop.bounds[0].type.bits - 1) - 1)
        try:
            last = integers.add(start, integers.multiply(upper(trips), step))
            wraps = both(integers.compare("sgt", last, most), integers.compare("sgt", trips, ZERO))
        except TooBig:
            return True
        return bool(_count(both(context.guard, wraps), context))

    def _bound(self, node: Node) -> Int:
        return as_int(self._evaluator.plain(self._values[node]), node.type.bits)

    def _enter(
        self, plan: LoopPlan, context: Domain, number: Sum, trips: Int, dim: int | None
    ) -> tuple[Domain, Bool]:
        """Set the index for some iterations; return their context, and where they are run."""
        loop = plan.loop
        start, _, step = (self._bound(node) for node in loop.bounds)
        try:
            if loop.index:
                self._values[loop.index] = integers.add(start, integers.multiply(number, step))
        except TooBig:
            assert loop.index
            self._values[loop.index] = any_int(loop.index.type.bits, TOO_BIG)
        runs = integers.compare("slt", number, trips)
        iterations = (*context.iterations, Iteration(loop, dim, number.low))
        sizes = context.sizes | number.sizes
        return Domain(
            context.box, context.program_dim, sizes, both(context.guard, runs), iterations
        ), runs

    def _run_at_once(
        self, plan: LoopPlan, context: Domain, for_real: bool, trips: Int, most: int
    ) -> None:
        values, dim = self._values, context.program_dim - 1 - plan.loop.depth
        number = index_along(dim, most)
        inner, runs = self._enter(plan, context, number, trips, dim)
        for carry in plan.carries:
            values[carry.inside] = Pointer(ZERO, ZERO) if carry.inside.type.pointer else ZERO
        self._run(plan.advance or [], inner, False)
        amounts = [self._amount(carry) for carry in plan.carries]
        for carry, amount in zip(plan.carries, amounts, strict=True):
            try:
                values[carry.inside] = self._advanced(carry, _before(amount, number))
                if carry in plan.results:
                    values[carry.result] = self._advanced(
                        carry, _total(amount, number, runs, trips)
                    )
            except TooBig:
                self._evaluator.coarsened = True
                values[carry.inside] = values[carry.result] = self._lost(carry, TOO_BIG)
        self._run(plan.body, inner, for_real)

    def _amount(self, carry: Carry) -> Int:
        following = self._values[carry.next]
        if carry.inside.type.pointer:
            return as_pointer(following).offset
        return as_int(self._evaluator.plain(following), carry.inside.type.bits)

    def _advanced(self, carry: Carry, amount: Int) -> Value:
        # A pointer's amount is in bytes already, so it is added as to an address.
        type_ = carry.inside.type.of("i64") if carry.inside.type.pointer else carry.inside.type
        addition = Node(Op.ADDI, (), type_, label=carry.next.label)
        return self._evaluator.apply(addition, [self._values[carry.initial], amount])

    def _step_for(
        self, plan: LoopPlan, context: Domain, for_real: bool, trips: Int, most: int
    ) -> None:
        pace = clock.Pace(most, self._evaluation.deadline)
        for number in range(most):
            pace.done = number
            if number and pace.is_hopeless():
                self._give_up(plan, context, for_real, _OUT_OF_TIME)
                return
            inner, runs = self._enter(plan, context, Sum(number), trips, None)
            self._run(plan.body, inner, for_real)
            self._carry_over(plan, runs)

    def _step_while(self, plan: LoopPlan, context: Domain, for_real: bool) -> None:
        loop, values = plan.loop, self._values
        assert loop.condition
        running, fewest = context.guard, None
        entering = _count(context.guard, context)
        for number in itertools.count():
            inner = replace(
                context,
                guard=running,
                iterations=(*context.iterations, Iteration(loop, None, number)),
            )
            if number and clock.now() > self._evaluation.deadline:
                self._give_up(plan, replace(context, guard=running), for_real, _OUT_OF_TIME)
                return
            before = self._state(plan)
            self._run(plan.test, inner, for_real)
            condition = as_bool(values[loop.condition])
            running = _compact(both(running, condition))
            remaining = _count(running, context)
            if fewest is None and remaining < entering:
                fewest = number
            if not remaining:
                self._note_trips(plan, fewest or 0, number)
                return
            if isinstance(condition, Maybe):
                self._give_up(plan, replace(context, guard=running), for_real, condition.doubt)
                return
            self._run(plan.body, replace(inner, guard=running), for_real)
            self._carry_over(plan, possible(running))
            if self._state(plan) == before:
                self._give_up(plan, replace(context, guard=running), for_real, _WAITS)
                return

    def _state(self, plan: LoopPlan) -> list[object]:
        """Memory and variables. Once an iteration changes neither, no later one will."""
        return [self._memory.changes, *(self._values[carry.inside] for carry in plan.carries)]

    def _carry_over(self, plan: LoopPlan, ran: Bool) -> None:
        values = self._values
        following = [
            self._evaluator.apply(
                Node(Op.SELECT, (), c.inside.type), [ran, values[c.next], values[c.inside]]
            )
            for c in plan.carries
        ]
        for carry, value in zip(plan.carries, following, strict=True):
            values[carry.inside] = values[carry.result] = value

    def _give_up(self, plan: LoopPlan, context: Domain, for_real: bool, doubt: Reason) -> None:
        """Run one iteration that stands for all the rest, with nothing known of the variables."""
        self._evaluation.out_of_time |= doubt is _OUT_OF_TIME
        if self._memory.follows_writes:
            raise Abandoned(doubt)
        loop, values = plan.loop, self._values
        for carry in plan.carries:
            if carry.next is not carry.inside:
                values[carry.inside] = values[carry.result] = self._lost(carry, doubt)
        if loop.index:
            start, stop, _ = (self._bound(node) for node in loop.bounds)
            rising = self._only_rises(plan)
            span = Range(lower(start), upper(stop) - 1, doubt)
            values[loop.index] = span if rising else any_int(loop.index.type.bits, doubt)
        guard = maybe(FALSE, possible(context.guard), doubt)
        inner = replace(
            context, guard=guard, iterations=(*context.iterations, Iteration(loop, None, 0))
        )
        self._run(plan.test, inner, for_real)
        self._run(plan.body, inner, for_real)

    def _lost(self, carry: Carry, doubt: Reason) -> Value:
        type_ = carry.inside.type
        if type_.pointer and len(origins(carry.inside) or ()) == 1:
            return Pointer(as_pointer(self._values[carry.initial]).view, any_int(64, doubt))
        return unknown(type_, doubt)

    def _note_trips(self, plan: LoopPlan, fewest: int, most: int) -> None:
        low, high = self._evaluation.trips.get(plan.loop.label, (fewest, most))
        self._evaluation.trips[plan.loop.label] = (min(low, fewest), max(high, most))


def _trip_counts(start: Int, stop: Int, step: Int, context: Domain) -> Int | Reason:
    """The iterations of a loop; negative where it does not run at all."""
    if isinstance(start, Range) or isinstance(step, Range):
        return reason_for(start, step)
    if isinstance(stop, Range):
        low, high = (_trip_counts(start, end, step, context) for end in (stop.low, stop.high))
        if isinstance(low, Sum) and isinstance(high, Sum):
            return Range(low, high, stop.doubt)
        return stop.doubt
    if not (start.has_headroom and stop.has_headroom):
        return Why.LOOP_BOUNDS()
    try:
        span = stop - start
        endless = both(integers.compare("sle", step, ZERO), integers.compare("sgt", span, ZERO))
        if endless is not FALSE and _count(both(context.guard, endless), context):
            return Why.LOOP_STEP()
        if step.is_constant:
            return integers.floor_divide(span + max(step.low, 1) - 1, max(step.low, 1), False)
        spans, steps = together(span.dense(), np.maximum(step.dense(), 1))
        return tabulate(-(-spans // steps))
    except TooBig:
        return TOO_BIG


def _extent_where_run(trips: Int, context: Domain) -> tuple[int, int]:
    low, high = extent(trips)
    if low != high:
        try:
            points, low, high = count_where(possible(context.guard), context.sizes, upper(trips))
            low, high = (low, high) if points else (0, 0)
        except TooBig:
            pass  # the looser bounds hold too
    return max(low, 0), max(high, 0)


def _count(mask: Bool, context: Domain) -> int:
    try:
        return count_where(possible(mask), context.sizes).points
    except TooBig:
        return 1


def _compact(mask: Bool) -> Bool:
    """One table in place of a condition for each iteration so far."""
    try:
        return mask_of(mask.dense()) if isinstance(mask, Mask) and len(mask.limits) > 4 else mask
    except TooBig:
        return mask


def _before(amount: Int, number: Sum) -> Int:
    """What the iterations before each one have added."""
    if isinstance(amount, Range):
        return Range(
            lower(_before(amount.low, number)), lower(_before(amount.high, number)), amount.doubt
        )
    [(dim, size)] = number.sizes.items()
    if dim not in amount.sizes:
        return integers.multiply(amount, number)
    if max(-amount.low, amount.high) * size >= 1 << 62:
        raise TooBig
    each = spread(amount.dense(), {dim: size})
    return tabulate(np.cumsum(each, -1 - dim) - each)


def _total(amount: Int, number: Sum, runs: Bool, trips: Int) -> Int:
    """What all iterations add."""
    [(dim, size)] = number.sizes.items()
    if isinstance(amount, Sum) and dim not in amount.sizes:
        return integers.multiply(amount, integers.extreme(trips, ZERO, greatest=True))
    added = select_int(runs, amount, ZERO)
    low = tiles.total_along(lower(added), dim, size)
    return (
        low
        if isinstance(added, Sum)
        else Range(low, tiles.total_along(added.high, dim, size), added.doubt)
    )
