"""Random kernels: the engine must agree with a run of every lane."""

import os
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from hypothesis import given, note, settings

from maskwright.analysis import analyse
from maskwright.analysis.concrete import counting, stepping, tables
from maskwright.ir.locations import positions
from maskwright.model.launch import Unavailable, View
from maskwright.model.reasons import Why
from support import brute_force
from support.engine import HEADER, each_launch, write_script
from support.random_kernels import OWN_CELLS, cases

EXAMPLES = int(os.environ.get("MASKWRIGHT_EXAMPLES", 60))


def true_counts(case):
    def pointer(values, *view):
        return brute_force.pointer_to(values, *(view or ((len(values),), (1,), 0)))

    data = pointer(np.zeros(case.storage, np.int32), *case.view)
    own = pointer(np.zeros(case.grid[0] * case.grid[1] * OWN_CELLS, np.int32))
    arguments = [data, pointer(np.array(case.table, np.int32)), own, *case.scalars]
    return brute_force.run("\n" * HEADER.count("\n") + case.source, case.grid, arguments)


def without_contents(launch):
    def hidden(argument):
        if not isinstance(argument, View):
            return argument
        buffer = replace(argument.buffer, fetched=Unavailable(Why.RELEASED()))
        return replace(argument, buffer=buffer)

    return replace(launch, arguments=tuple(map(hidden, launch.arguments)))


def compare(folder, prepare=lambda launch: launch, budget_s=60):
    """Check all that the engine claims, and return how often it gave each verdict."""
    verdicts = Counter()

    @settings(max_examples=EXAMPLES)
    @given(cases())
    def holds(case):
        note(case.source + case.driver())
        [launch], truth, by_line = launches_of(folder, case), true_counts(case), defaultdict(list)
        for access in analyse(prepare(launch), budget_s).accesses:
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
            verdicts.update(access.verdict for access in accesses)

    holds()
    return verdicts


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


def test_verdicts_and_counts_are_right_and_nearly_all_decided(tmp_path):
    verdicts = compare(tmp_path)
    assert verdicts["unknown"] < verdicts.total() / 20
    assert min(verdicts["safe"], verdicts["out-of-bounds"]) > verdicts.total() / 8


def test_nothing_wrong_is_claimed_when_tables_do_not_fit(tmp_path, monkeypatch):
    for module in (tables, counting, stepping):
        monkeypatch.setattr(module, "LARGEST", 64)
    verdicts = compare(tmp_path)
    assert verdicts["unknown"] < verdicts.total() / 10


def test_nothing_wrong_is_claimed_without_the_tensors_contents(tmp_path):
    verdicts = compare(tmp_path, without_contents, budget_s=1)
    assert verdicts["unknown"] and verdicts["safe"]


def test_nothing_wrong_is_claimed_with_no_time(tmp_path):
    verdicts = compare(tmp_path, budget_s=0)
    assert verdicts["unknown"] and verdicts["safe"]
