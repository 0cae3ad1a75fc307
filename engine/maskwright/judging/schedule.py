"""The order in which the oracles get a wrapper's calls."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from maskwright.judging import (
    cases,
    committed,
    extremes,
    gradients,
    invariance,
    outputs,
    splits,
    variants,
)
from maskwright.judging.cases import is_wide
from maskwright.judging.declarations import PREFIX
from maskwright.judging.drawn_values import Inputs
from maskwright.judging.hearing import Hearing, Test
from maskwright.judging.outcomes import Runner, Side, side_of
from maskwright.judging.references import Reference
from maskwright.launches.evidence.parameters import Signature
from maskwright.launches.families.family import Family
from maskwright.launches.search.tree import Tree
from maskwright.launches.search.trials import Trials
from maskwright.model.call import Call
from maskwright.model.launch import Place
from maskwright.model.mismatch import Oracle
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import Edit, Fix, Span, WrapperSummary
from maskwright.workspace.digests import definition
from maskwright.workspace.outline import Outline

_MOST_TRIED = 4  # calls on which a reference that was only found may agree
_ENOUGH_ELEMENTS, _QUICK_ELEMENTS = 1000, 1 << 17
_TILE = 16
_MOST_DIFFERENCED, _MOST_UNREFERENCED = 3, 8


class Tally(NamedTuple):
    """What came of judging a wrapper, without places, so that it outlasts edits."""

    reference: str
    declaration: str
    calls: tuple[tuple[str, int], ...]
    gap: Reason | None


class Schedule:
    def __init__(
        self,
        trials: Trials,
        runner: Runner,
        signature: Callable[[Call], Signature],
        outline: Outline,
        function: str,
        references: list[Reference],
        families: list[Family],
        old: Side | None,
    ) -> None:
        """`old` is its committed version, if that differs."""
        self.old, self.paths = old, {each.path for each in references if each.path}
        self._signature = signature
        self.function, self.references, self.families = function, references, families
        self._check, self._outline = trials.check, outline
        self.path = path = outline.source.path
        node = definition(self._outline.tree, function.removesuffix(".apply"))
        assert node
        self._node, self._counting = node, [each for each in references if each.is_declared]
        wrapper = side_of(function, trials.replayer.namespaces[path])
        self.hearing = Hearing(trials, runner, wrapper, Place(path, node.lineno))

    def steps(self) -> Iterator[bool]:
        """Yields after each piece of work. It ends at the first warning."""
        for _ in self._work():
            if self.hearing.is_disputed:
                return
            yield True

    def tally(self) -> Tally:
        hearing, first = self.hearing, next(iter(self._counting), None)
        calls = tuple((each.value, hearing.passed[each]) for each in Oracle if hearing.passed[each])
        if any(each.code == "changed-result" for each in hearing.disputes):
            calls = tuple(each for each in calls if each[0] != Oracle.COMMITTED.value)
        text = first.text if first and not first.is_declared else ""
        is_settled = hearing.gap == Why.NOT_SMOOTH() and hearing.passed[Oracle.DIFFERENCE]
        gap = None if is_settled else hearing.gap
        return Tally(first.side.name if first else "", text, calls, gap)

    def summary(self, tally: Tally) -> WrapperSummary:
        source, node = self._outline.source, self._node
        column = source.line(node.lineno).find(f" {node.name}") + 2
        span = Span(source.path, node.lineno, column, node.lineno, column + len(node.name))
        line = min(each.lineno for each in (node, *node.decorator_list))
        indent = source.line(line).removesuffix(source.line(line).lstrip(" \t"))
        edit = Edit(Span(source.path, line, 1, line, 1), f"{indent}{PREFIX}{tally.declaration}\n")
        fix = Fix(f"Declare `{tally.reference}` as the reference of `{self.function}`", (edit,))
        return WrapperSummary(
            span,
            self.function,
            tally.reference,
            tally.calls,
            self.hearing.is_disputed,
            tally.gap,
            fix if tally.declaration else None,
        )

    def _work(self) -> Iterator[object]:
        hearing = self.hearing
        if not (families := self._computable()):
            hearing.gap = Why.NO_SOUND_CALL()
            return
        first = hearing.run(families[0].call, Inputs())
        if not (first.failure or first.results):
            hearing.gap = Why.NO_RESULTS()
            yield from self._with_references(families[:1]) if self._counting else ()
            return
        if not any(each.known.any() for each in first.results.values()):
            hearing.gap = first.gap
            if not self._counting:
                return
        widest = next(
            filter(is_wide, families[::-1] if families[0].is_real else families), families[0]
        )
        families[1:1] = variants.more_general(hearing.trials, widest)
        richest = min(families, key=_cost)
        for tiny in (richest, *families[: families[0] is not richest]) if self.references else ():
            families[1:1] = variants.enlarged(hearing.trials, tiny)
        yield from self._with_references(families)
        if self.old:
            yield from self._with_committed(self.old, families)
        if first.launches or len(families) > 1:
            yield from self._without_references(families)

    def _computable(self) -> list[Family]:
        """The user's calls and those in float32 first, since that shows the smallest errors."""
        trials = self.hearing.trials
        noted = (
            replace(each, evidence=each.evidence._replace(has_callers=reading.has_callers))
            for each in self.families
            for reading in [self._signature(each.call).reading]
        )
        known = sorted(noted, key=lambda each: not (each.is_real or is_wide(each)))
        found = list(filter(None, (variants.small_enough(trials, each) for each in known)))
        is_costly = all(cases.elements(each.call) > _QUICK_ELEMENTS for each in found)
        if known and (is_costly or len(found) < len(known)):
            found[:0] = filter(None, [variants.modest(trials, max(known, key=is_wide))])
        return found

    def _with_other_options(self, base: Family, known: list[Family]) -> Iterator[Family]:
        if self._check.job.settings.infer:
            tree = Tree(self.hearing.trials, self._signature(base.call))
            for family in variants.with_other_options(tree, base, known):
                known.append(family)
                yield family

    def _with_committed(self, old: Side, families: list[Family]) -> Iterator[object]:
        for family in families:
            if all(each.code != "changed-result" for each in self.hearing.disputes):
                test = partial(committed.against_committed, old)
                yield self._hold("changed-result", Oracle.COMMITTED, test, family)

    def _with_references(self, families: list[Family]) -> Iterator[object]:
        hearing = self.hearing
        for reference in () if self._counting else self.references:
            for family in islice(
                self._told(reference, families), _MOST_TRIED * (not self._counting)
            ):
                sides = filter(None, (hearing.wrapper, self.old))
                agreeing = (outputs.agrees(reference, hearing, family.call, s) for s in sides)
                if any(agreeing):
                    self._counting = [reference.confirmed_by(family.call)]
                    break
                yield None
        for reference in self._counting:
            yield from self._with_reference(reference, families)
        if not (hearing.passed[Oracle.REFERENCE] or hearing.gap):
            reasons = (outputs.why_unused(r, hearing, families[0].call) for r in self.references)
            hearing.gap = next(filter(None, reasons), None)

    def _told(self, reference: Reference, families: list[Family]) -> Iterator[Family]:
        """The calls that a reference can be told, and the cheapest with more defaults."""

        def failure(family: Family) -> Reason | None:
            return self.hearing.run(family.call, Inputs(), reference.side).failure

        def untold(family: Family) -> str:
            why = failure(family)
            return str(why.args[1]) if why and why.why is Why.REFERENCE_UNFIT else ""

        plain: Family | None = min(families, key=lambda each: (not each.is_real, _cost(each)))
        for each in filter(lambda each: not untold(each), cases.untried_first(families)):
            plain, why = None if each is plain else plain, failure(each)
            is_refused = why and why.why is Why.RESULT_RAISED
            yield (is_refused and variants.in_whole_chunks(self.hearing.trials, each)) or each
        while plain and (name := untold(plain)):
            signature = self._signature(plain.call)
            plain = variants.with_default(self.hearing.trials, signature, plain, name)
        if plain:
            families.append(plain)
            yield plain

    def _with_reference(self, reference: Reference, families: list[Family]) -> Iterator[object]:
        """A backward pass costs most, so all but the first wait for every option's outputs."""
        agreeing: list[Family] = []

        def calls() -> Iterator[Family]:
            yield from self._told(reference, families)
            base = min(agreeing, key=_cost, default=None)
            yield from self._with_other_options(base, families) if base else ()

        def backward(some: list[Family]) -> Iterator[object]:
            test = partial(gradients.against_gradients, reference)
            for family in (each for each in some if each.call.gradients is not None):
                yield self._hold("wrong-gradient", Oracle.GRADIENT, test, family)

        forward = partial(outputs.against_reference, reference)
        for family in map(variants.for_reference, calls()):
            # The tests have a reference of their own for this call, so this is another function.
            is_tested = family.is_from_test and family.call == family.original and not self.old
            if (
                reference.is_loose
                and is_tested
                and outputs.differs(reference, self.hearing, family)
            ):
                self._counting, self.references = [], []
                del self.hearing.passed[Oracle.REFERENCE], self.hearing.passed[Oracle.GRADIENT]
                return
            yield (has_passed := self._hold("wrong-result", Oracle.REFERENCE, forward, family))
            agreeing += [family] * has_passed
            yield from backward(agreeing) if has_passed and len(agreeing) == 1 else ()
        yield from backward(sorted(agreeing[1:], key=_is_round))

    def _without_references(self, families: list[Family]) -> Iterator[object]:
        passed, code = self.hearing.passed, "unstable-result"
        unstable = partial(self._hold, code)
        reference = self._counting[0] if passed[Oracle.REFERENCE] else None
        # The search's calls have ragged sizes, which the user's may not.
        typical = max(
            families[:8],
            key=lambda f: (len(f.tensors) > 0, f.call.gradients is not None, not f.is_real),
        )
        yield unstable(Oracle.FINITE, extremes.for_nan, typical) if not reference else None
        most = 0 if passed[Oracle.GRADIENT] else _MOST_DIFFERENCED
        trained = islice(variants.trained(self.hearing.trials, families), most)
        for family in islice(trained, 1):
            yield self._hold(
                "wrong-gradient", Oracle.DIFFERENCE, gradients.against_differences, family
            )
        yield unstable(Oracle.REPEAT, invariance.when_run_again, typical)
        yield unstable(Oracle.CONFIG, invariance.with_other_configs, typical)
        for name, odd in splits.with_odd_options(self._signature(typical.call), typical):
            yield unstable(Oracle.SPLIT, partial(splits.against_round_values, name), odd)
        half = next((each for each in families if _first_type(each) == "float16"), None)
        for family in filter(None, (half, typical if reference and typical is not half else None)):
            large = partial(extremes.with_large_values, reference)
            yield self._hold("wrong-result" if reference else code, Oracle.RANGE, large, family)
        if reference and (wide := list(filter(is_wide, families[:8]))):
            scaled = partial(extremes.at_other_scales, reference)
            yield self._hold("wrong-result", Oracle.RANGE, scaled, min(wide, key=_cost))
        yield unstable(Oracle.LAYOUT, invariance.in_other_layouts, typical)
        if typical.call.gradients is not None:
            yield unstable(Oracle.LAYOUT, invariance.with_transposed_gradients, typical)
        yield unstable(Oracle.UNUSED, invariance.with_nan_in_unused_memory, typical)
        for family in () if reference else families[:_MOST_UNREFERENCED]:
            yield family is typical or unstable(Oracle.FINITE, extremes.for_nan, family)
        for family in trained:
            yield self._hold(
                "wrong-gradient", Oracle.DIFFERENCE, gradients.against_differences, family
            )

    def _hold(self, code: str, oracle: Oracle, test: Test, family: Family) -> bool:
        # Gradients are compared only where the outputs agree.
        is_wanted = code not in self._check.job.settings.ignore or oracle is Oracle.REFERENCE
        return is_wanted and self.hearing.hold(oracle, test, family)


def _cost(family: Family) -> tuple[int, bool, int]:
    """Least for a small call in float32 that still has enough values."""
    count = cases.elements(family.call)
    return max(_ENOUGH_ELEMENTS - count, 0), not is_wide(family), count


def _is_round(family: Family) -> bool:
    """Whether its sizes fill their tiles, as those that its author has tried mostly do."""
    return all(n < _TILE or n % _TILE == 0 for n in family.values.values())


def _first_type(family: Family) -> str:
    return next((each.dtype for each in family.call.tensors() if not each.holds_indices), "")
