"""`uncoalesced`: a warp's threads are spread over many sectors. Also each site's costs."""

from functools import partial
from math import prod

from maskwright.analysis.facts import AccessFacts
from maskwright.checks.advice import Advice
from maskwright.checks.hardware.compilation import Compiled
from maskwright.checks.hardware.sectors import SECTOR, Traffic, traffic_of
from maskwright.checks.hardware.ttgir import CompiledAccess
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Node, reachable
from maskwright.pipeline.checked import Checked
from maskwright.report.figures import byte_size, estimated, plural
from maskwright.report.model import Finding, Span
from maskwright.report.wording import launch_phrase

CODE = "uncoalesced"
_WASTEFUL = 4  # times the sectors needed
_LEAST_SHARE = 0.25  # of the kernel's sectors, that the waste must make up
_LEAST_LANES = 32  # active in each tile


def check(advice: Advice, compiled: dict[Checked, Compiled]) -> None:
    target, described = advice.run.job.settings.target, set[Span]()
    for checked, accesses in compiled.items():
        key = f"{CODE}:{checked.key}:{target}:{checked.launch.num_warps}:{checked.launch.config}"
        count = partial(traffic_of, checked, accesses, advice.turn_s)
        traffic = advice.remembered(key, count) or {}
        total = sum(each.spread for each in traffic.values())
        sites: dict[Span, list[int]] = {}
        for index in traffic:
            sites.setdefault(advice.site(checked, index), []).append(index)
        for span, indices in sites.items():
            worst = max(indices, key=lambda index: traffic[index].spread - traffic[index].needed)
            if span not in described:
                described.add(span)
                costs = _costs(checked.facts.accesses[worst], accesses[worst], traffic[worst])
                which = f", one of {len(indices)} copies" if len(indices) > 1 else ""
                advice.note(span, f"On {target}, {launch_phrase(checked.launch)}{which}: {costs}.")
            waste = sum(traffic[index].spread - traffic[index].needed for index in indices)
            if waste >= _LEAST_SHARE * total and _is_avoidable(checked, worst, traffic[worst]):
                advice.add(_finding(advice, checked, worst, traffic[worst]))


def _costs(facts: AccessFacts, compiled: CompiledAccess, traffic: Traffic) -> str:
    touched, needed = (
        estimated(f"{n:,}", traffic.exact) for n in (traffic.touched, traffic.needed)
    )
    distinct = ("" if traffic.exact else "at most ") + byte_size(traffic.distinct_bytes)
    moved = estimated(byte_size(facts.active_lanes * facts.width), facts.exact)
    return (
        f"vectors of {plural(compiled.vector, 'element')} ({compiled.vector * facts.width} B); "
        f"{touched} sectors of {SECTOR} B touched, {needed} needed; "
        f"{distinct} distinct of {moved} moved"
    )


def _is_avoidable(checked: Checked, index: int, traffic: Traffic) -> bool:
    facts, access = checked.facts.accesses[index], kernel_of(checked.launch.ir).accesses[index]
    filled = facts.active_lanes / facts.lanes
    return (
        traffic.spread >= _WASTEFUL * traffic.needed
        # The rows of a tile that is mostly masked are short, not scattered.
        and filled >= max(0.5, _LEAST_LANES / prod(facts.tile))
        and not _is_gather(access.pointer)
    )


def _is_gather(pointer: Node) -> bool:
    """Where data picks each lane's address, no arrangement of the kernel brings them together."""
    return any(node.op in ("load", "atomic") and node.type.shape for node in reachable([pointer]))


def _finding(advice: Advice, checked: Checked, index: int, traffic: Traffic) -> Finding:
    facts = checked.facts.accesses[index]
    view = checked.launch.views[facts.touched[0].view]
    spread, needed = (estimated(f"{n:,}", traffic.exact) for n in (traffic.spread, traffic.needed))
    message = (
        f"this {facts.kind} touches {traffic.spread / traffic.needed:.0f} times the memory "
        f"that it uses: a warp's threads are far apart in `{view.name}`\n"
        f"{spread} sectors of {SECTOR} B where {needed} would do, "
        f"on {advice.run.job.settings.target} with {launch_phrase(checked.launch)}"
    )
    return Finding(advice.site(checked, index), CODE, "hint", message, advice.launched(checked))
