"""Random kernels: the engine must agree with a run of every lane."""

from collections import Counter, defaultdict
from dataclasses import replace
from math import prod

import numpy as np
from hypothesis import given, note, settings

from maskwright.analysis.concrete import counting, stepping, tables
from maskwright.analysis.written.touched import reaches
from maskwright.ir.flatten import kernel_of
from maskwright.ir.locations import positions
from maskwright.model.budget import Budget
from maskwright.model.launch import Unavailable, View
from maskwright.model.reasons import Why
from support import brute_force
from support.engine import HEADER
from support.judge import EXAMPLES, assert_agrees, launches_of
from support.random_kernels import SHIFT, TABLE_SIZE, WIDE, cases


def true_counts(case):
    """By line, for each launch."""
    both = np.array(case.table + [0] * case.cells, np.int32)
    table, own, mirror = (
        brute_force.pointer_to(both, (size,), (1,), start)
        for start, size in (
            (0, TABLE_SIZE),
            (TABLE_SIZE, case.cells),
            (TABLE_SIZE - SHIFT, case.cells + SHIFT),
        )
    )
    data = brute_force.pointer_to(np.zeros(case.storage, np.int32), *case.view)
    wide = brute_force.pointer_to(np.zeros(prod(WIDE), np.int32), WIDE, (WIDE[1], 1), 0)
    source = "\n" * HEADER.count("\n") + case.source
    if case.is_chained:
        yield brute_force.run(source, (TABLE_SIZE // 8,), [table, *case.scalars], "prepare")
    for config in case.configs:
        both[TABLE_SIZE:] = 0
        arguments = [data, table, own, mirror, wide, *case.scalars, config]
        yield brute_force.run(source, case.grid, arguments)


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
        for launch, truth in zip(launches_of(folder, case), true_counts(case), strict=True):
            verdicts.update(assert_agrees(prepare(launch), truth, budget_s))

    holds()
    return verdicts


def test_verdicts_and_counts_are_right_and_nearly_all_decided(tmp_path):
    verdicts = compare(tmp_path)
    assert verdicts["unknown"] < verdicts.total() / 20
    assert min(verdicts["safe"], verdicts["out-of-bounds"]) > EXAMPLES / 2


def test_touched_regions_are_right_and_mostly_exact(tmp_path):
    exact = Counter()

    def indices(region, width):
        pairs = zip(region.starts // width, region.ends // width, strict=True)
        return {index for pair in pairs for index in range(*pair)}

    @settings(max_examples=EXAMPLES)
    @given(cases())
    def holds(case):
        note(case.source + case.driver())
        for launch, truth in zip(launches_of(tmp_path, case), true_counts(case), strict=True):
            if any(count.outside for count in truth.values()):  # stray stores change what is read
                continue
            accesses, lines = kernel_of(launch.ir).accesses, positions(launch.ir)
            sure, possible, unknown = defaultdict(set), defaultdict(set), set()
            for (index, view), reach in reaches(launch, accesses, Budget(60)).items():
                line, width = lines[accesses[index].node.label].line, launch.views[view].itemsize
                sure[line] |= indices(reach.sure, width)
                if reach.possible is None:
                    unknown.add(line)
                else:
                    possible[line] |= indices(reach.possible, width)
            for line in truth.keys() | sure.keys():
                assert sure[line] <= truth[line].touched, line
                assert line in unknown or truth[line].touched <= possible[line], line
                exact[line not in unknown and sure[line] == possible[line]] += 1

    holds()
    assert exact[True] > 4 * exact[False]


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
