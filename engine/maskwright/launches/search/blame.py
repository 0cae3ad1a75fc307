"""Decides whether what goes wrong in a made-up call is the code's fault, or may be the call's."""

import ast
from dataclasses import replace
from math import prod
from typing import cast

from maskwright.analysis.proofs.index_facts import source_of
from maskwright.analysis.proofs.intent import Intent, Need
from maskwright.analysis.proofs.lane_sizes import lane_of
from maskwright.ir.dataflow import controls
from maskwright.ir.nodes import reachable
from maskwright.ir.ops import READS
from maskwright.launches.families.demands import Demands
from maskwright.launches.search import goals
from maskwright.launches.search.decisions import FLOATS, Decision
from maskwright.launches.search.rejections import Rejection, Stage
from maskwright.launches.search.tree import Node, Tree
from maskwright.launches.search.trials import Trials
from maskwright.model.call import Call, Tensor
from maskwright.model.facts import AccessFacts
from maskwright.model.launch import View
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import Failure, FailureKind, Symptom, Trigger
from maskwright.model.results import AnalysedLaunch
from maskwright.model.sizes import LIMIT, Atom, Monomial
from maskwright.recording.spelling import spell_with_gradients
from maskwright.runtime.errors import ForeignOption

_FROM_ZERO = ("offsets", "starts")


def blamed(trials: Trials, demands: Demands) -> list[AnalysedLaunch]:
    """A made-up call's launches, with the faults that may be the call's made `unknown`."""
    launches = demands.attempt.checked
    if not any(each.faulty for each in launches):
        return launches
    doubts = [
        {at: doubt_about(demands, each, at) for at, a in enumerate(each.facts.accesses) if a.fault}
        for each in launches
    ]
    # A tensor that may be too small for one access settles nothing about its others.
    small = {why for each in doubts for why in each.values()}
    for checked, each in zip(launches, doubts, strict=True):
        for at, fault in ((at, checked.facts.accesses[at].fault) for at in each):
            why = Why.GUESS_UNRELATED(checked.launch.views[fault.view].name) if fault else None
            each[at] = each[at] or (why if why in small else None)
    refused = None
    if any(None in each.values() for each in doubts) and trials.skips_kernels(demands):
        whole = trials.attempt(demands.family, "first", other_files=True)
        refused = next((Why.GUESS_UNCOMPILED(kernel.name) for kernel, _ in whole.refused), None)
    found = ({at: why or refused for at, why in each.items()} for each in doubts)
    return [
        replace(
            checked.doubted({at: Why.INFERRED_FAULT(why) for at, why in each.items() if why}),
            premises=demands.premises,
        )
        for checked, each in zip(launches, found, strict=True)
    ]


def has_doubts(demands: Demands) -> bool:
    """Whether any of its faults may be the call's."""
    return any(
        doubt_about(demands, checked, at)
        for checked in demands.attempt.checked
        for at, access in enumerate(checked.facts.accesses)
        if access.fault
    )


def doubt_about(demands: Demands, checked: AnalysedLaunch, index: int) -> Reason | None:
    """None if the tensor is as large as the kernel means it to be, or only its own sizes matter."""
    attempt, facts = demands.attempt, checked.facts.accesses[index]
    assert facts.fault
    view, intent = checked.launch.views[facts.fault.view], demands.intent_of(checked.launch)
    if attempt.error is not None:
        return Why.GUESS_REJECTED()
    if demands.span_of(checked, index) in demands.family.evidence.settled:
        return Why.GUESS_RULED_OUT()
    if any(each.facts.broken for each in attempt.checked):
        return Why.GUESS_ASSUMPTION()
    if (
        facts.fault.wrap
        and not demands.family.is_real
        and max(v.numel for v in checked.launch.views) >= LIMIT
    ):
        return Why.GUESS_HUGE()
    if facts.width != view.itemsize:
        return Why.GUESS_DTYPE()
    if intent and facts.fault.offset < 0 and _steps_back(demands, intent, index):
        return None
    if (
        not intent
        or demands.family.is_unlike_user
        or intent.layout(view).source in demands.family.roomy
    ):
        return Why.GUESS_UNRELATED(view.name)
    if not all((a % b).equals(0).holds(demands.family.values) for a, b in demands.divisions):
        return Why.GUESS_REMAINDER()
    if owner := next(iter(_owners(demands, intent, view) & set(demands.misfits)), None):
        return Why.GUESS_RANK(owner)
    if not view.shape and (guessed := demands.family.evidence.guessed_ranks):
        return Why.GUESS_RANK(guessed[0])  # it may be what is left of one with too few axes
    evidence, is_masked = demands.family.evidence, _is_masked_elsewhere(intent, view)
    if evidence.is_vouched or (evidence.asks_for_multiples and not is_masked):
        return Why.GUESS_RAGGED()
    addressing = reachable([intent.kernel.accesses[index].pointer])
    takes_floats = any(node.op in READS and not node.type.is_int for node in addressing)
    if takes_floats and facts.fault.offset < 0:  # half of the made-up floats are negative
        return Why.GUESS_CONTENTS()
    needs = intent.needs_of(intent.kernel.accesses[index])
    short = [n for n in needs if n.extent and intent.number(n.extent) > intent.number(n.size)]
    if short or any(need.is_borrowed for need in needs):  # another misfit may be the cause
        short += demands.shortfalls
    # A guess may be flat where the code means a table with some columns.
    is_table = "int" in view.dtype and len(view.shape) == 1 and not demands.family.is_real
    is_table = is_table and any(
        intent.number(n.extent) >= 2 * view.numel - 1 for n in short if n.extent
    )
    if is_table or not all(map(demands.is_own, short)):
        return Why.GUESS_UNRELATED(view.name)
    is_tail = prod(facts.tile) > 1 and not facts.fault.whole_tile
    loads = reachable(controls(intent.kernel.accesses[index]))
    lacks_mask = is_tail and (bool(facts.fault.unmasked_axes) or not facts.masked)
    if demands.family.call.grid and (evidence.has_callers or evidence.settled) and not lacks_mask:
        return Why.GUESS_UNRELATED(view.name)  # its launcher keeps its constants in step
    is_indirect = any(node.op in READS for node in loads)
    if not is_indirect and (short or not view.is_dense):
        return None
    if needs and needs[-1].size in demands.capacities and not takes_floats:
        return None
    if not lacks_mask and _unrelated_sources(demands, intent, index) > 1:
        return Why.GUESS_CONTENTS()
    is_steered = all(size.symbols <= demands.used for size in intent.layout(view).shape)
    if needs and all(need.extent for need in needs):
        # Where the code never asks for a tensor's size, that is only our reading of the kernel.
        is_guess = evidence.has_callers and intent.layout(view).source in evidence.guessed_ranks
        is_read = lacks_mask or not (is_indirect or is_guess)
        is_read = is_read and all(_is_plain(demands, need) for need in needs)
        is_sized = is_steered or is_read
        is_meant = is_tail and is_sized and _handles_ragged(intent, index)
        return None if is_meant or short or _is_sentinel(demands, facts) else Why.GUESS_CONTENTS()
    return None if is_steered and lacks_mask else Why.GUESS_CONTENTS()


def _steps_back(demands: Demands, intent: Intent, index: int) -> bool:
    """Whether programs or lanes count down from a tensor's start, which no other call mends."""
    pointer, roles = intent.pointer(intent.kernel.accesses[index]), demands.family.roles
    terms = pointer.offset.terms if pointer else {}
    back = [term for term, factor in terms.items() if factor < 0]
    strides = {frozenset(term).difference(intent.counts) for term in back}

    def may_be_zero(atom: Atom, term: Monomial) -> bool:
        if atom.op in ("//", "%"):
            return all(any(may_be_zero(a, term) for a in each) for each in atom.args[0].terms)
        role = roles.get(source_of(intent, intent.loads[atom])) if atom in intent.loads else None
        # Along the same axis, an index may be the end of a window.
        is_row = role and role.kind == "indices" and frozenset(term) - {atom} not in strides
        return atom in intent.counts or bool(is_row or (role and role.kind in _FROM_ZERO))

    is_counted = all(not intent.counts.keys().isdisjoint(term) for term in back)
    ahead = (term for term in terms if term not in back)
    return bool(back) and is_counted and all(any(may_be_zero(a, t) for a in t) for t in ahead)


def _is_plain(demands: Demands, need: Need) -> bool:
    """Whether a made-up size is just the extent, and no fixed room is added to it or taken off."""
    assert need.extent
    is_equal = demands.number(need.extent) == demands.number(need.size)
    is_made_up = not demands.family.is_real and not need.size.symbols <= demands.used
    return not is_made_up or (is_equal and need.extent.terms.get((), 0) in (0, 1))


def _owners(demands: Demands, intent: Intent, view: View) -> set[str]:
    """The arguments whose axes give a tensor its shape."""
    return {demands.family.owner_of(s) for size in intent.layout(view).shape for s in size.symbols}


def _is_masked_elsewhere(intent: Intent, view: View) -> bool:
    """Whether any mask of the kernel names one of a tensor's sizes."""
    sizes = {symbol for size in intent.layout(view).shape for symbol in size.symbols}
    masks = (intent.of(each.mask, lane_of(each)) for each in intent.kernel.accesses if each.mask)
    return any(not sizes.isdisjoint(mask.symbols) for mask in masks)


def _unrelated_sources(demands: Demands, intent: Intent, index: int) -> int:
    """How many made-up index tensors steer an access, whose contents do not go with another's."""
    nodes = reachable(controls(intent.kernel.accesses[index]))
    names = {source_of(intent, each) for each in intent.loads.values() if each.access.node in nodes}
    roles = [demands.family.roles[name] for name in names & demands.family.roles.keys()]
    return len(roles) - len(
        names & {name for role in roles for name in (role.lengths, role.prefixes) if name}
    )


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


def failure_of(
    tree: Tree, node: Node, mended: Node, parent: Node | None = None, made: Decision | None = None
) -> Failure | None:
    """The finding for a call that fails by accident, if it is one that the code means to handle.

    `node` is one decision away from a `parent` that works, or else it is the first call.
    `mended` is the best that further decisions made of it.
    """
    shown = node if made and made.aspect == "size" and _lacks_argument(node.failure) else mended
    failure = shown.failure
    if not (failure and failure.place) or failure.is_deliberate or shown.demands.attempt.doubt:
        return None
    is_known = any(each.where == failure.place for each in tree.trials.check.results.failures)
    if is_known or failure.is_a(ForeignOption) or not _is_accident(tree, failure, made):
        return None
    if parent and made and made.aspect == "size" and not _still_fits(parent, shown):
        return None
    if failure.stage is Stage.KERNEL and (not parent or failure.is_hopeless):
        return Failure(FailureKind.GUESS_COMPILE, Why.QUOTED(failure.message), failure.place)
    why = Why.CALL_UNCOMPILED if failure.stage is Stage.KERNEL else Why.CALL_RAISES
    call = spell_with_gradients(shown.family.call)
    reason = why(failure.message.splitlines()[0], call)
    trigger = Trigger(shown.family.call.path, call, Symptom.RAISES)
    return Failure(FailureKind.CALL, reason, failure.place, trigger=trigger)


def _still_fits(parent: Node, child: Node) -> bool:
    """Whether other sizes keep the ties between tensors, which a failed launch cannot show."""
    values = child.family.values
    return all(c.holds(values) for c in parent.demands.fitted if c.symbols <= values.keys())


def _is_accident(tree: Tree, failure: Rejection, made: Decision | None) -> bool:
    if failure.is_misspelt:  # a size or a guess may be one that no branch was meant for
        return not failure.is_conditional or bool(made and made.is_meant and made.aspect == "kind")
    if made is None:
        return failure.stage is Stage.KERNEL and tree.is_unavoidable(failure)
    if not made.is_meant:
        return False
    if made.aspect == "kind":
        # A field, or a bare kernel's parameter, may be None only together with something else.
        given = None if tree.signature.is_kernel else tree.signature.parameters.get(made.subject)
        is_tested = bool(given and given.usage.optional and not given.usage.members)
        return is_tested and (failure.is_about_none or _lacks_argument(failure))
    if failure.stage is not Stage.KERNEL:
        return False
    if made.subject == goals.ONE:
        return failure.is_a(AttributeError) and 1 in failure.constants.values()
    if made.aspect == "dtype":
        return _takes_halves(tree, failure, made)
    is_open = not tree.signature.reading.has_callers  # they may pass round sizes alone
    return (made.subject == goals.ODD_TILE and is_open) or _lacks_argument(failure)


def _lacks_argument(failure: Rejection | None) -> bool:
    """Whether a kernel uses a parameter that is None, where it does not test for that."""
    if not (failure and failure.code and failure.is_a(AttributeError, TypeError)):
        return False
    used = failure.code.behind(failure.code.subject)
    return any(failure.constants.get(name, 0) is None and used[name] <= 1 for name in used)


def _takes_halves(tree: Tree, failure: Rejection, made: Decision) -> bool:
    """Whether the type that a kernel refuses is stated, or the code is written for several."""
    if not failure.code or failure.kind is None:
        return False
    call, leaves = cast(Call, made.option), tree.signature.leaves
    dtype, behind = call.part(made.subject).dtype, failure.code.behind(failure.code.subject)
    used = behind.keys() & {n.arg for n in ast.walk(failure.code.function) if type(n) is ast.arg}
    types = {
        name: leaf.dtype
        for name, leaf in call.leaves()
        if isinstance(leaf, Tensor) and name in leaves and used & {*leaves[name].usage.aliases}
        if leaf.dtype in (dtype, *FLOATS)
    }
    if dtype in types.values() and all(t in leaves[n].usage.dtypes for n, t in types.items()):
        return True
    # Any other tensor may be one that always has full precision, or one that follows this one.
    full = {n for n, t in types.items() if t == "float32" and t in (leaves[n].usage.dtypes or [t])}
    if types.keys() - full != {made.subject} or dtype not in FLOATS[:2]:
        return False
    if not leaves[made.subject].required:  # such as a gate, which is not the data that is halved
        return False
    first = leaves[made.subject].usage
    named = {each.attr for each in ast.walk(failure.code.function) if type(each) is ast.Attribute}
    return ("float32" in named or bool(first.other_dtypes)) and named.isdisjoint(FLOATS[:2])
