"""Holds the engine's verdicts and counts against those from a run of every lane."""

import os
from collections import defaultdict

from maskwright.analysis import analyse
from maskwright.ir.locations import positions
from maskwright.model.reasons import Why
from support.engine import each_launch, write_script

EXAMPLES = int(os.environ.get("MASKWRIGHT_EXAMPLES", 60))


def launches_of(folder, case):
    """With their contents kept."""
    found = []

    def keep(launch):
        for view in launch.views:
            view.buffer.contents()
            view.buffer.freeze()
        found.append(launch)

    each_launch(write_script(folder, case.source + case.driver()), keep)
    return found


def assert_agrees(launch, truth, budget_s=60):
    """`truth` has a Count for each line that runs. Returns the verdicts."""
    by_line = defaultdict(list)
    for access in analyse(launch, budget_s).accesses:
        by_line[positions(launch.ir)[access.label].line].append(access)
    assert truth.keys() <= by_line.keys()
    for line, accesses in by_line.items():
        real, faults = truth[line], [access.fault for access in accesses if access.fault]
        decided = all(access.verdict != "unknown" for access in accesses)
        assert not any(a.reason and a.reason.why is Why.ANALYSIS_FAILED for a in accesses), line
        assert sum(fault.lanes for fault in faults) <= real.outside, line
        if decided and all(fault.lanes_exact for fault in faults):
            assert sum(fault.lanes for fault in faults) == real.outside, line
        if all(access.exact for access in accesses):
            assert sum(access.lanes for access in accesses) == real.lanes, line
            assert sum(access.active_lanes for access in accesses) == real.active, line
    return [access.verdict for accesses in by_line.values() for access in accesses]
