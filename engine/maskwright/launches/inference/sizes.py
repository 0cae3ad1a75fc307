"""Changes to the sizes in a guessed call. Axes of equal size are taken to belong together."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from maskwright.model.call import Call, Tensor

_MOST_ELEMENTS = 1 << 27


def tensors_of(call: Call) -> dict[str, Tensor]:
    return {name: value for name, value in call.arguments.items() if isinstance(value, Tensor)}


def integers_of(call: Call) -> dict[str, int]:
    return {name: value for name, value in call.arguments.items() if type(value) is int}


def sizes_of(call: Call) -> list[int]:
    return list(dict.fromkeys(size for tensor in call.tensors() for size in tensor.shape))


def is_affordable(call: Call) -> bool:
    return all(min(t.shape, default=1) > 0 and t.numel <= _MOST_ELEMENTS for t in call.tensors())


def reshaped(call: Call, name: str, shape: tuple[int, ...]) -> Call:
    return call.with_arguments(**{name: tensors_of(call)[name].resized(shape)})


def with_axis(call: Call, name: str, axis: int, size: int) -> Call:
    shape = tensors_of(call)[name].shape
    return reshaped(call, name, (*shape[:axis], size, *shape[axis + 1 :]))


def rescaled(call: Call, changes: Mapping[int, int]) -> Call:
    """Sizes that are made of the changed ones, such as `2 * n` or `h * d`, follow them."""
    known = sizes_of(call)

    def new(size: int) -> int:
        if size in changes:
            return changes[size]
        for one, other in itertools.product(known, (2, 3, *known)):
            if one * other == size and min(one, other) > 1:
                return new(one) * (new(other) if other in known else other)
        return new(size - 1) + 1 if size - 1 in known and size > 8 else size

    changed = call.with_tensors(lambda tensor: tensor.resized(tuple(map(new, tensor.shape))))
    numels = {a.numel: b.numel for a, b in zip(call.tensors(), changed.tensors(), strict=True)}
    follow = {**numels, **{size: new(size) for size in known}}
    integers = {n: follow[v] for n, v in integers_of(call).items() if v in follow and v > 1}
    shapes = {
        name: tuple(new(size) for size in value if type(size) is int)
        for name, value in call.arguments.items()
        if isinstance(value, tuple) and all(type(size) is int and size in known for size in value)
    }
    return replace(changed, arguments={**changed.arguments, **integers, **shapes})


def aligned(call: Call, chosen: Iterable[int], step: int) -> Call:
    """Round sizes up. They stay distinct, so that no mismatch is mended along the way."""
    changes: dict[int, int] = {}
    for size in sorted(chosen):
        new = rounded_up(max([size, *changes.values()]), step)
        while new in (*changes.values(), *sizes_of(call)):
            new += step
        changes[size] = new
    return rescaled(call, changes)


def plausible_shapes(call: Call, without: str) -> Iterator[tuple[int, ...]]:
    """Shapes made of the sizes of the other arguments, the likeliest first."""
    others = [tensor.shape for name, tensor in tensors_of(call).items() if name != without]
    counts = [value for value in integers_of(call).values() if value > 1]
    sizes = [s for s in dict.fromkeys(itertools.chain(*others, counts)) if s > 1][:8]
    own = [size for size in tensors_of(call)[without].shape if size not in sizes]
    yield from others
    yield (1,)
    subsets = [
        shape
        for rank in range(1, 6)
        for shape in itertools.combinations([*sizes, *dict.fromkeys(own)], rank)
    ]
    yield from subsets
    yield from ((*shape, shape[-1]) for shape in subsets if len(shape) < 5)
    if tensors_of(call)[without].holds_indices:
        yield from ((size + 1,) for size in sizes)  # running totals
    yield from ((*shape[:-1], 2 * shape[-1]) for shape in subsets)


def with_rank(shape: tuple[int, ...], rank: int) -> Iterator[tuple[int, ...]]:
    """Ways to hold as many elements in that many axes."""
    if len(shape) < rank:
        yield (1,) * (rank - len(shape)) + shape
        return
    for cuts in itertools.combinations(range(1, len(shape)), max(rank - 1, 0)):
        edges = (0, *cuts, len(shape))
        yield tuple(math.prod(shape[start:end]) for start, end in itertools.pairwise(edges))


def rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step


def next_power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()
