"""Computes a launch that a GPU ran, and says who is to blame if the results differ."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch

from maskwright.analysis import api as analysis
from maskwright.analysis.hardware.descriptors import misuses
from maskwright.analysis.hardware.false_hints import split_vectors
from maskwright.analysis.hardware.ttgir import compiled_accesses
from maskwright.analysis.races.warps import warp_races
from maskwright.display.phrases import listed
from maskwright.ir.dataflow import all_nodes
from maskwright.ir.flatten import kernel_of
from maskwright.ir.locations import place_of
from maskwright.ir.ops import FLOAT_EXTREMES, FLOAT_MATH, Op
from maskwright.model.gpu_run import GpuRun
from maskwright.model.launch import Bytes, Contents, Launch, View
from maskwright.runtime.tensors.comparisons import (
    FEWEST_FLOATS,
    FEWEST_INTEGERS,
    rounding_allowance,
)
from maskwright.runtime.tensors.storage import Tensor, TorchLayout, storage_of

_BUDGET_S = 10.0  # for each step of one launch
_MARGIN = 8
# One rounding before any of these can change a result by any amount.
_STEPS = {Op.CMPF, Op.FPTOSI, Op.FPTOUI, Op.FLOOR, Op.CEIL, Op.EXTERN, Op.REMF, Op.FP_TO_FP}
_ROUNDING = (FLOAT_MATH - FLOAT_EXTREMES - {Op.EXTF, Op.NEGF, Op.ABSF}) | {
    Op.DOT,
    Op.DOT_SCALED,
    Op.REDUCE,
    Op.SCAN,
}


class Difference(NamedTuple):
    view: int
    expected: Tensor  # as float64, or as int64
    allowed: Tensor  # the error of each element; infinite where none counts
    fewest: int  # elements that must be wrong
    text: str


class Judgement(NamedTuple):
    outcome: Literal["agree", "kernel", "compiler", "too large", "not computed"]
    lines: tuple[str, ...] = ()
    difference: Difference | None = None


def judge(run: GpuRun) -> Judgement:
    launch, is_compared, varies = run.launch, False, None
    found: Difference | None = None
    for index in sorted(analysis.written_views(launch)) if run.after else ():
        computed = analysis.execute(launch, launch.views[index].buffer, _BUDGET_S)
        if isinstance(computed, Contents):
            is_compared = True
            if found := _difference(run, index, computed):
                varies = computed.varies
                break
    if run.after and not found:
        return Judgement("agree" if is_compared else "not computed")
    what = found.text if found else "the launch ended in a GPU error"
    causes = [
        *itertools.islice(_causes(run), 1),
        *([f"race: the values {varies.reason}"] if varies else []),
    ]
    if causes:
        return Judgement("kernel", (what, causes[0]))
    return Judgement("compiler" if found else "not computed", (what,), found)


def elements_of(view: View, data: Bytes) -> Tensor:
    dtype = getattr(torch, view.dtype)
    layout = TorchLayout(dtype, view.shape, view.strides, view.start // view.itemsize)
    return layout.over(storage_of(data)).to(
        torch.float64 if dtype.is_floating_point else torch.int64
    )


def _difference(run: GpuRun, index: int, computed: Contents) -> Difference | None:
    launch, view = run.launch, run.launch.views[index]
    actual, expected = (elements_of(view, data) for data in (run.after[view.buffer], computed.data))
    nodes = all_nodes(kernel_of(launch.ir))
    ops = {n.op for n in nodes if not all(each.type.is_int for each in (n, *n.args))}
    rounds = bool(ops & _ROUNDING) or any(n.op is Op.ATOMIC and not n.type.is_int for n in nodes)
    # Matrix units that add up in 16 bits round after every few products, which we do not follow.
    is_erratic = bool(ops & _STEPS) or any(n.op is Op.DOT and n.type.bits == 16 for n in nodes)
    allowed, share = torch.full(view.shape, float(rounds), dtype=torch.float64), FEWEST_INTEGERS
    if expected.is_floating_point():
        dtype, share = getattr(torch, view.dtype), FEWEST_FLOATS * is_erratic
        is_moderate = expected.abs() < torch.finfo(dtype).max / 2
        allowed *= rounding_allowance(
            torch.where(is_moderate, expected.abs(), 0), [dtype], [launch]
        )
        allowed += torch.finfo(dtype).tiny * rounds  # subnormal numbers may be flushed
        allowed[~is_moderate] = math.inf
    if computed.known is not None:
        flags = np.logical_and.reduceat(computed.known, range(0, view.buffer.nbytes, view.itemsize))
        known = replace(view, dtype="uint8", itemsize=1, start=view.start // view.itemsize)
        allowed[elements_of(known, flags.view(np.uint8)) == 0] = math.inf
    if rounds and expected.is_floating_point() and ((actual - expected).abs() > allowed).any():
        allowed += _MARGIN * _sensitivity(launch, index, expected)
    wrong = allowed.isfinite() & ~((actual - expected).abs() <= allowed)
    fewest = max(math.ceil(share * rounds * wrong.numel()), 1)
    if (count := int(wrong.sum())) < fewest:
        return None
    first = tuple(wrong.nonzero()[0].tolist())
    text = (
        f"`{view.name}[{listed(first)}]` is {actual[first].item():.7g} on the GPU, and "
        f"{expected[first].item():.7g} by the code; {count:,} of {view.numel:,} elements differ"
    )
    return Difference(index, expected, allowed, fewest, text)


def _sensitivity(launch: Launch, index: int, expected: Tensor) -> float:
    """How far the last bits of the inputs move most results, which matters where sums cancel."""
    buffers, random = {}, np.random.default_rng(0)
    for view in launch.views:
        before = view.buffer.fetched
        if isinstance(before, Contents) and view.dtype == "float32" and view.buffer not in buffers:
            data = before.data.copy()
            data[::4] ^= random.integers(0, 2, len(data[::4]), np.uint8)
            buffers[view.buffer] = replace(view.buffer, fetched=Contents(data))
    changed = replace(
        launch,
        arguments=tuple(
            replace(a, buffer=buffers.get(a.buffer, a.buffer)) if isinstance(a, View) else a
            for a in launch.arguments
        ),
    )
    view = changed.views[index]
    if not isinstance(computed := analysis.execute(changed, view.buffer, _BUDGET_S), Contents):
        return 0.0
    moved = (elements_of(view, computed.data) - expected).abs()
    return float(np.quantile(moved.nan_to_num(0, 0, 0).numpy(), 0.75))


def _causes(run: GpuRun) -> Iterator[str]:
    """The findings that could explain a wrong result."""
    launch = run.launch
    kernel, facts = kernel_of(launch.ir), analysis.analyse(launch, _BUDGET_S)

    def at(code: str, index: int) -> str:
        access = facts.accesses[index]
        return f"{code}: the {access.kind} on line {place_of(launch, access.label).line}"

    yield from (at("out-of-bounds", n) for n, each in enumerate(facts.accesses) if each.fault)
    for broken in facts.broken:
        yield f"broken-assumption: line {place_of(launch, broken.label).line}"
    if "ttng." in run.ttgir:
        yield from (at("bad-descriptor", each.access) for each in misuses(launch, _BUDGET_S))
    compiled = compiled_accesses(launch, run.ttgir)
    for split in split_vectors(launch, facts, compiled, _BUDGET_S):
        yield at("broken-assumption", split.access)
    yield from (
        at("race", r.load) for r in warp_races(launch, kernel.accesses, compiled, _BUDGET_S)
    )
