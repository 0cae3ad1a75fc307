"""An analysed launch, and what all launches add up to at one site."""

from dataclasses import dataclass, field

from maskwright.analysis.facts import AccessFacts, LaunchFacts, Verdict
from maskwright.launch import Launch
from maskwright.report.model import LaunchSource, Span
from maskwright.source.outline import AccessOp

_GRAVEST_FIRST: tuple[Verdict, ...] = ("out-of-bounds", "unknown", "safe", "unreached")


@dataclass(eq=False)
class Checked:
    launch: Launch
    facts: LaunchFacts
    key: str  # equal for launches with equal facts
    source: LaunchSource
    call: str  # the example, test or inferred call behind it; empty for a script
    repeats: int = 1

    @property
    def faulty(self) -> bool:
        return any(access.fault for access in self.facts.accesses)


@dataclass(frozen=True)
class Visit:
    """One access of one launch."""

    checked: Checked
    index: int  # into `facts.accesses` and the IR kernel's accesses
    access: AccessFacts


@dataclass
class Tally:
    span: Span
    op: AccessOp
    visits: list[Visit] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return gravest([visit.access.verdict for visit in self.visits])

    @property
    def faults(self) -> list[Visit]:
        return [visit for visit in self.visits if visit.access.fault]


def gravest(verdicts: list[Verdict]) -> Verdict:
    return min(verdicts, key=_GRAVEST_FIRST.index, default="unreached")
