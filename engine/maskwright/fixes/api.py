"""The ways into the fixes."""

import hashlib
import logging
import pickle
from contextlib import suppress

from maskwright.fixes.remedy import Remedy, remedy_for
from maskwright.fixes.site import Clock, OutOfTime, Site
from maskwright.fixes.widen import widen_operation
from maskwright.ir.locations import positions
from maskwright.pipeline.checked import Checked, Visit
from maskwright.pipeline.run import Run
from maskwright.report.model import Fix, Span

BUDGET_S = 6.0  # for one call
_log = logging.getLogger(__name__)


def propose(run: Run) -> None:
    """Fill `run.fixes` and `run.causes` afresh, from all the launches that are known by now."""
    clock = Clock(BUDGET_S)
    faulty = sorted((t for t in run.tallies.values() if t.faults), key=lambda tally: tally.span)
    found = {}
    for number, tally in enumerate(faulty, 1):
        run.progress(f"proving fixes ({number} of {len(faulty)})")
        found[tally.span] = _remedy(run, clock, tally.span, tally.visits)
    run.fixes = {span: each.fixes for span, each in found.items() if each.fixes}
    run.causes = {span: each.cause for span, each in found.items() if each.cause}


def for_launch(run: Run, checked: Checked, span: Span) -> tuple[Fix, ...]:
    """Fixes for a site's fault in one more launch. They hold on the run's own launches too."""
    visits = [
        Visit(checked, index, access)
        for index, access in enumerate(checked.facts.accesses)
        if run.span_of(checked.launch, access) == span
    ]
    if not any(visit.access.fault for visit in visits):
        return ()
    known = run.tallies[span].visits if span in run.tallies else []
    visits += [visit for visit in known if visit.checked is not checked]
    return _remedy(run, Clock(BUDGET_S), span, visits).fixes


def widening(run: Run, checked: Checked, label: str) -> Fix | None:
    """The edit that makes the 32-bit operation with this label 64-bit, and harms no launch."""
    with suppress(OutOfTime):
        return widen_operation(run, Clock(BUDGET_S), checked, label)
    return None


def _remedy(run: Run, clock: Clock, span: Span, visits: list[Visit]) -> Remedy:
    key = _key(run, span, visits)
    if (stored := run.memo.get(key)) is not None:
        remedy: Remedy = pickle.loads(stored)
        return remedy
    site = Site.find(run, clock, span, visits)
    try:
        remedy = remedy_for(site) if site else Remedy()
    except OutOfTime:
        return Remedy()
    except Exception:  # the finding stands without a fix
        _log.exception("the search for a fix failed")
        return Remedy()
    run.memo.put(key, pickle.dumps(remedy))
    return remedy


def _key(run: Run, span: Span, visits: list[Visit]) -> str:
    """Covers the launches that a fix must hold on, and the texts that it was read from."""
    launches = [visit.checked for visit in visits]
    paths = {place.path for each in launches for place in positions(each.launch.ir).values()}
    paths |= {place.path for each in launches for place in each.launch.stack[:1]}
    digests = sorted(text.digest for path in paths if (text := run.files.text(path)))
    known = {(each.key, repr(each.launch.constants)) for each in (*launches, *run.checked)}
    faulty = [visit.checked.key for visit in visits if visit.access.fault]
    return (
        "fixes:" + hashlib.sha256(repr((span, digests, sorted(known), faulty)).encode()).hexdigest()
    )
