"""Constant bounds on floats that are not known, as when an index passes through them."""

import itertools
from collections.abc import Sequence

import numpy as np

from maskwright.analysis import floats
from maskwright.analysis.values import (
    Floats,
    Plain,
    Range,
    Unknown,
    Value,
    between,
    blame,
    extent,
    unknown,
)
from maskwright.ir.nodes import Node

# Monotonic in each operand, so their extremes lie at the corners. Rounding keeps that.
_MONOTONIC = frozenset(
    {"addf", "subf", "mulf", "negf", "maxnumf", "minnumf", "maximumf", "minimumf", "clampf"}
    | {"floor", "ceil", "extf", "truncf", "sitofp", "fptosi", "divf"}
)
_ROUNDINGS = (np.floor, np.ceil, np.trunc, np.rint)


def bounded(node: Node, args: Sequence[Value]) -> Plain:
    """The result of an op of which some operand is not known."""
    doubt, type_ = blame(*args), node.type
    function = floats.library_function(node.attr if node.op == "extern" else node.op)
    spans = [span for arg in args[node.op == "select" :] if (span := _span(arg))]
    has_rule = node.op in _MONOTONIC or node.op == "select" or function in _ROUNDINGS
    if not has_rule or len(spans) < len(args) - (node.op == "select"):
        return unknown(type_, doubt)
    if node.op == "divf" and spans[1][0] <= 0 <= spans[1][1]:
        return unknown(type_, doubt)
    corners = np.array(list(itertools.product(*spans)), np.float64).T
    results = function(*corners) if function else corners
    if node.op == "fptosi":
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
    if isinstance(value, Floats) and np.isfinite(value.array).all():
        return float(value.array.min()), float(value.array.max())
    return value.bounds if isinstance(value, Unknown) else None
