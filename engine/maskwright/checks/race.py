"""`race`: two programs of a launch touch one element, one of them by a store, in no set order."""

from collections.abc import Iterator
from functools import partial
from math import prod

from maskwright.analysis.addresses import Addresses
from maskwright.checks.advice import Advice
from maskwright.checks.dependence import controls, depends_on_data
from maskwright.checks.lanes import Lanes, program_at, sample, some_programs
from maskwright.checks.races.ordering import ordered_accesses
from maskwright.checks.races.overlaps import Overlap, Touch, overlaps
from maskwright.checks.races.values import first_difference
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access, Kernel, reachable
from maskwright.launch import Buffer, Launch
from maskwright.pipeline.checked import Checked
from maskwright.report.model import Finding, Related
from maskwright.report.wording import grid_rank, launch_phrase, listed

CODE = "race"
_LAUNCHES = 4
_LANES = 1 << 18
_COMPARISONS = 3  # of the values of two programs, for each store in the source


def check(advice: Advice) -> None:
    if not advice.wants(CODE):
        return
    for checked in advice.launches(_LAUNCHES):
        # Lanes that are out of bounds collide with anything, and are reported already.
        if prod(checked.launch.grid) > 1 and not checked.faulty:
            key = f"{CODE}:{checked.key}:{checked.source == 'inferred'}"
            for race in advice.remembered(key, partial(_races, advice, checked)) or ():
                if not _may_be_the_guess(advice, checked, race):
                    advice.add(_finding(advice, checked, race))


def _may_be_the_guess(advice: Advice, checked: Checked, race: Overlap) -> bool:
    """Tensors whose sizes were guessed apart overlap where real ones would not."""
    if checked.source != "inferred" or _ignores_programs(checked.launch, race):
        return False
    from maskwright.sources.replay import Replayer  # imports torch

    call = Replayer.of(advice.run).call_behind(checked)
    shapes = [tensor.shape for tensor in call.tensors()] if call else []
    whole = max(shapes, key=len, default=())
    return any(s not in (whole[: len(s)], whole[len(whole) - len(s) :]) for s in shapes)


def _ignores_programs(launch: Launch, race: Overlap) -> bool:
    """Whether a store's address lacks the very program ids that tell the two programs apart."""
    store = kernel_of(launch.ir).accesses[race.store.access]
    used = {node.attr for node in reachable([store.pointer]) if node.op == "program_id"}
    one, other = (program_at(touch.program, launch.grid) for touch in (race.store, race.other))
    return all(one[axis] == other[axis] for axis in used)


def _races(advice: Advice, checked: Checked) -> list[Overlap]:
    launch = checked.launch
    accesses = _suspects(kernel_of(launch.ir), checked)
    if not accesses:
        return []
    lanes = sum(checked.facts.accesses[access.index].lanes for access in accesses)
    programs = some_programs(launch.grid, prod(launch.grid) * _LANES // lanes)
    by_buffer: dict[Buffer, list[Lanes]] = {}
    for run in sample(launch, accesses, programs, _LANES, advice.turn_s).runs:
        by_buffer.setdefault(launch.views[run.view].buffer, []).append(run)
    return [race for runs in by_buffer.values() for race in _races_among(advice, launch, runs)]


def _suspects(kernel: Kernel, checked: Checked) -> list[Access]:
    """The accesses that nothing orders, to buffers that such an access stores to."""
    ordered, addresses = ordered_accesses(kernel), Addresses(kernel, checked.launch)
    used = reachable(access.node for access in kernel.accesses if access.kind != "load")
    loose = [
        access
        for access, facts in zip(kernel.accesses, checked.facts.accesses, strict=True)
        if facts.verdict == "safe" and facts.active_lanes
        if access not in ordered and access.node in used
        # The indices of a guessed call are invented, and so are their duplicates.
        if checked.source != "inferred" or not depends_on_data(*controls(access))
    ]
    stored = {buffer for a in loose if a.kind == "store" for buffer in addresses.buffers(a)}
    return [access for access in loose if addresses.buffers(access) & stored]


def _races_among(advice: Advice, launch: Launch, runs: list[Lanes]) -> Iterator[Overlap]:
    accesses = kernel_of(launch.ir).accesses
    stores = list(dict.fromkeys(run.access for run in runs if run.access.kind == "store"))
    compared: dict[tuple[int, int], str] = {}
    settled: set[str] = set()
    for overlap in overlaps(runs):
        other = accesses[overlap.other.access]
        label = other.node.label
        first, second = sorted((overlap.store.program, overlap.other.program))
        if label in settled:
            continue
        if other.kind != "store":
            settled.add(label)
            yield overlap
        elif (first, second) not in compared and [*compared.values()].count(label) < _COMPARISONS:
            compared[first, second] = label
            pair = program_at(first, launch.grid), program_at(second, launch.grid)
            if found := first_difference(launch, stores, overlap.view, pair, advice.turn_s):
                settled.update(accesses[index].node.label for index in found.accesses)
                touches = map(Touch, found.accesses, (first, second))
                yield Overlap(overlap.view, found.position, *touches)


def _finding(advice: Advice, checked: Checked, race: Overlap) -> Finding:
    launch = checked.launch
    view, kind = launch.views[race.view], checked.facts.accesses[race.other.access].kind
    element = f"element {(race.position - view.start) // view.itemsize:,} of `{view.name}`"
    storer, other = (_program(launch, touch) for touch in (race.store, race.other))
    if kind == "store":
        message = f"programs {storer} and {other} store different values to {element}"
    else:
        verb = "reads" if kind == "load" else "updates"
        message = f"program {other} {verb} {element}, which program {storer} stores to"
    lines = [message, f"no atomic orders them, so the result can vary; {launch_phrase(launch)}"]
    if checked.call:
        lines.append(f"{checked.source} call: {checked.call}")
    span, store = (advice.site(checked, touch.access) for touch in (race.other, race.store))
    related = () if store == span else (Related(store, f"program {storer} stores here"),)
    return Finding(span, CODE, "warning", "\n".join(lines), related + advice.launched(checked))


def _program(launch: Launch, touch: Touch) -> str:
    ids = program_at(touch.program, launch.grid)[: grid_rank(launch)]
    return str(ids[0]) if len(ids) == 1 else f"({listed(ids)})"
