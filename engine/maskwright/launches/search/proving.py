"""Proves the accesses of a call for all sizes, or solves for a call that breaks one."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence

from maskwright.analysis.proofs.equalities import replacements
from maskwright.analysis.proofs.prover import Prover, limits, pins
from maskwright.ir.locations import code_digest
from maskwright.launches.families.demands import Demands, form_of
from maskwright.launches.search.blame import blamed
from maskwright.launches.search.requires import Scope
from maskwright.launches.search.trials import Trials
from maskwright.model.call import Call
from maskwright.model.launch import Launch, Scalar
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import Proof, Span
from maskwright.model.results import AnalysedLaunch, Breach, SiteAccess
from maskwright.model.sizes import TRUE, Condition, Size
from maskwright.model.traces import is_free
from maskwright.recording.signatures import find, parameters_of

_MOST_SOLVED = 4  # calls that the solver names, for each call that is examined
_TURN = 150  # steps, after which other calls get theirs
_Site = tuple[Span, object]  # an access, and the line that launches it


class Examiner:
    def __init__(self, trials: Trials) -> None:
        self.trials, self._check = trials, trials.check
        self.forms: set[object] = set()  # of the launches that have been examined
        self._broken: set[Span] = set()
        self._proved: dict[_Site, bool] = {}  # whether around a call of the user's

    def visits(self, launches: Iterable[AnalysedLaunch]) -> Iterator[tuple[Span, SiteAccess]]:
        for checked in launches:
            for index, access in enumerate(checked.facts.accesses):
                span = self._check.workspace.span_of(checked.launch, access)
                yield span, SiteAccess(checked, index, access)

    def has_unproved(self, demands: Demands) -> bool:
        sites = self._sites(demands)
        return any(not (self._is_proved(s, demands) or self._is_broken(s[0])) for s in sites)

    def examine(self, demands: Demands) -> Iterator[Reason]:
        """Prove what can be, and make the calls for which the solver says that the rest breaks."""
        ends = yield from self.proving(demands)
        left = _MOST_SOLVED
        for span, condition in ends.items():
            if condition and left and not self._is_broken(span):
                yield Why.SEARCHING(demands.family.call.function)
                family = self.trials.resizer(demands).meeting(condition, wanted=demands.coverage)
                if other := self.trials.accepted(family):
                    left -= 1
                    was_unreached = self._is_unreached(span)
                    self.report(other)
                    if was_unreached and not self._is_unreached(span):
                        yield from self.examine(other)
        # The solver cannot vary a size that is a constexpr.
        is_tight = not all(each.holds(demands.family.values) for each in demands.slack)
        if is_tight and any(each and not self._is_broken(span) for span, each in ends.items()):
            resizer = self.trials.resizer(demands)
            if other := self.trials.accepted(resizer.meeting(*demands.slack)):
                self.report(other)

    def proving(self, demands: Demands) -> Generator[Reason, None, dict[Span, Condition | None]]:
        """Returns the sizes at which each unproved site may break, or each unreached one run.

        A proof speaks of the path of the first call for which it holds, the user's if any.
        """
        sites = self._sites(demands)
        provers: dict[object, Prover] = {}
        open_ends: dict[Span, Condition | None] = {}
        proved: dict[_Site, dict[Prover, None]] = {}
        turn = self.trials.steps
        for site, visits in sites.items():
            span = site[0]
            used: dict[Prover, None] | None = {}
            for visit in visits:
                if self.trials.steps > turn + _TURN or self.trials.is_spent:
                    yield Why.PROVING(demands.family.call.function)
                    turn = self.trials.steps
                checked, launch = visit.checked, visit.checked.launch
                is_decided = self._is_broken(span) or (open_ends.get(span) and used is None)
                if is_decided or not launch.origins or checked.doubts:
                    used = None
                    continue
                if (key := form_of(launch)) not in provers:
                    known = checked.facts.written, demands.premises, self.trials.solver
                    provers[key] = Prover(launch, *known)
                prover, access = provers[key], provers[key].kernel.accesses[visit.number]
                if visit.access.fault or not prover.proves(access):
                    used, open_ends[span] = None, prover.breaking(access)
                elif not _is_reached(visit) and self._is_unreached(span):
                    open_ends.setdefault(span, prover.reaching(access))
                if used is not None:
                    used[prover] = None
            if used and any(map(_is_reached, visits)) and not self._is_proved(site, demands):
                proved[site] = used
        if proved and demands.attempt.is_partial:
            if not (
                whole := self.trials.run(demands.family, "all", patient=True)
            ).attempt.is_partial:
                return (yield from self.proving(whole))
        elif proved and (scope := self._scope(demands)):
            proofs = {each: _proof(demands, scope, each) for each in {*map(tuple, proved.values())}}
            for key, used in proved.items():
                if (proof := proofs[tuple(used)]) and not self._is_proved(key, demands):
                    self._proved[key] = demands.family.is_real
                    self._check.prove(key[0], sites[key][0].checked.launch, proof)
        return open_ends

    def _scope(self, demands: Demands) -> Scope | None:
        """None if the call cannot be stated, or runs otherwise with plain numbers."""
        call, replayer = demands.family.call, self.trials.replayer
        target = find(replayer.namespace(call.path), call.function)
        scope = Scope(demands.family, demands.attempt, parameters_of(target) or [])
        if not scope.is_sayable:
            return None
        plain = self.trials.attempt(demands.family, "first")
        traced = {_numbers_of(each.launch) for each in demands.attempt.checked}
        is_alike = all(_numbers_of(each.launch) in traced for each in plain.checked)
        return scope if is_alike and plain.kernels == demands.attempt.kernels else None

    def _sites(self, demands: Demands) -> dict[_Site, list[SiteAccess]]:
        sites: dict[_Site, list[SiteAccess]] = {}
        for span, visit in self.visits(demands.attempt.checked):
            sites.setdefault((span, visit.checked.launch.stack[:1]), []).append(visit)
        return sites

    def _is_proved(self, site: _Site, demands: Demands) -> bool:
        return site in self._proved and (self._proved[site] or not demands.family.is_real)

    def report(self, demands: Demands) -> None:
        """Hand over what a made-up call shows."""
        launches = blamed(self.trials, demands)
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


def _numbers_of(launch: Launch) -> object:
    layouts = tuple((view.shape, view.strides) for view in launch.views)
    integers = tuple(a for a in launch.arguments if type(a) is Scalar and type(a.value) is int)
    return code_digest(launch.ir), launch.grid, layouts, integers


def _proof(demands: Demands, scope: Scope, provers: Sequence[Prover]) -> Proof | None:
    """None if it rests on more than a call can state, or leaves no size free."""
    family, values = demands.family, dict(demands.family.values)
    ties, fixed, small = list(demands.granted), list[Condition](), list[Condition]()
    for prover in provers:
        origins, launch = prover.origins, prover.launch
        # Triton gives a smaller integer a narrower type.
        is_wide = any(abs(size.value(origins.values)) >> 31 for size in origins.integers.values())
        if origins.follows_data or is_wide or prover.promises is None:
            return None
        ties, fixed, small = ties + prover.promises, fixed + pins(launch), small + limits(launch)
    if any(map(is_free, fixed)):
        return None
    equal = replacements([*ties, *fixed, *demands.path], values)
    if not any(equal.get(symbol, Size.of(symbol)).symbols for symbol in family.values):
        return None
    return scope.proof(ties, fixed, small)
