"""One rule for each op that touches no memory."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from maskwright.analysis.concrete import floats, integers, rounding, tiles
from maskwright.analysis.concrete.float_bounds import with_bounds
from maskwright.analysis.concrete.masks import FALSE, TRUE, Mask, mask_of
from maskwright.analysis.concrete.tables import (
    Array,
    Sum,
    index_along,
    joint_sizes,
    require_room,
    spread,
    tabulate,
    together,
)
from maskwright.analysis.concrete.values import (
    Bool,
    Floats,
    Int,
    Maybe,
    Plain,
    Pointer,
    Range,
    Unknown,
    Value,
    any_int,
    as_number,
    as_pointer,
    between,
    both,
    doubt_of,
    either,
    extent,
    known_part,
    negated,
    partly_known,
    reason_for,
    select,
    unknown,
)
from maskwright.ir.dataflow import may_exceed_type
from maskwright.ir.nodes import Node
from maskwright.ir.ops import (
    ADDITIONS,
    COMBINING,
    DIVISIONS,
    EFFECTS,
    FLOAT_MATH,
    LOOP_VARIABLES,
    MOVES,
    POINTER_CASTS,
    Op,
)
from maskwright.ir.types import Type
from maskwright.model.reasons import Why


@dataclass
class Machine:
    """What the rules need to know beyond their operands."""

    rank: int  # of the kernel's tiles
    programs: Sequence[Sum]  # the program ids
    grid: tuple[int, int, int]
    wide: bool = False  # compute 32-bit integers in 64 bits, to see what their wrap causes
    wraps: list[Node] = field(default_factory=list)  # 32-bit operations that may have wrapped
    divisors: dict[Node, int] = field(default_factory=dict)  # of divisions by a positive constant
    rounded: Container[Node] = ()  # the floats whose rounding on a GPU is followed

    def wrapped(self, node: Node, value: Int) -> Int:
        bits = node.type.bits
        if isinstance(value, Sum) and not value.tables and integers.fits(value, bits):
            return value
        if bits == 32 and not integers.fits(value, bits):
            self.wraps.append(node)
            bits = 64 if self.wide else bits
        return integers.wrap(value, bits)


OpRule = Callable[..., Value]
_ROUNDING = Why.ROUNDING()
# The interpreter runs loops, reductions and effects by itself. The rest of these are unsupported.
RULES: dict[Op, OpRule | None] = dict.fromkeys(
    LOOP_VARIABLES | COMBINING | EFFECTS | {Op.PARAM, Op.DOT_SCALED, Op.OTHER}
)
# These keep track of the tensor behind an address that is held in an integer.
KEEP_ADDRESSES = MOVES | ADDITIONS | POINTER_CASTS | {Op.SELECT, Op.BITCAST}


def constant(number: int | float, type_: Type) -> Value:
    if type_.is_bool:
        return TRUE if number else FALSE
    if type_.is_int:
        return integers.wrap(Sum(int(number)), type_.bits)
    return from_floats(np.array([number], np.float64), type_)


def from_floats(array: Array, type_: Type) -> Value:
    if type_.is_int:
        return from_bits(floats.to_integer(array, type_.bits, signed=True), type_)
    if not floats.is_supported(type_.element):
        return unknown(type_, Why.UNSUPPORTED_TYPE(type_.element))
    return Floats(floats.rounded(array, type_.element))


def from_bits(bits: Array, type_: Type) -> Value:
    """The values with these bit patterns, given as signed integers."""
    if type_.is_int:
        return mask_of(bits != 0) if type_.bits == 1 else tabulate(bits)
    if not floats.is_supported(type_.element):
        return unknown(type_, Why.UNSUPPORTED_TYPE(type_.element))
    return Floats(floats.from_bits(bits, type_.element))


def to_bits(value: Value, type_: Type) -> Array | None:
    if isinstance(value, Floats):
        return floats.to_bits(value.array, type_.element)
    return value.dense() if isinstance(value, Sum | Mask) else None


def unsupported(node: Node, *args: Value) -> Value:
    name = node.attr if node.op in (Op.EXTERN, Op.OTHER) else node.op.value
    return unknown(node.type, Why.UNSUPPORTED(name.replace("elementwise_", "")))


def _rule(*ops: Op) -> Callable[[OpRule], OpRule]:
    def register(rule: OpRule) -> OpRule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def _on_integers(op: Op, rule: Callable[..., Value], on_booleans: OpRule | None = None) -> None:
    """Register a rule for integers, which booleans reach as 0 and 1 unless they have their own."""

    def apply(machine: Machine, node: Node, *args: Any) -> Value:
        if not isinstance(args[0], Mask | Maybe):
            return rule(machine, node, *args)
        if on_booleans:
            return on_booleans(*args)
        if op is Op.CMPI and node.attr[0] != "s":
            return rule(machine, node, *map(as_number, args))
        return unsupported(node)

    RULES[op] = apply


def _differ(left: Bool, right: Bool) -> Bool:
    if right is TRUE or left is TRUE:
        return negated(left if right is TRUE else right)
    return either(both(left, negated(right)), both(negated(left), right))


def _add(machine: Machine, node: Node, left: Int | Pointer, right: Int | Pointer) -> Value:
    if isinstance(right, Pointer):
        left, right = right, left
    assert not isinstance(right, Pointer)
    if isinstance(left, Pointer):
        return Pointer(left.view, integers.wrap(integers.add(left.offset, right), 64))
    return machine.wrapped(node, integers.add(left, right))


def _shift_left(machine: Machine, node: Node, value: Int, amount: Int) -> Value:
    low, high = extent(amount)
    if low == high and 0 <= low < node.type.bits:
        return machine.wrapped(node, integers.scale(value, 1 << low))
    return integers.shift(Op.SHLI, value, amount, node.type.bits)


def _divide(machine: Machine, node: Node, left: Int, right: Int) -> Value:
    low, high = extent(right)
    if 0 < low == high:
        machine.divisors[node] = low
    divide = integers.divide if node.op in (Op.DIVSI, Op.REMSI) else integers.divide_unsigned
    return divide(left, right, node.type.bits, remainder=node.op in (Op.REMSI, Op.REMUI))


def _sized(function: Callable[..., Value]) -> OpRule:
    return lambda machine, node, *args: function(*args, node.type.bits)


_on_integers(Op.ADDI, _add, _differ)
_on_integers(Op.SUBI, lambda m, node, a, b: _add(m, node, a, integers.scale(b, -1)), _differ)
_on_integers(Op.MULI, lambda m, node, a, b: m.wrapped(node, integers.multiply(a, b)), both)
for _op in DIVISIONS:
    _on_integers(_op, _divide)
_on_integers(Op.ANDI, _sized(partial(integers.bitwise, np.bitwise_and)), both)
_on_integers(Op.ORI, _sized(partial(integers.bitwise, np.bitwise_or)), either)
_on_integers(Op.XORI, _sized(partial(integers.bitwise, np.bitwise_xor)), _differ)
_on_integers(Op.SHLI, _shift_left)
_on_integers(Op.SHRSI, _sized(partial(integers.shift, Op.SHRSI)))
_on_integers(Op.SHRUI, _sized(partial(integers.shift, Op.SHRUI)))
_on_integers(Op.MULHIUI, _sized(integers.high_product))
_on_integers(Op.MAXSI, lambda m, node, a, b: integers.extreme(a, b, greatest=True), both)
_on_integers(Op.MINSI, lambda m, node, a, b: integers.extreme(a, b, greatest=False), either)
_on_integers(Op.MAXUI, lambda m, node, a, b: integers.extreme_unsigned(a, b, True), either)
_on_integers(Op.MINUI, lambda m, node, a, b: integers.extreme_unsigned(a, b, False), both)
_on_integers(Op.CMPI, lambda m, node, a, b: integers.compare(node.attr, a, b))
_on_integers(Op.ABSI, lambda m, node, a: m.wrapped(node, integers.absolute(a)), lambda a: a)
_on_integers(Op.EXTSI, lambda m, node, a: a, lambda a: integers.scale(as_number(a), -1))
_on_integers(Op.EXTUI, lambda m, node, a: integers.unsigned(a, node.args[0].type.bits), as_number)

RULES[Op.CONST] = lambda machine, node: constant(node.attr, node.type)
RULES[Op.OPAQUE] = lambda machine, node: unknown(node.type, node.attr)
RULES[Op.PROGRAM_ID] = lambda machine, node: machine.programs[node.attr]
RULES[Op.NUM_PROGRAMS] = lambda machine, node: Sum(machine.grid[node.attr])
RULES[Op.MAKE_RANGE] = lambda machine, node: index_along(0, node.type.shape[0], node.attr)
RULES[Op.BROADCAST] = RULES[Op.PTR_TO_INT] = lambda machine, node, value: value
RULES[Op.INT_TO_PTR] = lambda machine, node, address: as_pointer(address)


@_rule(Op.SELECT)
def _select(machine: Machine, node: Node, condition: Bool, chosen: Value, other: Value) -> Value:
    result = select(condition, chosen, other)
    is_new = isinstance(result, Unknown) and result is not chosen and result is not other
    return (
        with_bounds(node, [condition, chosen, other])
        if is_new and doubt_of(condition, chosen, other)
        else result
    )


@_rule(Op.TRUNCI)
def _truncate(machine: Machine, node: Node, value: Int) -> Value:
    if node.type.bits == 1:
        return integers.compare("sgt", integers.bitwise(np.bitwise_and, value, Sum(1), 64), Sum(0))
    return machine.wrapped(node, value)


@_rule(Op.ADDPTR)
def _move_pointer(machine: Machine, node: Node, pointer: Pointer, count: Value) -> Value:
    if not isinstance(count, Sum | Range):
        count = any_int(64, doubt_of(count) or Why.BOOLEAN_OFFSET())
    offset = integers.add(pointer.offset, integers.scale(count, node.type.itemsize))
    return Pointer(pointer.view, integers.wrap(offset, 64))


@_rule(Op.BITCAST)
def _reinterpret(machine: Machine, node: Node, value: Value) -> Value:
    source = node.args[0].type
    if node.type.pointer or source.element == node.type.element:
        return value
    bits = to_bits(value, source)
    return unknown(node.type, reason_for(value)) if bits is None else from_bits(bits, node.type)


@_rule(*FLOAT_MATH)
def _float_function(machine: Machine, node: Node, *args: Value) -> Value:
    function = floats.function_of(node)
    if doubt := doubt_of(*args):
        return unknown(node.type, doubt)
    operands = [arg for arg in args if isinstance(arg, Floats)]
    if function is None or len(operands) != len(args):
        return unsupported(node)
    arrays = together(*(operand.array for operand in operands))
    value = from_floats(function(*arrays), node.type)
    if node in machine.rounded:
        value = with_ends(value, rounding.of_function(node, function, operands), node.type)
    return _where_defined(node, arrays, value, unknown(node.type, Why.UNDEFINED_FLOAT()))


def with_ends(value: Value, ends: Sequence[Array], type_: Type, signed: bool = True) -> Value:
    """A result that on a GPU lies anywhere between two floats."""
    low, high = ends[0], ends[-1]
    if isinstance(value, Floats):
        array, low, high = np.broadcast_arrays(*together(value.array, low, high))
        is_exact = all(np.array_equal(end, array, equal_nan=True) for end in (low, high))
        return value if is_exact else Floats(array, (low, high))
    if not isinstance(value, Sum):
        return value
    low, high = (floats.to_integer(end, type_.bits, signed) for end in (low, high))
    span = Range(tabulate(low), tabulate(high), _ROUNDING)
    return partly_known(mask_of(low == high), value, integers.wrap(span, type_.bits))


def _where_defined(node: Node, arrays: Sequence[Array], value: Value, otherwise: Plain) -> Value:
    defined = mask_of(floats.defined(node, arrays))
    if defined is TRUE:
        return value
    known, exact = known_part(value)
    return partly_known(known & defined, exact, otherwise)


@_rule(Op.CMPF)
def _compare_floats(machine: Machine, node: Node, left: Floats, right: Floats) -> Value:
    return mask_of(floats.compare(node.attr, *together(left.array, right.array)))


@_rule(Op.SITOFP, Op.UITOFP)
def _to_float(machine: Machine, node: Node, value: Int | Bool) -> Value:
    if isinstance(value, Range | Maybe):
        return with_bounds(node, [value])
    if isinstance(value, Mask):
        return from_floats(value.dense() * (-1.0 if node.op is Op.SITOFP else 1.0), node.type)
    if node.op is Op.UITOFP:
        return from_floats(integers.unsigned_array(value, node.args[0].type.bits), node.type)
    return from_floats(value.dense(), node.type)


@_rule(Op.FPTOSI, Op.FPTOUI)
def _to_integer(machine: Machine, node: Node, value: Floats) -> Value:
    type_, signed, doubt = node.type, node.op is Op.FPTOSI, Why.BAD_CAST()
    whole = floats.to_integer(value.array, type_.bits, signed)
    result = from_bits(integers.wrap_array(whole, type_.bits), type_)
    ends = rounding.ends_of(value, node.args[0].type.element)
    if value.ends:
        result = with_ends(result, ends, type_, signed)
    otherwise = Unknown(doubt) if may_exceed_type(node) else unknown(type_, doubt)
    for end in ends:
        result = _where_defined(node, [end], result, otherwise)
    return result


@_rule(Op.PERMUTE)
def _permute(machine: Machine, node: Node, value: Value) -> Value:
    return tiles.permute(value, node.attr, len(node.type.shape), machine.rank)


@_rule(Op.RESHAPE)
def _reshape(machine: Machine, node: Node, value: Value) -> Value:
    return tiles.reshape(value, node.args[0].type.shape, node.type.shape, machine.rank)


@_rule(Op.SPLIT)
def _split(machine: Machine, node: Node, value: Value) -> Value:
    rank = len(node.args[0].type.shape)
    half = tiles.take(value, 0, 2, np.array([node.attr]))
    return tiles.drop_axis(half, rank - 1, rank, machine.rank)


@_rule(Op.GATHER)
def _gather(machine: Machine, node: Node, value: Value, indices: Int) -> Value:
    shape = node.args[0].type.shape
    dim, size = len(shape) - 1 - node.attr, shape[node.attr]
    if isinstance(indices, Range):
        inside = extent(indices)[0] >= 0 and extent(indices)[1] < size
        if inside and isinstance(value, Sum | Range):
            return between(*extent(value), indices.doubt)
        return unknown(node.type, indices.doubt)
    at = indices.dense()
    inside_tile = mask_of((at >= 0) & (at < size))
    gathered = tiles.gather(value, np.clip(at, 0, size - 1), dim, size)
    return select(inside_tile, gathered, unknown(node.type, Why.GATHER_OUTSIDE()))


@_rule(Op.HISTOGRAM)
def _histogram(machine: Machine, node: Node, value: Int, mask: Bool = TRUE) -> Value:
    lanes, bins = node.args[0].type.shape[0], node.type.shape[0]
    if isinstance(value, Range) or isinstance(mask, Maybe):
        return between(0, lanes, reason_for(value, mask))
    counted, numbers = together(mask.dense(), value.dense())
    data = spread(np.where(counted, numbers, -1), {0: lanes})
    require_room(joint_sizes([data]) | {0: bins})
    rows = data.reshape(-1, lanes)
    slots = (rows + np.arange(len(rows))[:, None] * bins)[(rows >= 0) & (rows < bins)]
    return tabulate(np.bincount(slots, minlength=len(rows) * bins).reshape(*data.shape[:-1], bins))


@_rule(Op.DOT)
def _dot(machine: Machine, node: Node, *args: Sum | Floats) -> Value:
    if doubt := doubt_of(*args):
        return unknown(node.type, doubt)
    arrays = [arg.dense() if isinstance(arg, Sum) else arg.array for arg in args]
    left, right = (
        spread(array, tiles.tile_sizes(source.type.shape), rank=2)
        for array, source in zip(arrays[:2], node.args, strict=False)
    )
    require_room(joint_sizes([left, right, arrays[2]]) | tiles.tile_sizes(node.type.shape))
    product = left @ right + arrays[2]
    if node.type.is_int:
        return tabulate(integers.wrap_array(product, node.type.bits))
    value = from_floats(product, node.type)
    if node not in machine.rounded:
        return value
    operands = [
        tiles.spread_floats(arg, tiles.tile_sizes(source.type.shape))
        for arg, source in zip(args, node.args, strict=True)
        if isinstance(arg, Floats)
    ]
    return with_ends(value, rounding.of_dot(node, *operands), node.type)
