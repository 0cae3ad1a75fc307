"""The report of one file, shared by the worker, the command line and the editor."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, NamedTuple

from maskwright.model.facts import AccessKind, Verdict
from maskwright.model.inputs import Inputs
from maskwright.model.launch import Place
from maskwright.model.picture import Picture
from maskwright.model.reasons import Reason
from maskwright.model.resources import ResourceRow
from maskwright.model.traces import Role

Severity = Literal["error", "warning", "info", "hint"]
LaunchSource = Literal["script", "test", "example", "recorded", "inferred", "none"]
# "launching": more launches may come; "bounds": verdicts are in, while fixes, advice and
# launches from the project's tests may follow; "done": nothing follows.
Stage = Literal["launching", "bounds", "done"]


@dataclass(frozen=True, order=True)
class Span:
    """A range of text. Lines and code points count from 1, and the end is exclusive."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True)
class Edit:
    span: Span
    text: str


@dataclass(frozen=True)
class Fix:
    """Edits to the text whose digest stands in `Report.digests`, and to no other."""

    title: str
    edits: tuple[Edit, ...]
    unsafe: Reason | None = None  # why it is applied only on request
    is_pending: bool = False  # the fixed text is yet to be checked, so it may turn out unsafe


@dataclass(frozen=True)
class Related:
    span: Span
    message: str


class Symptom(Enum):
    """How a fault shows on a GPU."""

    RAISES, OVERRUNS, UNWRITTEN, WAITS, LAYOUT, DIFFERS, GRADIENT = range(7)


@dataclass(frozen=True)
class Trigger:
    """A call that shows a fault."""

    path: str  # of the file that has its names
    call: str  # as an example comment would have it
    symptom: Symptom
    equation: str = ""  # as a reference comment would have it, where the result differs


@dataclass(frozen=True)
class Finding:
    span: Span
    code: str
    severity: Severity
    message: str  # plain text; the first line stands alone, further lines give detail
    related: tuple[Related, ...] = ()
    fixes: tuple[Fix, ...] = ()  # proven, the preferred one first
    cause: str = ""  # findings of one code that share it are shown as one
    picture: Picture | None = None
    trigger: Trigger | None = None


@dataclass(frozen=True)
class SiteRow:
    """One site in one launch."""

    launch: str  # such as "grid (4,), BLOCK=256"
    verdict: Verdict
    tensor: str  # such as "src: float32[1000]"
    tile: tuple[int, ...]
    lanes: int
    active_lanes: int
    bytes: int
    exact: bool
    touched: tuple[int, int] | None  # lowest and highest element offset
    repeats: int = 1  # how often the launch was made; 0 for one of the search


@dataclass(frozen=True)
class Proof:
    """That an access is in bounds at all sizes, for calls of one form."""

    call: str  # one of them
    requires: tuple[str, ...]  # Python that is true of exactly the calls that it covers
    conditions: tuple[str, ...]  # those on sizes, numbers and unusual layouts, shortened
    ranges: tuple[str, ...]  # those that leave out sizes which the wrapper accepts
    roles: tuple[tuple[str, Role], ...]  # of its index tensors
    has_backward: bool
    wraps: bool = False  # a larger call is known to fault


@dataclass(frozen=True)
class Site:
    span: Span
    kernel: str
    op: AccessKind
    verdict: Verdict
    reason: Reason | None = None  # why it is unknown or unreached, or why its counts are estimates
    lanes: int = 0
    active_lanes: int = 0
    bytes: int = 0
    attempted_bytes: int = 0
    exact: bool = True
    rows: tuple[SiteRow, ...] = ()  # the first few distinct ones, faulty ones first
    more_rows: int = 0
    edge: tuple[str, ...] = ()  # rows of a partly masked tile: "#" active, "." masked, "+" both
    proof: Proof | None = None  # where it is in bounds for all sizes


@dataclass(frozen=True)
class KernelSummary:
    span: Span  # its name in the `def`
    name: str
    launches: int = 0
    source: LaunchSource = "none"
    reason: Reason | None = None  # why it was not checked
    calls: tuple[str, ...] = ()  # where the first few launches came from
    bytes_read: int = 0
    bytes_written: int = 0
    exact: bool = True
    example: Fix | None = None  # writes an example comment from the inferred or recorded call
    resources: tuple[ResourceRow, ...] = ()
    variants: int = 0  # the ways in which its launches compile; `resources` may have fewer


@dataclass(frozen=True)
class WrapperSummary:
    """What a wrapper's results were compared with."""

    span: Span  # its name in the `def`, or that of `kernel`
    name: str
    reference: str = ""  # one that counts
    calls: tuple[tuple[str, int], ...] = ()  # how many each oracle has passed, by its name
    is_disputed: bool = False  # a warning is about its results
    gap: Reason | None = None  # why some result was not compared
    declaration: Fix | None = None  # writes a comment for a reference that was only found
    test: str = ""  # of those whose comparisons it has passed, the one with the most runs
    kernel: str = ""  # for a wrapper in another file, one of this file that it launches


@dataclass(frozen=True)
class Note:
    """Plain text for the hover of a span: a site's costs, or a loop's trip counts."""

    span: Span
    text: str
    limit: str = ""  # where it tells of a fault at some size: what the site's proof needs


@dataclass(frozen=True)
class Variable:
    """What a name in a kernel holds in one launch, wherever in the file it holds just that."""

    name: str
    type: str  # such as "int32[64]"
    detail: str  # its range, its value or its tensor
    launch: str
    places: tuple[tuple[int, int, bool], ...]  # line, column, and whether it is assigned there


@dataclass(frozen=True)
class Listing:
    """A kernel as one of the compiler's stages leaves it."""

    configs: tuple[str, ...]  # all that could have been chosen
    text: str = ""
    line: int = 1  # the first that comes from the line asked for
    stage: str = ""


@dataclass(frozen=True)
class Report:
    path: str
    stage: Stage = "done"
    findings: tuple[Finding, ...] = ()
    sites: tuple[Site, ...] = ()
    kernels: tuple[KernelSummary, ...] = ()
    wrappers: tuple[WrapperSummary, ...] = ()
    notes: tuple[Note, ...] = ()
    variables: tuple[Variable, ...] = ()
    listing: Listing | None = None  # where the job asked for one
    rechecked: tuple[Span, ...] = ()  # of an edited text: the functions that this report is about
    # `SourceText.digest` of the file and of each project file that the check depended on.
    digests: dict[str, str] = field(default_factory=dict)
    inputs: Inputs | None = None  # all else that it read, if it is finished and that is known
    incomplete: bool = False  # a finding tells what cut the check short
    cut_short: bool = False  # the search ended at a limit, so another check may find more
    finished: tuple[str, ...] = ()  # the codes whose rules ran to their end
    activity: Reason | None = None  # what is being done now, for progress displays
    analysis_s: float = 0.0
    lowered: int = 0  # launches lowered afresh
    analysed: int = 0  # launches analysed afresh

    def rules_out(self, code: str, span: Span) -> bool:
        """Whether the check got so far that it would have such a finding on these lines."""
        if self.incomplete or self.cut_short or code not in self.finished:
            return False
        here = [
            site
            for site in self.sites
            if site.span.path == span.path
            if site.span.line <= span.end_line and span.line <= site.span.end_line
        ]
        if not (here or all(kernel.launches for kernel in self.kernels)):
            return False
        # Most rules pass over a launch with a fault.
        hiding = {"unknown", "out-of-bounds"} - {code}
        kernels = {site.kernel for site in here or self.sites}
        is_hidden = any(site.verdict in hiding for site in self.sites if site.kernel in kernels)
        return not is_hidden and all(site.verdict != "unreached" for site in here)


class Remedy(NamedTuple):
    """The proven fixes for a finding, or one more line that names its cause."""

    fixes: tuple[Fix, ...] = ()
    cause: str = ""


class FailureKind(Enum):
    """`rules/failures.py` gives each its code and severity."""

    UNREADABLE, SYNTAX, SETTING, ENVIRONMENT, IMPORT, PARTIAL_IMPORT, SCRIPT, EXAMPLE = range(8)
    COMPILE, GUESS_COMPILE, UNKNOWN_VALUE, DAMAGED_RECORDING, STALE_RECORDING = range(8, 13)
    BLOCKED, BLOCKED_ELSEWHERE, BLOCKED_FATALLY, SHORTENED = range(13, 17)
    TIMEOUT, STILL_LAUNCHING, MEMORY, CRASH, INTERNAL, DESCRIPTOR, CALL = range(17, 24)


COMPILE_ERRORS = (FailureKind.COMPILE, FailureKind.GUESS_COMPILE)


class Failure(NamedTuple):
    kind: FailureKind
    reason: Reason
    where: Span | Place  # a Place stands for the rest of its line
    via: Place | None = None  # the call that leads there
    trigger: Trigger | None = None
