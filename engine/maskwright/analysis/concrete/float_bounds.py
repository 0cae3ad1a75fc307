"""Constant bounds on floats that are not known, as when an index passes through them."""

import itertools
from collections.abc import Sequence

import numpy as np

from maskwright.analysis.concrete import floats
from maskwright.analysis.concrete.values import (
    Floats,
    Plain,
    Range,
    Unknown,
    Value,
    between,
    extent,
    float_extent,
    reason_for,
    unknown,
)
from maskwright.ir.dataflow import may_exceed_type
from maskwright.ir.nodes import Node
from maskwright.ir.ops import FLOAT_EXTREMES, Op

# Monotonic in each operand, so their extremes lie at the corners. Rounding keeps that.
_MONOTONIC = FLOAT_EXTREMES.union(
    (Op.ADDF, Op.SUBF, Op.MULF, Op.DIVF, Op.NEGF, Op.CLAMPF, Op.FLOOR, Op.CEIL),
    (Op.EXTF, Op.TRUNCF, Op.SITOFP, Op.FPTOSI),
)
_ROUNDINGS = (np.floor, np.ceil, np.trunc, np.rint)


def with_bounds(node: Node, args: Sequence[Value]) -> Plain:
    """The result of an op of which some operand is not known."""
    doubt, type_ = reason_for(*args), node.type
    function = floats.function_of(node)
    spans = [span for arg in args[node.op is Op.SELECT :] if (span := _span(arg))]
    has_rule = node.op in _MONOTONIC or node.op is Op.SELECT or function in _ROUNDINGS
    if not has_rule or len(spans) < len(args) - (node.op is Op.SELECT):
        return Unknown(doubt) if may_exceed_type(node) else unknown(type_, doubt)
    if node.op is Op.DIVF and spans[1][0] <= 0 <= spans[1][1]:
        return unknown(type_, doubt)
    corners = np.array(list(itertools.product(*spans)), np.float64).T
    results = function(*corners) if function else corners
    if node.op is Op.DIVF:  # approximate
        results = np.outer(results, [1 - 2.0**-22, 1 + 2.0**-22])
    if node.op is Op.FPTOSI:
        if not floats.is_convertible(results, type_.bits, signed=True).all():
            return Unknown(doubt)
        whole = floats.to_integer(results, type_.bits, signed=True)
        return between(int(whole.min()), int(whole.max()), doubt)
    if type_.is_int or not floats.is_supported(type_.element):
        return unknown(type_, doubt)
    results = floats.rounded(results, type_.element)
    finite = np.isfinite(results).all()
    return Unknown(doubt, (float(results.min()), float(results.max())) if finite else None)


def _span(value: Value) -> tuple[float, float] | None:
    if isinstance(value, Range):
        return extent(value) if max(map(abs, extent(value))) < 1 << 53 else None
    if isinstance(value, Floats):
        return float_extent(value)
    return value.bounds if isinstance(value, Unknown) else None
