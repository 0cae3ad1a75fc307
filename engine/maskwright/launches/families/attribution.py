"""Decides whether a fault in a made-up call is the code's, or may be the call's."""

from math import prod

from maskwright.analysis.proofs.intent import Intent
from maskwright.ir.dataflow import controls
from maskwright.ir.nodes import reachable
from maskwright.ir.ops import READS
from maskwright.launches.families.demands import Demands
from maskwright.model.reasons import Reason, Why
from maskwright.model.results import AnalysedLaunch


def doubt_about(demands: Demands, checked: AnalysedLaunch, index: int) -> Reason | None:
    """None if the tensor is as large as the kernel means it to be, or only its own sizes matter."""
    attempt, facts = demands.attempt, checked.facts.accesses[index]
    assert facts.fault
    view, intent = checked.launch.views[facts.fault.view], demands.intent_of(checked.launch)
    if attempt.error is not None:
        return Why.GUESS_REJECTED()
    if any(each.facts.broken for each in attempt.checked):
        return Why.GUESS_ASSUMPTION()
    if facts.width != view.itemsize:
        return Why.GUESS_DTYPE()
    if intent is None or intent.layout(view).source in demands.family.roomy:
        return Why.GUESS_UNRELATED(view.name)
    if not all((a % b).equals(0).holds(demands.family.values) for a, b in demands.divisions):
        return Why.GUESS_REMAINDER()
    needs = intent.needs_of(intent.kernel.accesses[index])
    short = [n for n in needs if n.extent and intent.number(n.extent) > intent.number(n.size)]
    if not all(map(demands.is_own, short)):
        return Why.GUESS_UNRELATED(view.name)
    is_tail = prod(facts.tile) > 1 and not facts.fault.whole_tile
    lacks_mask = is_tail and (bool(facts.fault.unmasked_axes) or not facts.masked)
    if needs and all(need.extent for need in needs):
        return (
            Why.GUESS_CONTENTS()
            if _loads(intent, index) and not (is_tail or lacks_mask) and facts.fault.offset < 0
            else None
        )
    if not view.is_dense and not _loads(intent, index):
        return None
    is_steered = all(size.symbols <= demands.used for size in intent.layout(view).shape)
    return None if is_steered and lacks_mask else Why.GUESS_CONTENTS()


def _loads(intent: Intent, index: int) -> bool:
    access = intent.kernel.accesses[index]
    return any(node.op in READS for node in reachable(controls(access)))
