"""Checks a patched kernel again, on every launch that the patch can affect."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from maskwright.analysis.facts import AccessFacts, LaunchFacts
from maskwright.fixes.site import Clock, Site
from maskwright.ir.locations import positions
from maskwright.launch import CompileFailure, Launch
from maskwright.pipeline.checked import Checked
from maskwright.pipeline.recall import facts_of
from maskwright.pipeline.run import Run
from maskwright.report.edits import patched
from maskwright.report.model import Edit
from maskwright.source.text import SourceText


class Recheck(NamedTuple):
    before: Checked
    launch: Launch
    facts: LaunchFacts

    def accesses(self) -> Iterator[tuple[AccessFacts, AccessFacts]]:
        """Each access before and after."""
        return zip(self.before.facts.accesses, self.facts.accesses, strict=True)

    @property
    def does_harm(self) -> bool:
        if len(self.facts.accesses) != len(self.before.facts.accesses):
            return True
        if len(self.facts.broken) > len(self.before.facts.broken):
            return True
        return any(is_clean(old) and not is_clean(new) for old, new in self.accesses())


class Patch:
    """Edited sources. Launches that differ only in their runtime arguments share one lowering."""

    def __init__(self, run: Run, clock: Clock, sources: Mapping[str, str]) -> None:
        self._run, self._clock, self._sources = run, clock, sources
        self._lowered: dict[tuple[str, str], str] = {}

    @classmethod
    def of(cls, run: Run, clock: Clock, source: SourceText, edits: Sequence[Edit]) -> "Patch":
        return cls(run, clock, {source.path: patched(source, edits)})

    def lower(self, launch: Launch) -> Launch:
        """Raises CompileFailure."""
        self._clock.left()
        if launch.compiler is None:
            raise CompileFailure("it cannot be compiled again", launch.kernel.place)
        key = launch.ir, repr(launch.constants)
        if key not in self._lowered:
            self._lowered[key] = launch.compiler.with_sources(self._sources).ir
        return replace(launch, ir=self._lowered[key])

    def recheck(self, checked: Checked) -> Recheck | None:
        """None where the patch does not compile, or breaks what was right."""
        try:
            launch = self.lower(checked.launch)
        except CompileFailure:
            return None
        result = Recheck(checked, launch, facts_for(self._run, launch))
        return None if result.does_harm else result


class Attempt(NamedTuple):
    results: Sequence[Recheck] = ()  # of every launch; empty unless the edits hold on all
    still_faulty: Checked | None = None  # a launch in which the site is out of bounds as before


def attempt(site: Site, edits: Sequence[Edit], source: SourceText | None = None) -> Attempt:
    """Whether some edits make the site safe in every launch, and harm no other access."""
    source = source or site.source
    patch = Patch.of(site.run, site.clock, source, edits)
    results = []
    for checked in dict.fromkeys([*site.indices, *launches_through(site.run, source, edits)]):
        result = patch.recheck(checked)
        if not result:
            return Attempt()
        here = [result.facts.accesses[index] for index in site.indices.get(checked, ())]
        if not all(map(is_clean, here)):
            return Attempt(still_faulty=checked if any(each.fault for each in here) else None)
        results.append(result)
    return Attempt(results)


def launches_through(run: Run, source: SourceText, edits: Sequence[Edit]) -> Iterator[Checked]:
    """The launches that compile a function which the edits change."""
    outline = run.files.outline(source.path)
    assert outline
    edited = {outline.function_at(edit.span.line) for edit in edits}
    for checked in run.checked:
        places = positions(checked.launch.ir).values()
        lines = {each.line for each in places if run.files.text(each.path) is source}
        if any(outline.function_at(line) in edited for line in lines):
            yield checked


def facts_for(run: Run, launch: Launch) -> LaunchFacts:
    return facts_of(launch, run.memo, run.job.settings.analysis_budget_s).facts


def is_clean(access: AccessFacts) -> bool:
    return access.verdict in ("safe", "unreached")


def lost_only_faults(old: AccessFacts, new: AccessFacts) -> bool:
    """Whether a narrower mask took away just the lanes that were out of bounds."""
    faults = old.fault.lanes if old.fault else 0
    return old.exact and new.exact and old.active_lanes - new.active_lanes == faults
