"""Grows the tree of calls from one that works, until no decision leads to anything new."""

import ast
import itertools
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import replace

from maskwright.analysis.coverage import repeated_in
from maskwright.ir.locations import code_digest
from maskwright.launches.families.demands import Demands
from maskwright.launches.families.family import Family
from maskwright.launches.search import goals
from maskwright.launches.search.blame import failure_of, has_doubts
from maskwright.launches.search.decisions import Decider, Decision
from maskwright.launches.search.proving import Examiner
from maskwright.launches.search.tree import Node, Tree
from maskwright.model.call import Tensor
from maskwright.model.launch import Launch, Scalar
from maskwright.model.reasons import Reason, Why
from maskwright.model.results import Breach, BreachKind
from maskwright.model.sizes import Condition, all_of
from maskwright.workspace.slicing import Slice, slice_at

_MENDS = 10  # for each call that fails
_MOST_PRESUMED = 3


class Explorer:
    def __init__(self, examiner: Examiner, tree: Tree) -> None:
        self._examiner, self._tree = examiner, tree
        self._trials, self._check = tree.trials, tree.trials.check
        self._flipped: set[Condition] = set()

    def steps(self, seed: Family, is_counted: bool) -> Iterator[Reason]:
        """Yields what it does next, before each piece of work.

        The faults of a seed that `is_counted` have been reported already.
        """
        trials, examiner, name = self._trials, self._examiner, seed.call.function
        yield Why.PROVING(name)
        first = trials.run(seed, "all")
        if first.attempt.error or first.attempt.refused:
            return
        first = trials.with_roles(first).with_lessons() if seed.is_real else first
        self._is_new(first)
        self._trace(first)
        if not is_counted:
            examiner.report(first)
        elif not seed.is_real:
            trials.follow(first)
        yield from examiner.examine(first)
        base = Node(first, None)
        if seed.is_real and (ragged := self._ragged(first)):
            base = yield from self._examined(self._batched(ragged))
        is_open = examiner.has_unproved(base.demands)
        if is_open and (short := self._made(trials.resizer(base.demands).short())):
            yield from self._examined(short)
        yield from self._grow(base)
        if self._check.job.advice and (seed.is_real or self._is_entry(seed)):
            self._presume(first)

    def towards_unreached(self, seed: Family) -> Iterator[Reason]:
        """For a bare kernel that has other launches, which know better what it is meant for."""
        check, nodes = self._check, [self._tree.node(seed)]
        self._examiner.report(nodes[0].demands)
        for parent in nodes:
            for decision in self._aimed(parent):
                yield Why.SEARCHING(seed.call.function)
                node, missing = self._tree.child(parent, decision), check.unreached()
                if node and not (node := self._tree.mended(node, _MENDS, decision)).failure:
                    self._examiner.report((node := self._tree.fitted(node)).demands)
                    nodes += [node] * (0 < check.unreached() < missing)

    def _grow(self, base: Node) -> Iterator[Reason]:
        """Tries each child of `base`, and then their children while accesses are unreached.

        Their proofs come last, since one takes as long as ten calls.
        """
        check, signature, unproved = self._check, self._tree.signature, list[Node]()
        pending = deque([(base, self._around(base))])
        farther = deque([(base, self._aimed(base))])
        repeated, larger = repeated_in(base.demands.attempt.checked), list[Condition]()
        while queue := pending or (check.unreached() and farther):
            yield Why.SEARCHING(base.family.call.function)
            (parent, decisions), missing = queue[0], check.unreached()
            if (decision := next(decisions, None)) is None:
                queue.popleft()
                continue
            closed = set(self._unreached() if decision.aspect == "size" else ())
            if not (node := self._accepted(parent, decision)):
                continue
            repeats = repeated_in(node.demands.attempt.checked) - repeated
            if repeats and parent is base and isinstance(decision.option, Condition):
                repeated |= repeats
                larger.append(decision.option)
            if self._is_new(node.demands) and decision.aspect != "dtype":
                unproved.append(node := self._reported(node))
                if decision.aspect in ("value", "kind"):  # its branch may not take every type
                    halves = Decider(signature, node.demands).float_types()
                    pending.append((node, itertools.islice(halves, 1)))
                    if check.unreached() < missing:
                        pending.append((node, _all_at_once(larger)))
            elif decision.aspect == "dtype":
                node = self._tree.fitted(node) if _is_faulty(node.demands) else node
                self._examiner.report(node.demands)
                if check.unreached() < missing:
                    unproved.append(node := self._reported(node))
            if 0 < check.unreached() < missing:  # its other options may reach more
                farther.appendleft((node, self._aimed(node)))
                pending.append((node, Decider(signature, node.demands).gradients()))
            if opened := closed and closed.difference(self._unreached()):
                # The branch for some size may use an argument that is optional at all others.
                used = {name for code in opened for name in code.behind(code.subject)}
                pending.append((node, Decider(signature, node.demands).omissions(used)))
            if decision.aspect == "size" or check.unreached() < missing:
                farther.append((node, goals.other_sides(node.demands, self._flipped)))
        for node in unproved:
            yield from self._examiner.examine(node.demands)

    def _around(self, node: Node) -> Iterator[Decision]:
        """The decisions around a call: gradients, then those that may reach new accesses."""
        decider, demands = Decider(self._tree.signature, node.demands), node.demands
        names = {name for code in self._unreached() for name in code.names}
        yield from decider.gradients()
        yield from decider.options(names)
        yield from goals.tiles(demands) if self._check.job.advice else ()
        groups = decider.options(), goals.other_sides(demands, set(), self._flipped)
        yield from filter(None, itertools.chain(*itertools.zip_longest(*groups)))
        yield from (*decider.float_types(), *goals.edges(demands, self._check.workspace))

    def _aimed(self, node: Node) -> Iterator[Decision]:
        """Changes to one, and then to several, of the options that an unreached access needs."""
        decider, seen = Decider(self._tree.signature, node.demands), set[frozenset[str]]()
        for code in self._unreached():
            if (names := frozenset(code.names)) not in seen:
                seen.add(names)
                yield from (*decider.options(names), *decider.together(code.guarding))

    def _unreached(self) -> Iterator[Slice]:
        check = self._check
        for access in (each for function in check.outline.functions for each in function.accesses):
            is_unreached = check.verdict_at(access.span) == "unreached"
            if is_unreached and (code := slice_at(check.outline.tree, access.span.line)):
                yield code

    def _accepted(self, parent: Node, decision: Decision) -> Node | None:
        """The child, mended if need be. One that fails through the code's fault is reported."""
        if (node := self._tree.child(parent, decision)) is None:
            return None
        is_judged = decision.subject not in goals.ONLY_COMPILED
        mended = self._tree.mended(node, _MENDS * is_judged, decision)
        if failure := failure_of(self._tree, node, mended, parent, decision):
            self._check.fail(failure)
        if mended.failure or not is_judged:
            return None
        self._trials.follow(mended.demands)
        return mended

    def _ragged(self, real: Demands) -> Node | None:
        """Where some ties are misread, others may be too, so none of them sets its sizes."""
        resizer = self._trials.resizer(real)
        node = self._made(resizer.renamed()) if real.family.misread else None
        if node and not has_doubts(node.demands):
            self._examiner.report(demands := node.demands.with_lessons(is_fit=True))
            return replace(node, demands=demands)
        return self._made(resizer.ragged())

    def _batched(self, node: Node) -> Node:
        other = self._made(self._trials.resizer(node.demands).batched())
        return other if other and not has_doubts(other.demands) else node

    def _made(self, family: Family | None) -> Node | None:
        node = family and self._tree.mended(self._tree.node(family), _MENDS)
        if not node or node.failure:
            return None
        self._is_new(node.demands)
        self._trials.follow(node.demands)
        return node

    def _examined(self, node: Node) -> Generator[Reason, None, Node]:
        yield from self._examiner.examine((node := self._reported(node)).demands)
        return node

    def _reported(self, node: Node) -> Node:
        missing, node = self._check.unreached(), self._tree.fitted(node)
        self._examiner.report(demands := node.demands)
        if self._check.unreached() < missing and demands.attempt.is_partial:
            self._examiner.report(demands := self._trials.run(node.family, "all"))
        self._trace(demands)
        return replace(node, demands=demands)

    def _trace(self, demands: Demands) -> None:
        for checked in demands.attempt.checked:
            self._check.trace(replace(checked, premises=demands.premises))

    def _is_new(self, demands: Demands) -> bool:
        """Whether it runs code, or passes a layout, that no examined call did."""
        forms = {_form(checked.launch) for checked in demands.attempt.checked}
        is_new = not forms <= self._examiner.forms
        self._examiner.forms |= forms
        return is_new

    def _presume(self, seed: Demands) -> None:
        """Report at most one unchecked presumption about a layout, and one about sizes."""
        if _is_faulty(seed):
            return
        family, sliced = seed.family, list[tuple[str, Family | None]]()
        for name, value in family.call.arguments.items():
            is_floats = isinstance(value, Tensor) and not value.holds_indices
            if isinstance(value, Tensor) and is_floats and len(value.axes) > 1:
                call = family.call.with_part(name, value.sliced())
                sliced += [(name, replace(family, call=call))] * value.is_contiguous
        self._breach("layout", iter(sliced[:1]))  # the first matrix is the one most often sliced
        resizer = self._trials.resizer(seed)
        unequal = ((text, resizer.meeting(~c, *seed.path)) for text, c in goals.presumed(seed))
        self._breach("precondition", (each for each in unequal if each[1]))

    def _breach(self, kind: BreachKind, calls: Iterator[tuple[str, Family | None]]) -> None:
        for subject, family in itertools.islice(calls, _MOST_PRESUMED):
            other = self._trials.accepted(family)
            for span, visit in self._examiner.visits(other.attempt.checked if other else ()):
                is_quiet = visit.checked.facts.broken or self._check.verdict_at(span) != "safe"
                if other and visit.access.fault and not is_quiet:
                    call = other.family.call
                    self._check.breach(Breach(kind, span, call, visit, visit.checked, subject))
                    return

    def _is_entry(self, seed: Family) -> bool:
        """Whether nothing else in its file calls the function."""
        outline = self._check.workspace.outline(seed.call.path)
        names = (n.id for n in ast.walk(outline.tree) if isinstance(n, ast.Name)) if outline else ()
        return not seed.call.grid and seed.call.function not in names


def _all_at_once(conditions: list[Condition]) -> Iterator[Decision]:
    """The sizes that give several tiles, as far as they are known when it is asked."""
    yield from [Decision("size", "", all_of(conditions))] if conditions else ()


def _is_faulty(demands: Demands) -> bool:
    return any(checked.faulty for checked in demands.attempt.checked)


def _form(launch: Launch) -> object:
    integers = (a.value for a in launch.arguments if isinstance(a, Scalar) and type(a.value) is int)
    ragged = tuple(value % 16 > 0 for value in integers)
    return code_digest(launch.ir), ragged, tuple(view.is_contiguous for view in launch.views)
