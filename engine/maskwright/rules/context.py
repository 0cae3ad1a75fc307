"""All that a rule may know. It changes nothing through it, apart from what is cached."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Protocol, TypeVar

from maskwright.analysis.coverage import covering, exercised_by, reached_by
from maskwright.analysis.hardware.ttgir import Compiled
from maskwright.analysis.written.touched import Reaches, reaches
from maskwright.display.phrases import launch_phrase
from maskwright.ir.flatten import kernel_of
from maskwright.ir.locations import code_digest, place_of
from maskwright.ir.nodes import Access
from maskwright.ir.ops import MOVES
from maskwright.model.budget import Budget, OutOfTime
from maskwright.model.cache import digest
from maskwright.model.launch import KernelId, Launch, Place, View
from maskwright.model.report import Related, Severity, Span, Symptom, Trigger
from maskwright.model.resources import Binary
from maskwright.model.results import (
    AnalysedLaunch,
    Breach,
    BreachKind,
    Results,
    SiteAccess,
)
from maskwright.repair.site import RepairContext
from maskwright.workspace.origins import is_project_file

T = TypeVar("T")
_log = logging.getLogger(__name__)


class Build(Protocol):
    def __call__(self, launch: Launch, changes: Mapping[str, int] | None = None) -> Binary | None:
        """What the compiler makes of a launch; None once its time is up."""


@dataclass(frozen=True)
class Context(RepairContext):
    code: str
    budget: Budget  # work that is started in time may take as long again
    compiled: Mapping[AnalysedLaunch, Compiled]
    build: Build

    def remembered(self, key: object, compute: Callable[[], T]) -> T | None:
        """This rule's earlier result, else a new one; None with no time left, or on a failure."""
        name = f"{self.code}:{digest(key)}"
        stored: list[T] | None = self.cache.load(name)
        if not stored and self.budget.left:
            try:
                self.cache.store(name, stored := [compute()], lasting=True)
            except OutOfTime:
                return None
            except Exception:
                _log.exception("the rule %s failed", self.code)
        return stored[0] if stored else None

    def reach(self, checked: AnalysedLaunch, accesses: Sequence[Access]) -> Reaches:
        """What some accesses touch. Raises OutOfTime."""
        name = f"reach:{digest(checked.key, [access.index for access in accesses])}"
        stored: list[Reaches] | None = self.cache.load(name) if accesses else [{}]
        if not stored:
            stored = [reaches(checked.launch, accesses, self.budget)]
            self.cache.store(name, stored, lasting=True)
        return stored[0]

    def is_here(self, checked: AnalysedLaunch) -> bool:
        """Whether a launch's kernel, or the line that made it, is in the checked file."""
        launch = checked.launch
        return any(each.path == self.job.path for each in (launch.kernel.place, *launch.stack[:1]))

    def traced(self, *more: AnalysedLaunch) -> list[AnalysedLaunch]:
        """A launch with origins and premises, for each line that launches a kernel here."""
        found = (each for each in (*self.results.traced.values(), *more) if each.launch.origins)
        return [each for each in found if self.is_here(each) and not each.launch.doubt]

    def launching_line(self, checked: AnalysedLaunch) -> Span | None:
        """The innermost line of the checked file that leads to a launch, or else its kernel's."""
        places = (*checked.launch.stack, checked.launch.kernel.place)
        here = (place for place in places if place.path == self.job.path)
        return next(map(self.workspace.line_span, here), None)

    def breaches(self, kind: BreachKind) -> list[Breach]:
        """Those at sites that are in bounds in every launch that counts."""
        sites = self.results.sites
        found = (each for each in self.results.breaches if each.kind == kind and each.span in sites)
        return [each for each in found if sites[each.span].verdict != "out-of-bounds"]

    def presumed(self, kind: BreachKind) -> list[Breach]:
        """The first breach of each wrapper."""
        return list({each.call.function: each for each in self.breaches(kind)[::-1]}.values())

    def site(self, checked: AnalysedLaunch, index: int) -> Span:
        return self.workspace.span_of(checked.launch, checked.facts.accesses[index])

    def line_of(self, checked: AnalysedLaunch, label: str) -> Span:
        return self.workspace.line_span(place_of(checked.launch, label))

    def users_place(self, checked: AnalysedLaunch, labels: Sequence[str]) -> Place:
        """The innermost of a node's labels that is not in a library, such as Triton's `tl.sum`."""
        places = (place_of(checked.launch, label) for label in labels)
        return next((p for p in places if is_project_file(p.path)), checked.launch.kernel.place)

    def masked(self, visit: SiteAccess) -> tuple[Related, ...]:
        """The line that makes an access's mask, if that is another than its own."""
        mask = kernel_of(visit.checked.launch.ir).accesses[visit.number].mask
        while mask and mask.op in MOVES:
            mask = mask.args[0]
        if not mask or visit.access.form != "pointer":
            return ()
        span = self.workspace.line_span(self.users_place(visit.checked, mask.labels))
        site = self.site(visit.checked, visit.number)
        is_own = span.path == site.path and site.line <= span.line <= site.end_line
        return () if is_own else (Related(span, "its mask is made here"),)

    def launched(
        self, checked: AnalysedLaunch, words: str = "launched here with {}"
    ) -> tuple[Related, ...]:
        """The line that made a launch, if it is known."""
        message = words.format(launch_phrase(checked.launch))
        return tuple(
            Related(self.workspace.line_span(at), message) for at in checked.launch.stack[:1]
        )


def typical_launches(results: Results, each: int) -> list[AnalysedLaunch]:
    """A few of each kernel, compiled differently where possible. All firsts come first."""
    chosen: list[tuple[int, AnalysedLaunch]] = []
    for launches in results.kernels.values():
        chosen += enumerate(list(dict.fromkeys([*_unlike(launches), *launches]))[:each])
    return [checked for _, checked in sorted(chosen, key=lambda pair: pair[0])]


def _unlike(launches: list[AnalysedLaunch]) -> list[AnalysedLaunch]:
    """The first of those that are compiled alike."""
    firsts: dict[str, AnalysedLaunch] = {}
    for checked in launches:
        firsts.setdefault(code_digest(checked.launch.ir), checked)
    return list(firsts.values())


def call_lines(checked: AnalysedLaunch) -> list[str]:
    """The call behind a launch, where the code does not show it."""
    return [f"{checked.source} call: {checked.call}"] if checked.call else []


def chosen_shape(checked: AnalysedLaunch, view: View) -> str:
    """For the first line of a finding about a tensor, where the code does not show its size."""
    return f", when its shape is {view.shape}" if checked.is_made_up else ""


def trigger_of(checked: AnalysedLaunch, symptom: Symptom | None) -> Trigger | None:
    """None where the user's own script or test makes the call."""
    if not (symptom and checked.call) or checked.source == "test":
        return None
    outermost = (checked.launch.kernel.place, *checked.launch.stack)[-1]
    # A recorded call also says where it was made.
    return Trigger(outermost.path, re.sub(r"\), from .*", ")", checked.call), symptom)


def sound_launches(context: Context, each: int) -> list[AnalysedLaunch]:
    """A few of each kernel here whose arguments fit each other. All firsts come first."""
    kernels: dict[KernelId, list[AnalysedLaunch]] = {}
    for run in (run for run in context.results.runs if not run.is_presumed):
        for checked in run.launches:
            if not (checked.faulty or checked.doubts) and reached_by([checked]):
                kernels.setdefault(checked.launch.kernel, []).append(checked)

    def chosen(launches: list[AnalysedLaunch]) -> list[AnalysedLaunch]:
        ordered = launches[0], *covering(launches, exercised_by), *_unlike(launches)
        return list(dict.fromkeys(ordered))[:each]

    turns = zip_longest(*map(chosen, kernels.values()))
    return [checked for turn in turns for checked in turn if checked and context.is_here(checked)]


def severity_for(checked: AnalysedLaunch) -> Severity | None:
    """An error in a call that we made up is a warning."""
    return "warning" if checked.is_made_up else None
