"""Runs a kernel's Python source on NumPy, every lane of one program after another.

It shares nothing with the engine and never sees the IR, so it can serve as the engine's judge.
"""

import builtins
import itertools
import operator
import sys
from collections import defaultdict
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

GARBAGE = 77  # what a read outside a storage gives


@dataclass
class Count:
    lanes: int = 0
    active: int = 0
    outside: int = 0


class Block:
    """A NumPy array with Triton's division and typing of literals."""

    def __init__(self, data):
        data = data.data if isinstance(data, Block) else data
        self.data = np.asarray(data, {int: np.int32, float: np.float32}.get(type(data)))

    def to(self, dtype):
        return Block(self.data.astype(dtype))

    def __getitem__(self, index):
        return Block(self.data[index])

    def __invert__(self):
        return Block(~self.data)

    def __bool__(self):
        return bool(self.data)

    def __index__(self):
        return int(self.data)


def _lifted(function):
    return lambda *args, **options: Block(function(*(Block(a).data for a in args), **options))


_BINARY = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor", "lshift", "rshift")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    "and": operator.and_,
    "or": operator.or_,
    "mod": np.fmod,
    "floordiv": lambda a, b: (a - np.fmod(a, b)) // b,
}
for _name, _function in _BINARY.items():
    setattr(Block, f"__{_name}__", _lifted(_function))
    setattr(Block, f"__r{_name}__", _lifted(lambda a, b, f=_function: f(b, a)))


@dataclass
class Pointer:
    storage: np.ndarray
    elements: set  # of the view, as indices into the storage
    at: np.ndarray

    def __add__(self, count):
        return Pointer(self.storage, self.elements, self.at + Block(count).data.astype(np.int64))


def pointer_to(storage, shape, strides, start):
    indices = itertools.product(*map(range, shape))
    elements = {start + sum(map(operator.mul, index, strides)) for index in indices}
    return Pointer(storage, elements, np.int64(start))


def run(source, grid, arguments):
    """Counts by line, for the function `kernel` in a source text."""
    counts = defaultdict(Count)
    program = []

    def lanes_of(pointer, mask, value):
        at, live, value = np.broadcast_arrays(pointer.at, Block(mask).data, Block(value).data)
        count = counts[sys._getframe(2).f_lineno]
        count.lanes += at.size
        count.active += int(live.sum())
        count.outside += sum(index not in pointer.elements for index in at[live].tolist())
        return at, live, value, live & (at >= 0) & (at < len(pointer.storage))

    def load(pointer, mask=True, other=0):
        at, live, other, stored = lanes_of(pointer, mask, other)
        values = np.where(live, GARBAGE, other).astype(pointer.storage.dtype)
        values[stored] = pointer.storage[at[stored]]
        return Block(values)

    def store(pointer, value, mask=True):
        at, _, value, stored = lanes_of(pointer, mask, value)
        pointer.storage[at[stored]] = value[stored]

    def atomic_add(pointer, value, mask=True):
        at, _, value, stored = lanes_of(pointer, mask, value)
        np.add.at(pointer.storage, at[stored], value[stored])

    def in_own_type(function):
        return lambda block, axis: Block(function(block.data, axis).astype(block.data.dtype))

    tl = SimpleNamespace(
        **{"load": load, "store": store, "atomic_add": atomic_add, "constexpr": None},
        **{name: getattr(np, name) for name in ("int32", "int64", "int8", "uint32", "float32")},
        **{name: _lifted(getattr(np, name)) for name in ("where", "minimum", "maximum", "abs")},
        **{name: in_own_type(getattr(np, name)) for name in ("sum", "max", "cumsum", "argmax")},
        program_id=lambda axis: Block(program[axis]),
        num_programs=lambda axis: Block(grid[axis]),
        arange=lambda start, stop: Block(np.arange(start, stop, dtype=np.int32)),
        zeros=lambda shape, dtype: Block(np.zeros(shape, dtype)),
        trans=_lifted(np.transpose),
        reshape=lambda block, shape: Block(block.data.reshape(shape)),
        flip=lambda block, axis: Block(np.flip(block.data, axis)),
    )
    scope = {
        "tl": tl,
        "triton": SimpleNamespace(jit=lambda function: function),
        "range": lambda *bounds: map(Block, builtins.range(*bounds)),
    }
    exec(source, scope)
    with np.errstate(all="ignore"):
        for ids in itertools.product(*map(range, reversed(grid))):
            program[:] = reversed(ids)
            scope["kernel"](*(Block(a) if isinstance(a, int) else a for a in arguments))
    return counts
