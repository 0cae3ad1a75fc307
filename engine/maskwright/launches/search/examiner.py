"""Proves the accesses of a call for all sizes, or solves for a call that breaks one."""

from collections.abc import Iterable, Iterator, Mapping

from maskwright.analysis.proofs.equalities import replacements
from maskwright.analysis.proofs.prover import Prover, pins
from maskwright.ir.locations import code_digest
from maskwright.launches.families.demands import Demands, form_of
from maskwright.launches.families.trials import Trials
from maskwright.model.budget import Budget
from maskwright.model.call import Call
from maskwright.model.launch import Launch, Scalar
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import Proof, Span
from maskwright.model.results import AnalysedLaunch, Breach, SiteAccess
from maskwright.model.sizes import TRUE, Condition, Size
from maskwright.model.traces import is_free
from maskwright.recording.spelling import spell_call

_MOST_SOLVED = 4  # calls that the solver names, for each call that is examined
_TURN_S = 1.5  # of processor time


class Examiner:
    def __init__(self, trials: Trials) -> None:
        self.trials, self._check = trials, trials.check
        self.unfinished: list[Iterator[Reason]] = []
        self._reached: set[Span] = set()  # by a call that was examined
        self._broken: set[Span] = set()
        self._forms: set[object] = set()

    def visits(self, launches: Iterable[AnalysedLaunch]) -> Iterator[tuple[Span, SiteAccess]]:
        for checked in launches:
            for index, access in enumerate(checked.facts.accesses):
                span = self._check.workspace.span_of(checked.launch, access)
                yield span, SiteAccess(checked, index, access)

    def is_new(self, demands: Demands) -> bool:
        """Whether it runs code, or passes a layout, that no examined call did."""
        forms = {_code_and_layouts(checked.launch) for checked in demands.attempt.checked}
        is_new = not forms <= self._forms
        self._forms |= forms
        return is_new

    def has_unproved(self, demands: Demands) -> bool:
        proved = self._check.results.proofs
        spans = (span for span, _ in self.visits(demands.attempt.checked))
        return any(span not in proved and not self._is_broken(span) for span in spans)

    def examine(self, demands: Demands, only_round: bool) -> None:
        """What does not fit in one turn is left in `unfinished`, so that other calls get theirs."""
        turns = self._proving(demands, only_round)
        if next(turns, None):
            self.unfinished.append(turns)

    def _proving(self, demands: Demands, only_round: bool) -> Iterator[Reason]:
        """The first call that reaches a site is the one whose path its proof speaks of."""
        sites: dict[Span, list[SiteAccess]] = {}
        for span, visit in self.visits(demands.attempt.checked):
            sites.setdefault(span, []).append(visit)
        reached = {s for s, each in sites.items() if any(map(_is_reached, each))}
        first, self._reached = reached - self._reached, self._reached | reached
        provers: dict[object, Prover] = {}
        open_ends: dict[Span, Condition | None] = {}
        turn = Budget(_TURN_S)
        for span, visits in sites.items():
            proof, is_proved = None, True
            for visit in visits:
                if not turn.left:
                    yield Why.PROVING(demands.family.call.function)
                    turn.renew()
                checked, launch = visit.checked, visit.checked.launch
                if (
                    self._is_broken(span)
                    or self.trials.spent
                    or (open_ends.get(span) and not is_proved)
                ):
                    is_proved = False
                    break
                if not launch.origins or checked.doubts:
                    is_proved = False
                    continue
                if (key := form_of(launch)) not in provers:
                    known = checked.facts.written, demands.premises, self.trials.solver
                    provers[key] = Prover(launch, *known)
                prover, access = provers[key], provers[key].kernel.accesses[visit.number]
                if visit.access.fault or not prover.proves(access):
                    is_proved, open_ends[span] = False, prover.breaking(access)
                elif _is_reached(visit):
                    proof = proof or _proof(demands, launch)
                elif self._is_unreached(span):
                    open_ends.setdefault(span, prover.reaching(access))
            if proof and is_proved and span in first:
                self._check.prove(span, proof)
            elif not is_proved:
                self._reached.add(span)
        self._follow(demands, open_ends, only_round)

    def _follow(
        self, demands: Demands, ends: dict[Span, Condition | None], only_round: bool
    ) -> None:
        """Run the calls that the solver names. Only what a run confirms is reported."""
        left = _MOST_SOLVED
        for span, condition in ends.items():
            if condition and left and not (self._is_broken(span) or self.trials.spent):
                family = self.trials.resizer(demands).meeting(condition, wanted=demands.coverage)
                if other := self.trials.accepted(family):
                    left -= 1
                    was_unreached = self._is_unreached(span)
                    self.report(other, only_round)
                    if was_unreached and not self._is_unreached(span):
                        self.examine(other, only_round)

    def report(self, demands: Demands, only_round: bool) -> None:
        """Hand over what a made-up call shows."""
        launches = self.trials.blamed(demands, only_round)
        if not only_round:
            self.trials.follow(demands)
        faults = {
            s: v for s, v in self.visits(launches) if v.access.fault and not self._is_broken(s)
        }
        smallest = self._smallest(demands, faults) if faults else {}
        for span, typical in faults.items():
            self._broken.add(span)
            call, visit = smallest.get(span, (demands.family.call, typical))
            self._check.breach(Breach("sizes", span, call, visit, typical.checked))
        for checked in launches if self._check.job.settings.infer else ():
            self._check.keep_searched(checked)

    def _smallest(
        self, demands: Demands, faults: Mapping[Span, SiteAccess]
    ) -> dict[Span, tuple[Call, SiteAccess]]:
        """The smallest call of all may do; or else the smallest with the same constexprs."""
        found: dict[Span, tuple[Call, SiteAccess]] = {}

        def conditions() -> Iterator[Condition | None]:
            yield TRUE
            for span, (checked, index, _) in list(faults.items())[:_MOST_SOLVED]:
                if span not in found and checked.launch.origins:
                    known = checked.facts.written, demands.premises, self.trials.solver
                    prover = Prover(checked.launch, *known)
                    yield prover.breaking(prover.kernel.accesses[index])

        for condition in filter(None, conditions()):
            if other := self.trials.accepted(self.trials.resizer(demands).smallest(condition)):
                for span, visit in self.visits(other.attempt.checked):
                    if visit.access.fault and not visit.checked.facts.broken:
                        found.setdefault(span, (other.family.call, visit))
        return found

    def _is_broken(self, span: Span) -> bool:
        return span in self._broken or self._check.verdict_at(span) == "out-of-bounds"

    def _is_unreached(self, span: Span) -> bool:
        return self._check.verdict_at(span) == "unreached"


def _is_reached(visit: SiteAccess) -> bool:
    return visit.access.verdict != "unreached"


def _code_and_layouts(launch: Launch) -> object:
    ragged = tuple(
        a.value % 16 > 0 for a in launch.arguments if isinstance(a, Scalar) and type(a.value) is int
    )
    return code_digest(launch.ir), ragged, tuple(view.is_contiguous for view in launch.views)


def _proof(demands: Demands, launch: Launch) -> Proof | None:
    """None if the path leaves no size free."""
    assert launch.origins
    family = demands.family
    conditions = [
        *dict.fromkeys((*demands.assumed, *pins(launch), *demands.path, *launch.origins.path))
    ]
    equal = replacements(conditions, {**family.values, **launch.origins.values})
    if not any(equal.get(symbol, Size.of(symbol)).symbols for symbol in family.values):
        return None
    said = tuple(
        repr(each) for each in conditions if not is_free(each) and each not in family.domain
    )
    loaded = {layout.source for layout in launch.origins.layouts.values()}
    roles = tuple(each for each in family.roles.items() if each[0] in loaded)
    return Proof(spell_call(family.call), said, roles, any(map(is_free, conditions)))
