"""Runs a kernel's Python source on NumPy, every lane of one program after another.

It shares nothing with the engine and never sees the IR, so it can serve as the engine's judge.
"""

import builtins
import itertools
import operator
import sys
from collections import defaultdict
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np

GARBAGE = 77  # what a read outside a storage gives
_TYPES = ("int8", "uint8", "int16", "int32", "uint32", "int64", "float16", "float32")


@dataclass
class Count:
    lanes: int = 0
    active: int = 0
    outside: int = 0
    touched: set = field(default_factory=set)  # indices into the storage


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

    def __neg__(self):
        return Block(-self.data)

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
    "truediv": lambda a, b: (a / b).astype(np.float32),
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


@dataclass
class Window:
    """A block pointer, or a descriptor at some offsets."""

    base: Pointer
    shape: tuple
    strides: tuple
    offsets: tuple
    block: tuple

    def lanes(self, checked):
        """As plain pointers, and their mask."""
        pointer, mask = self.base, True
        for axis, index in enumerate(np.indices(self.block)):
            index = index + int(self.offsets[axis])
            pointer += index * int(self.strides[axis])
            if axis in checked:
                mask = mask & (index >= 0) & (index < int(self.shape[axis]))
        return pointer, mask


def _in_tf32(array):
    return (array.view(np.int32) & -(1 << 13)).view(np.float32)


def pointer_to(storage, shape, strides, start):
    indices = itertools.product(*map(range, shape))
    elements = {start + sum(map(operator.mul, index, strides)) for index in indices}
    return Pointer(storage, elements, np.int64(start))


def run(source, grid, arguments, name="kernel"):
    """Counts by line, for a function in a source text."""
    counts = defaultdict(Count)
    program = []

    def lanes_of(pointer, mask, value):
        frame = sys._getframe()
        while frame.f_globals is not scope:
            frame = frame.f_back
        at, live, value = np.broadcast_arrays(pointer.at, Block(mask).data, Block(value).data)
        count = counts[frame.f_lineno]
        count.lanes += at.size
        count.active += int(live.sum())
        count.outside += sum(index not in pointer.elements for index in at[live].tolist())
        count.touched.update(at[live].tolist())
        return at, live, value, live & (at >= 0) & (at < len(pointer.storage))

    def load(pointer, mask=True, other=0, boundary_check=(), padding_option=""):
        if isinstance(pointer, Window):
            pointer, mask = pointer.lanes(boundary_check)
        at, live, other, stored = lanes_of(pointer, mask, other)
        values = np.where(live, GARBAGE, other).astype(pointer.storage.dtype)
        values[stored] = pointer.storage[at[stored]]
        return Block(values)

    def store(pointer, value, mask=True, boundary_check=()):
        if isinstance(pointer, Window):
            pointer, mask = pointer.lanes(boundary_check)
        at, _, value, stored = lanes_of(pointer, mask, value)
        pointer.storage[at[stored]] = value[stored]

    def atomic_add(pointer, value, mask=True):
        at, _, value, stored = lanes_of(pointer, mask, value)
        np.add.at(pointer.storage, at[stored], value[stored])

    def atomic_cas(pointer, expected, value):
        at, _, value, _ = lanes_of(pointer, True, value)
        old = pointer.storage[at]
        pointer.storage[at] = value if old == expected.data else old
        return Block(old)

    def advance(window, steps):
        return replace(window, offsets=tuple(map(operator.add, window.offsets, steps)))

    def descriptor(base, shape, strides, block):
        def load_at(offsets):
            return load(Window(base, shape, strides, offsets, block), boundary_check=(0, 1))

        return SimpleNamespace(load=load_at)

    def in_own_type(function):
        return lambda block, axis: Block(function(block.data, axis).astype(block.data.dtype))

    tl = SimpleNamespace(
        **{"load": load, "store": store, "atomic_add": atomic_add, "constexpr": None},
        **{name: getattr(np, name) for name in _TYPES},
        **{name: _lifted(getattr(np, name)) for name in ("where", "minimum", "maximum", "abs")},
        **{name: in_own_type(getattr(np, name)) for name in ("sum", "max", "cumsum", "argmax")},
        program_id=lambda axis: Block(program[axis]),
        num_programs=lambda axis: Block(grid[axis]),
        arange=lambda start, stop: Block(np.arange(start, stop, dtype=np.int32)),
        zeros=lambda shape, dtype: Block(np.zeros(shape, dtype)),
        atomic_cas=atomic_cas,
        make_block_ptr=lambda *parts: Window(*parts[:-1]),
        advance=advance,
        make_tensor_descriptor=descriptor,
        debug_barrier=lambda: None,
        dot=_lifted(lambda a, b: _in_tf32(a) @ _in_tf32(b)),
        trans=_lifted(np.transpose),
        reshape=lambda block, shape: Block(block.data.reshape(shape)),
        flip=lambda block, axis: Block(np.flip(block.data, axis)),
    )
    scope = {
        "tl": tl,
        "triton": SimpleNamespace(
            jit=lambda function: function,
            autotune=lambda *args, **options: lambda function: function,
            Config=lambda *args, **options: None,
        ),
        "range": lambda *bounds: map(Block, builtins.range(*bounds)),
    }
    exec(source, scope)
    with np.errstate(all="ignore"):
        for ids in itertools.product(*map(range, reversed(grid))):
            program[:] = reversed(ids)
            scope[name](*(Block(a) if isinstance(a, int) else a for a in arguments))
    return counts
