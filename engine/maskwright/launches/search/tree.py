"""The calls of one function as a tree, in which each call is one decision away from its parent."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from maskwright.launches.collector import concerns_file
from maskwright.launches.evidence.first_call import with_evidence
from maskwright.launches.evidence.parameters import Signature
from maskwright.launches.families.demands import Demands
from maskwright.launches.families.family import Family
from maskwright.launches.search.decisions import Decider, Decision
from maskwright.launches.search.rejections import Rejection, Stage, idleness_of, rejection_of
from maskwright.launches.search.trials import Trials
from maskwright.model.call import Call
from maskwright.model.sizes import TRUE

_ROUNDS = 4  # of fitting, each of which may show more of what the kernels need
_MENDS_IN_ROUND = 12
_PATIENCE = 40  # calls in a row that get no farther
_LIKELY = 4  # the cost of a decision


@dataclass(frozen=True)
class Node:
    demands: Demands
    failure: Rejection | None
    path: tuple[Decision, ...] = ()

    @property
    def family(self) -> Family:
        return self.demands.family

    @property
    def progress(self) -> tuple[int, ...]:
        return self.failure.progress if self.failure else (len(Stage),)


class Tree:
    def __init__(self, trials: Trials, signature: Signature) -> None:
        self.trials, self.signature = trials, signature
        self._made: set[str] = set()
        self._failed: list[Node] = []

    def node(self, family: Family, path: tuple[Decision, ...] = ()) -> Node:
        """Make a call. Host code runs first by itself, which is much cheaper."""
        check = self.trials.check
        self._made.add(_identity(family))
        demands = self.trials.run(family, "none")
        failure = rejection_of(demands.attempt, check.workspace)
        if not (failure or self._launches(demands)):
            failure = idleness_of(demands.attempt, self.signature.reading.node)
        if not failure:
            demands = self.trials.run(family)
            failure = rejection_of(demands.attempt, check.workspace)
        self._failed += [node := Node(demands, failure, path)] * bool(failure)
        return node

    def is_unavoidable(self, failure: Rejection) -> bool:
        """Whether a statement takes no made-up constant, and fails alike for most types."""
        leaves = self.signature.leaves
        passed = {name for each in leaves.values() if each.required for name in each.usage.aliases}
        steering = failure.constants.keys() & {*passed, *failure.sizes}
        involved = {
            n for n, p in leaves.items() if not failure.names.keys().isdisjoint(p.usage.aliases)
        }
        retyped = (
            n for n in self._failed if n.path and n.path[-1][:2] in {("dtype", i) for i in involved}
        )
        alike = [each.failure.message == failure.message for each in retyped if each.failure]
        return not (steering or None in failure.constants.values()) and 2 * sum(alike) >= len(alike)

    def child(self, parent: Node, decision: Decision) -> Node | None:
        """None if there is no such call, or if it has been made."""
        family = self.taken(parent.demands, decision)
        if family is None or _identity(family) in self._made:
            return None
        return self.node(family, (*parent.path, decision))

    def taken(self, demands: Demands, decision: Decision) -> Family | None:
        family, option = demands.family, decision.option
        if decision.aspect == "fit":
            launched = self.trials.with_roles(self.trials.run(family))
            return self.trials.resizer(launched).fitted()
        if isinstance(option, Call):
            is_real = family.is_real and decision.aspect in ("dtype", "gradient", "layout")
            other = replace(family, is_real=is_real).with_call(option)
            return with_evidence(self.signature, other) if option != family.call else None
        if not option.symbols <= family.values.keys() or option.holds(family.values):
            return None
        if any(~part in family.required for part in option.conjuncts):  # it undoes a mend
            demands = demands.about(family := replace(family, required=()))
        found = self.trials.resizer(demands).meeting(option, wanted=demands.fitted)
        return found and replace(found, required=(*family.required, option))

    def mended(self, start: Node, most: int, kept: Decision | None = None) -> Node:
        """The call that gets farthest within `most` more.

        After a `kept` decision, which it leaves be, only likely changes are worth trying.
        """
        best, order, seen = start, itertools.count(), set[object]()
        frontier: list[tuple[list[int], float, int, Node, Decision]] = []

        def grow(node: Node, progress: tuple[int, ...], spent: float) -> None:
            if node.failure and not node.failure.is_hopeless:
                priority = [*(-step for step in progress), 1]
                for cost, each in self._mending(node, node.failure):
                    if not kept or (cost <= _LIKELY and (each[:2] != kept[:2] or not kept.subject)):
                        heapq.heappush(frontier, (priority, spent + cost, next(order), node, each))
                seen.add(node.failure.message)

        grow(start, start.progress, 0)
        patience = _PATIENCE
        while frontier and best.failure and min(most, patience) and not self.trials.is_spent:
            priority, cost, _, parent, decision = heapq.heappop(frontier)
            if (node := self.child(parent, decision)) is None:
                continue
            most, patience = most - 1, _PATIENCE if node.progress > best.progress else patience - 1
            best = max(best, node, key=lambda each: each.progress)
            reached = tuple(-step for step in priority[:-1])
            if node.progress > reached:
                grow(node, node.progress, 0)
            elif parent.failure and decision.option in parent.failure.wanted:
                # What one statement demands may upset an earlier one, which is then met as well.
                grow(node, reached, min(cost, 0))
            elif node.failure and node.progress == reached and node.failure.message not in seen:
                grow(node, reached, cost + 2)
        return best

    def fitted(self, node: Node) -> Node:
        """With index data by role, and with the sizes that nothing checks tied together."""
        node = self._tied(node)
        for name in node.demands.misfits:
            parameter = self.signature.leaves.get(name)
            ranks = Decider(self.signature, node.demands).ranks(parameter) if parameter else ()
            for other in filter(
                None, (self.child(node, each) for each in itertools.islice(ranks, 3))
            ):
                is_usable = not other.failure and other.family.tensors[name].shape
                if is_usable and name not in (other := self._tied(other)).demands.misfits:
                    node = other
                    break
        return node

    def _tied(self, node: Node) -> Node:
        for turn in range(_ROUNDS):
            node = replace(node, demands=self.trials.with_roles(node.demands))
            family = self.trials.resizer(node.demands).fitted()
            if not family or _identity(family) == _identity(node.family):
                break
            if turn and (self.trials.is_spent or _identity(family) in self._made):
                break
            if (found := self.mended(self.node(family, node.path), _MENDS_IN_ROUND)).failure:
                break
            node = self._without_spare_axes(found)
        return node

    def _without_spare_axes(self, node: Node) -> Node:
        """Where fitting left axes of size 1 in a tensor whose rank was a guess."""
        call = node.family.call
        for name in node.family.evidence.guessed_ranks:
            tensor, usage = node.family.tensors[name], self.signature.leaves[name].usage
            kept = max(usage.least_rank, *usage.likely_ranks[:1], 0)
            shape = (*tensor.shape[:kept], *(n for n in tensor.shape[kept:] if n > 1)) or (1,)
            if len(shape) < len(tensor.shape):
                call = call.with_part(name, tensor.resized(shape))
        other = self.child(node, Decision("rank", "", call))
        return other if other and not other.failure else node

    def _mending(self, node: Node, failure: Rejection) -> Iterator[tuple[float, Decision]]:
        before = [each.requires_grad for each in node.family.call.tensors()]
        for cost, each in Decider(self.signature, node.demands).mending(failure):
            # Tensors that take no gradient would get past any failure in a backward pass.
            after = each.option.tensors() if isinstance(each.option, Call) else None
            drops = (
                each.aspect == "dtype"
                and after
                and sum(t.requires_grad for t in after) < sum(before)
            )
            if not (drops and failure.in_backward):
                yield cost, each
        if failure.stage is Stage.HOST and self._launches(node.demands):
            yield 0, Decision("fit", "", TRUE)  # the tensors may not fit each other yet

    def _launches(self, demands: Demands) -> bool:
        return any(concerns_file(self.trials.check, each) for each in demands.attempt.kernels)


def _identity(family: Family) -> str:
    call = family.call
    return repr((call.arguments, call.gradients, call.grid, family.contents, family.evidence[:1]))
