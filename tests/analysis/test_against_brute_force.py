"""Random kernels: the engine must agree with a run of every lane."""

import os
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from maskwright.analysis import analyse, api, stepping, survey, tables
from maskwright.ir.locations import positions
from maskwright.launch import Unavailable, View
from support import brute_force
from support.engine import HEADER, each_launch, write_script
from support.random_kernels import OWN_CELLS, random_case

SEEDS = range(*map(int, os.environ.get("MASKWRIGHT_SEEDS", "0:60").split(":")))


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
        buffer = replace(argument.buffer, fetched=Unavailable("are hidden"))
        return replace(argument, buffer=buffer)

    return replace(launch, arguments=tuple(map(hidden, launch.arguments)))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """For each seed, the launch with its contents kept, and the true counts by line."""
    found = {}
    for seed in SEEDS:
        case = random_case(seed)

        def keep(launch, seed=seed, case=case):
            for view in launch.views:
                view.buffer.contents()
                view.buffer.freeze()
            found[seed] = launch, true_counts(case)

        each_launch(write_script(tmp_path_factory.mktemp("k"), case.source + case.driver()), keep)
    assert len(found) == len(SEEDS)
    return found


def compare(cases, prepare=lambda launch: launch, budget_s=60):
    """Check all that the engine claims, and return how often it gave each verdict."""
    verdicts = Counter()
    for seed, (launch, truth) in cases.items():
        by_line = defaultdict(list)
        for access in analyse(prepare(launch), budget_s).accesses:
            by_line[positions(launch.ir)[access.label].line].append(access)
        assert truth.keys() <= by_line.keys(), f"seed {seed}"
        for line, accesses in by_line.items():
            real, where = truth[line], f"seed {seed}, line {line}"
            faults = [access.fault for access in accesses if access.fault]
            decided = all(access.verdict != "unknown" for access in accesses)
            assert not any(access.reason.startswith(api.FAILED) for access in accesses), where
            assert sum(fault.lanes for fault in faults) <= real.outside, where
            if decided and all(fault.lanes_exact for fault in faults):
                assert sum(fault.lanes for fault in faults) == real.outside, where
            if all(access.exact for access in accesses):
                assert sum(access.lanes for access in accesses) == real.lanes, where
                assert sum(access.active_lanes for access in accesses) == real.active, where
            verdicts.update(access.verdict for access in accesses)
    return verdicts


def test_verdicts_and_counts_are_right_and_nearly_all_decided(cases):
    verdicts = compare(cases)
    assert verdicts["unknown"] < verdicts.total() / 20
    assert min(verdicts["safe"], verdicts["out-of-bounds"]) > verdicts.total() / 8


def test_nothing_wrong_is_claimed_when_tables_do_not_fit(cases, monkeypatch):
    for module in (tables, survey, stepping):
        monkeypatch.setattr(module, "LARGEST", 64)
    verdicts = compare(cases)
    assert verdicts["unknown"] < verdicts.total() / 10


def test_nothing_wrong_is_claimed_without_the_tensors_contents(cases):
    verdicts = compare(cases, without_contents, budget_s=1)
    assert verdicts["unknown"] and verdicts["safe"]


def test_nothing_wrong_is_claimed_with_no_time(cases):
    verdicts = compare(cases, budget_s=0)
    assert verdicts["unknown"] and verdicts["safe"]
