"""`race`: two programs, or two warps of one, touch an element in no set order, and one stores."""

from collections.abc import Iterator
from functools import partial
from math import prod

from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.sampling import Lanes, program_at, sample, some_programs
from maskwright.analysis.races.ordering import ordered_accesses
from maskwright.analysis.races.overlaps import Overlap, Touch, overlaps
from maskwright.analysis.races.stored_values import first_difference
from maskwright.analysis.races.warps import WarpRace, warp_races
from maskwright.display.phrases import index_phrase, launch_phrase
from maskwright.ir.dataflow import controls, depends_on_data
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access, Kernel, reachable
from maskwright.ir.ops import Op
from maskwright.model.launch import Launch
from maskwright.model.report import Related
from maskwright.model.results import AnalysedLaunch
from maskwright.rules.context import Context, call_lines, sound_launches, typical_launches
from maskwright.rules.rule import RuleStage, Violation, rule

_LAUNCHES = 4
_LANES = 1 << 18
_COMPARISONS = 3  # of the values of two programs, for each store in the source


@rule("race", "warning", share=0.15, order=1)
def check(context: Context) -> Iterator[Violation]:
    fitting = sound_launches(context, _LAUNCHES)
    for checked in dict.fromkeys((*typical_launches(context.results, _LAUNCHES), *fitting)):
        # Lanes that are out of bounds collide with anything, and are reported already.
        if prod(checked.launch.grid) > 1 and not checked.faulty:
            key = checked.key, checked.is_made_up
            for race in context.remembered(key, partial(_races, context, checked)) or ():
                if not _may_be_the_guess(checked, race, checked in fitting):
                    yield _finding(context, checked, race)


@rule("race", "warning", stage=RuleStage.COMPILED, share=0.15, order=1)
def between_warps(context: Context) -> Iterator[Violation]:
    for checked, compiled in context.compiled.items():
        launch = checked.launch
        if not checked.faulty and (accesses := _suspects(kernel_of(launch.ir), checked)):
            key = checked.key, compiled, launch.num_warps, context.job.settings.target
            compute = partial(warp_races, launch, accesses, compiled, context.budget.seconds)
            for race in context.remembered(key, compute) or ():
                yield _warp_finding(context, checked, race)


def _may_be_the_guess(checked: AnalysedLaunch, race: Overlap, fits: bool) -> bool:
    """Whether the race may come from guessed sizes, which overlap where real ones don't."""
    if not checked.is_made_up or _ignores_programs(checked.launch, race):
        return False
    if checked.facts.read or not checked.launch.stack:
        return True
    if fits:
        return False
    layouts = checked.launch.origins.layouts if checked.launch.origins else {}
    given = {name for name, layout in layouts.items() if layout.source}
    shapes = [view.shape for view in checked.launch.views if view.name in given]
    whole = max(shapes, key=len, default=())
    return any(s not in (whole[: len(s)], whole[len(whole) - len(s) :]) for s in shapes)


def _ignores_programs(launch: Launch, race: Overlap) -> bool:
    """Whether a store's address lacks the very program ids that tell the two programs apart."""
    store = kernel_of(launch.ir).accesses[race.store.access]
    used = {node.attr for node in reachable([store.pointer]) if node.op is Op.PROGRAM_ID}
    one, other = (program_at(touch.program, launch.grid) for touch in (race.store, race.other))
    return all(one[axis] == other[axis] for axis in used)


def _races(context: Context, checked: AnalysedLaunch) -> list[Overlap]:
    """Each buffer is sampled by itself, so that a small one gets all the programs."""
    launch, found = checked.launch, list[Overlap]()
    suspects = _suspects(kernel := kernel_of(launch.ir), checked)
    addresses = Addresses(kernel, launch)
    buffers = {access: addresses.buffers(access) for access in suspects}
    for buffer in dict.fromkeys(view.buffer for view in launch.views):
        if accesses := [each for each in suspects if buffer in buffers[each]]:
            lanes = sum(checked.facts.accesses[access.index].lanes for access in accesses)
            programs = some_programs(launch.grid, prod(launch.grid) * _LANES // lanes)
            runs = sample(launch, accesses, programs, _LANES, context.budget.seconds).runs
            own = [run for run in runs if launch.views[run.view].buffer == buffer]
            found += _races_among(context, launch, own) if own else ()
    return found


def _suspects(kernel: Kernel, checked: AnalysedLaunch) -> list[Access]:
    """The accesses that nothing orders, to buffers that such an access stores to."""
    ordered, addresses = ordered_accesses(kernel), Addresses(kernel, checked.launch)
    used = reachable(access.node for access in kernel.accesses if access.kind != "load")
    loose = [
        access
        for access, facts in zip(kernel.accesses, checked.facts.accesses, strict=True)
        if facts.verdict == "safe" and facts.active_lanes
        if access not in ordered and access.node in used
        # The indices of a guessed call are invented, and so are their duplicates.
        if not checked.is_made_up or not depends_on_data(*controls(access))
    ]
    stored = {buffer for a in loose if a.kind == "store" for buffer in addresses.buffers(a)}
    return [access for access in loose if addresses.buffers(access) & stored]


def _races_among(context: Context, launch: Launch, runs: list[Lanes]) -> Iterator[Overlap]:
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
            if found := first_difference(
                launch, stores, overlap.view, pair, context.budget.seconds
            ):
                settled.update(accesses[index].node.label for index in found.accesses)
                touches = map(Touch, found.accesses, (first, second))
                yield Overlap(overlap.view, found.position, *touches)


def _finding(context: Context, checked: AnalysedLaunch, race: Overlap) -> Violation:
    launch = checked.launch
    element, kind = _element(launch, race), checked.facts.accesses[race.other.access].kind
    programs = (program_at(touch.program, launch.grid) for touch in (race.store, race.other))
    storer, other = (index_phrase(ids[: launch.grid_rank]) for ids in programs)
    if kind == "store":
        message = f"programs {storer} and {other} store different values to {element}"
    else:
        verb = "reads" if kind == "load" else "updates"
        message = f"program {other} {verb} {element}, which program {storer} stores to"
    lines = [message, f"no atomic orders them, so the result can vary; {launch_phrase(launch)}"]
    lines += call_lines(checked)
    span, store = (context.site(checked, touch.access) for touch in (race.other, race.store))
    related = () if store == span else (Related(store, f"program {storer} stores here"),)
    return Violation(span, "\n".join(lines), related + context.launched(checked))


def _warp_finding(context: Context, checked: AnalysedLaunch, race: WarpRace) -> Violation:
    launch, load, store = (
        checked.launch,
        *(context.site(checked, at) for at in (race.load, race.store)),
    )
    lines = [
        f"warp {race.reader} reads {_element(launch, race)}, "
        f"which warp {race.writer} of the same program stores to",
        "no barrier orders them, so the result can vary: put `tl.debug_barrier()` between "
        f"lines {min(load.line, store.line)} and {max(load.line, store.line)}; "
        + launch_phrase(launch),
        *call_lines(checked),
    ]
    related = Related(store, f"warp {race.writer} stores here"), *context.launched(checked)
    return Violation(load, "\n".join(lines), related)


def _element(launch: Launch, race: Overlap | WarpRace) -> str:
    view = launch.views[race.view]
    return f"element {(race.position - view.start) // view.itemsize:,} of `{view.name}`"
