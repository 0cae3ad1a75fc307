"""The order in which the oracles get a wrapper's calls."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from maskwright.judging import cases, committed, extremes, gradients, invariance, outputs
from maskwright.judging.declarations import PREFIX
from maskwright.judging.drawn_values import Inputs
from maskwright.judging.hearing import Hearing, Test
from maskwright.judging.outcomes import Runner, Side, side_of
from maskwright.judging.references import Reference
from maskwright.launches.families.family import Family
from maskwright.launches.search.trials import Trials
from maskwright.model.launch import Place
from maskwright.model.mismatch import Oracle
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import Edit, Fix, Span, WrapperSummary
from maskwright.workspace.digests import definition

_MOST_TRIED = 4  # calls on which a reference that was only found may agree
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
        function: str,
        references: list[Reference],
        families: list[Family],
        old: Side | None,
    ) -> None:
        """`old` is its committed version, if that differs."""
        self.old, self.paths = old, {each.path for each in references if each.path}
        self.function, self.references, self.families = function, references, families
        self._check, path = trials.check, families[0].call.path if families else ""
        self._outline = trials.check.workspace.outline(path) or trials.check.outline
        path = self._outline.source.path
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
        families = list(
            filter(None, (cases.small_enough(hearing.trials, f) for f in self.families))
        )
        if not families:
            hearing.gap = Why.NO_SOUND_CALL()
            return
        # float32 shows the smallest errors.
        families.sort(key=lambda each: not (each.is_real or _is_wide(each)))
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
            filter(_is_wide, families[::-1] if families[0].is_real else families), families[0]
        )
        families[1:1] = cases.more_general(hearing.trials, widest)
        families[1:1] = cases.enlarged(hearing.trials, families[0]) if self.references else ()
        yield from self._with_references(families)
        if self.old:
            yield from self._with_committed(self.old, families)
        is_own = self._outline.source.path == self._check.job.path
        if is_own and (first.launches or len(families) > 1):
            yield from self._without_references(families)

    def _with_committed(self, old: Side, families: list[Family]) -> Iterator[object]:
        for family in families:
            if all(each.code != "changed-result" for each in self.hearing.disputes):
                test = partial(committed.against_committed, old)
                yield self._hold("changed-result", Oracle.COMMITTED, test, family)

    def _with_references(self, families: list[Family]) -> Iterator[object]:
        hearing = self.hearing
        for reference in () if self._counting else self.references:
            runs = ((f, hearing.run(f.call, Inputs(), reference.side).failure) for f in families)
            told = (f for f, why in runs if not (why and why.why is Why.REFERENCE_UNFIT))
            for family in islice(told, 0 if self._counting else _MOST_TRIED):
                sides = filter(None, (hearing.wrapper, self.old))
                agreeing = (outputs.agrees(reference, hearing, family.call, s) for s in sides)
                if any(agreeing):
                    self._counting = [reference.confirmed_by(family.call)]
                    break
                yield None
        for family in families:
            for reference in self._counting:
                test = partial(outputs.against_reference, reference)
                yield (has_passed := self._hold("wrong-result", Oracle.REFERENCE, test, family))
                if has_passed and family.call.gradients is not None:
                    test = partial(gradients.against_gradients, reference)
                    yield self._hold("wrong-gradient", Oracle.GRADIENT, test, family)
        if not (hearing.passed[Oracle.REFERENCE] or hearing.gap):
            reasons = (outputs.why_unused(r, hearing, families[0].call) for r in self.references)
            hearing.gap = next(filter(None, reasons), None)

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
        trained = islice(cases.trained(self.hearing.trials, families), most)
        for family in islice(trained, 1):
            yield self._hold(
                "wrong-gradient", Oracle.DIFFERENCE, gradients.against_differences, family
            )
        yield unstable(Oracle.REPEAT, invariance.when_run_again, typical)
        yield unstable(Oracle.CONFIG, invariance.with_other_configs, typical)
        half = next((each for each in families if _first_type(each) == "float16"), None)
        for family in filter(None, (half, typical if reference and typical is not half else None)):
            large = partial(extremes.with_large_values, reference)
            yield self._hold("wrong-result" if reference else code, Oracle.RANGE, large, family)
        if reference and (wide := list(filter(_is_wide, families[:8]))):
            scaled = partial(extremes.at_other_scales, reference)
            yield self._hold("wrong-result", Oracle.RANGE, scaled, max(wide, key=cases.ample))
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


def _first_type(family: Family) -> str:
    return next((each.dtype for each in family.call.tensors() if not each.holds_indices), "")


def _is_wide(family: Family) -> bool:
    return all(t.holds_indices or t.dtype in ("float32", "float64") for t in family.call.tensors())
