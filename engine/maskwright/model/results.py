"""Analysed launches, and what they add up to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Literal, NamedTuple

from maskwright.model.call import Call, Tensor
from maskwright.model.facts import AccessFacts, Fault, LaunchFacts, Verdict, worst_verdict
from maskwright.model.journal import Journal
from maskwright.model.launch import CompileFailure, KernelId, Launch, Place, View
from maskwright.model.mismatch import Dispute, Mismatch
from maskwright.model.reasons import Reason
from maskwright.model.report import Failure, FailureKind, LaunchSource, Proof, Span
from maskwright.model.traces import Guard, Premises

# How many of a kernel's autotune configs are lowered and analysed.
Configs = Literal["all", "first", "none"]


@dataclass(frozen=True, eq=False)
class AnalysedLaunch:
    launch: Launch
    facts: LaunchFacts
    key: str  # equal for launches that analysis cannot tell apart
    source: LaunchSource
    call: str  # the example, test or inferred call behind it; empty for a script
    doubts: tuple[Reason, ...] = ()  # those that `facts` allows for
    premises: Premises | None = None  # of the made-up call behind it

    @property
    def is_made_up(self) -> bool:
        """Whether the search chose its call, and not the user."""
        return self.source == "inferred"

    @property
    def faulty(self) -> bool:
        return any(access.fault for access in self.facts.accesses)

    @property
    def is_sound(self) -> bool:
        """Whether a GPU would touch just what the analysis says."""
        return not (self.faulty or self.doubts or self.facts.broken)

    def doubted(self, doubts: Mapping[int, Reason]) -> "AnalysedLaunch":
        """A copy in which the accesses with these indices are `unknown`."""
        accesses = tuple(
            replace(each, verdict="unknown", reason=doubts[at], fault=None)
            if at in doubts
            else each
            for at, each in enumerate(self.facts.accesses)
        )
        facts = replace(self.facts, accesses=accesses)
        return replace(self, facts=facts, doubts=(*self.doubts, *doubts.values()))


@dataclass
class Attempt:
    """What came of running some of the user's code."""

    source: LaunchSource
    label: str = ""
    checked: list[AnalysedLaunch] = field(default_factory=list)
    refused: list[tuple[KernelId, CompileFailure]] = field(default_factory=list)
    kernels: list[KernelId] = field(default_factory=list)  # all that it launched, in order
    is_partial: bool = False  # some launch or autotune config of the file was not analysed
    error: BaseException | None = None
    journal: Journal = field(default_factory=Journal)


@dataclass(kw_only=True)
class CallAttempt(Attempt):
    """What came of making a described call. Its launches count only once they are kept."""

    call: Call
    journal: Journal = field(default_factory=lambda: Journal(is_made_up=True))
    guards: tuple[Guard, ...] = ()  # of a traced call, the latest last
    floats: set[str] = field(default_factory=set)  # its float arguments that decided something
    outputs: list[Tensor] = field(default_factory=list)  # those that take a gradient
    is_unfinished: bool = False  # after some launches it needed what this machine lacks
    doubt: Reason | None = None  # why it may have gone otherwise than on the user's machine


class Run(NamedTuple):
    """An attempt whose journal the rules may read."""

    journal: Journal
    launches: Sequence[AnalysedLaunch]  # as `Attempt.checked`
    call: Call | None = None  # where it is made up
    is_presumed: bool = (
        False  # its sizes may break what the wrapper presumes, such as that they divide
    )
    has_callers: bool = False  # in its package, which know what it leaves unwritten
    invents_indices: bool = False  # so what they leave out tells nothing of the code

    def is_invented(self, checked: AnalysedLaunch) -> bool:
        """Whether made-up indices decide what a launch touches."""
        return self.invents_indices and bool(checked.facts.read)


class SiteAccess(NamedTuple):
    """One access of one launch."""

    checked: AnalysedLaunch
    number: int  # its index in `facts.accesses`, and among the IR kernel's accesses
    access: AccessFacts

    @property
    def first_fault(self) -> str:
        """Equal for accesses that first go out of bounds in the same lane of one launch."""
        fault = self.access.fault
        return f"{self.checked.key} {fault.program} {fault.lane}" if fault else ""


@dataclass(frozen=True)
class SiteResult:
    span: Span
    visits: tuple[SiteAccess, ...]

    @cached_property
    def verdict(self) -> Verdict:
        return worst_verdict(visit.access.verdict for visit in self.visits)

    @cached_property
    def faults(self) -> list[SiteAccess]:
        return [visit for visit in self.visits if visit.access.fault]


BreachKind = Literal["sizes", "layout", "precondition"]


class Breach(NamedTuple):
    """A fault in a call that the search made up, confirmed by running it."""

    kind: BreachKind
    span: Span
    call: Call
    visit: SiteAccess
    typical: AnalysedLaunch  # a faulty launch whose sizes are not so small as to match by chance
    subject: str = ""  # the tensor whose layout, or the condition that, was presumed


@dataclass(frozen=True)
class Results:
    """What a check of one file has found up to some moment."""

    path: str
    launches: Mapping[AnalysedLaunch, int]  # how often each was made; 0 for those of the search
    sites: Mapping[Span, SiteResult]
    failures: tuple[Failure, ...]
    # For each site, by the line that launches its kernel.
    proofs: Mapping[Span, Mapping[tuple[Place, ...], Proof]] = field(default_factory=dict)
    breaches: tuple[Breach, ...] = ()
    runs: tuple[Run, ...] = ()  # the user's own first
    # One launch with origins, for each kernel and line that launches it.
    traced: Mapping[tuple[KernelId, tuple[Place, ...]], AnalysedLaunch] = field(
        default_factory=dict
    )
    disputes: tuple[Dispute, ...] = ()
    mismatches: tuple[Mismatch, ...] = ()  # in the project's tests
    also_traced: tuple[AnalysedLaunch, ...] = ()  # which reach other accesses, or more tiles

    def proof_of(self, span: Span) -> Proof | None:
        """None unless the site is proved for each line that launches it, and never faulted."""
        site, proofs = self.sites[span], self.proofs.get(span, {})
        is_broken = any(each.span == span and each.kind == "sizes" for each in self.breaches)
        lines = [v.checked.launch.stack[:1] for v in site.visits if v.access.verdict == "safe"]
        is_proved = site.verdict == "safe" and not is_broken and proofs.keys() >= set(lines)
        return proofs[lines[0]] if is_proved else None

    def failed(self, *kinds: FailureKind) -> list[Failure]:
        return [failure for failure in self.failures if failure.kind in kinds]

    @cached_property
    def kernels(self) -> dict[KernelId, list[AnalysedLaunch]]:
        """The launches of each kernel that do any work: real before guessed, then large first."""
        grouped: dict[KernelId, list[AnalysedLaunch]] = {}
        for checked in sorted(self.launches, key=self._rank):
            if self.launches[checked] and any(access.lanes for access in checked.facts.accesses):
                grouped.setdefault(checked.launch.kernel, []).append(checked)
        return grouped

    def _rank(self, checked: AnalysedLaunch) -> tuple[bool, bool, bool, int, int]:
        launch = checked.launch
        return (
            launch.kernel.place.path != self.path,
            checked.is_made_up,
            prod(launch.grid) == 1,
            -sum(access.active_lanes for access in checked.facts.accesses),
            -prod(launch.grid),
        )


class Overrun(NamedTuple):
    """A faulty access of one launch."""

    checked: AnalysedLaunch
    access: AccessFacts
    fault: Fault

    @property
    def view(self) -> View:
        return self.checked.launch.views[self.fault.view]
