"""Decides whether a fault in a made-up call is the code's, or may be the call's."""

from math import prod

from maskwright.analysis.proofs.intent import Intent
from maskwright.analysis.proofs.lane_sizes import lane_of
from maskwright.ir.dataflow import controls
from maskwright.ir.nodes import reachable
from maskwright.ir.ops import READS
from maskwright.launches.families.demands import Demands
from maskwright.model.facts import AccessFacts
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
    addressing = reachable([intent.kernel.accesses[index].pointer])
    takes_floats = any(node.op in READS and not node.type.is_int for node in addressing)
    if takes_floats and facts.fault.offset < 0:  # half of the made-up floats are negative
        return Why.GUESS_CONTENTS()
    needs = intent.needs_of(intent.kernel.accesses[index])
    short = [n for n in needs if n.extent and intent.number(n.extent) > intent.number(n.size)]
    if short or any(need.is_borrowed for need in needs):  # another misfit may be the cause
        short += (n for n in demands.needs if demands.number(n.extent) > demands.number(n.size))
    # A guess may be flat where the code means a table with some columns.
    is_table = "int" in view.dtype and len(view.shape) == 1 and not demands.family.is_real
    is_table = is_table and any(
        intent.number(n.extent) >= 2 * view.numel - 1 > 1 for n in short if n.extent
    )
    if is_table or not all(map(demands.is_own, short)):
        return Why.GUESS_UNRELATED(view.name)
    is_tail = prod(facts.tile) > 1 and not facts.fault.whole_tile
    loads = reachable(controls(intent.kernel.accesses[index]))
    if not any(node.op in READS for node in loads) and (short or not view.is_dense):
        return None
    if needs and all(need.extent for need in needs):
        is_meant = is_tail and _handles_ragged(intent, index)
        return None if is_meant or short or _is_sentinel(demands, facts) else Why.GUESS_CONTENTS()
    lacks_mask = is_tail and (bool(facts.fault.unmasked_axes) or not facts.masked)
    is_steered = all(size.symbols <= demands.used for size in intent.layout(view).shape)
    return None if is_steered and lacks_mask else Why.GUESS_CONTENTS()


def _is_sentinel(demands: Demands, facts: AccessFacts) -> bool:
    has_sentinels = any(role.sentinels for role in demands.family.roles.values())
    return has_sentinels and facts.fault is not None and facts.fault.offset < 0


def _handles_ragged(intent: Intent, index: int) -> bool:
    """False for tiles over a loaded length that no mask names: the lengths may all be round."""
    accesses = intent.kernel.accesses
    bounds = (loop.bounds for loop in accesses[index].loops if loop.bounds)
    stops = (intent.of(stop) for _, stop, step in bounds if intent.of(step).constant != 1)
    loaded = {atom for stop in stops for atom in stop.symbols if atom in intent.loads}
    masks = (intent.of(each.mask, lane_of(each)) for each in accesses if each.mask)
    return not loaded or any(not loaded.isdisjoint(mask.symbols) for mask in masks)
