"""Changes one size of a call, and with it whatever in the other arguments may be tied to it.

Nothing says which ties are meant, so each that holds in the real call is kept.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from maskwright.model.call import Call, Tensor, Value

# Parameters that tune a kernel, and equal a size only by chance.
_TUNING = re.compile(r"block|tile|chunk|warps|stages|^b[mnkdt]$|^(dim|axis)$", re.IGNORECASE)
# Flags by which the caller vouches for the sizes.
_PROMISE = re.compile(r"even|divis|align|exact", re.IGNORECASE)


def sizes_in(call: Call) -> list[int]:
    """The largest first."""
    return sorted({size for tensor in call.tensors() for size in tensor.shape}, reverse=True)


def is_resizable(call: Call) -> bool:
    """Whether every tensor can be made anew: none shares a storage or has odd strides."""
    if any(value is True and _PROMISE.search(name) for name, value in call.arguments.items()):
        return False
    storages = [tensor.storage for tensor in call.tensors() if tensor.storage is not None]
    return len(set(storages)) == len(storages) and all(
        tensor.is_contiguous and tensor.numel for tensor in call.tensors()
    )


def maybe_tied(call: Call, size: int) -> set[int]:
    """The other numbers of a call, without those that are plainly another axis of its tensors."""
    beside = {each for tensor in call.tensors() if size in tensor.shape for each in tensor.shape}
    others = {*sizes_in(call), *_integers(call)} - {size}
    return {n for n in others if n > 1 and (n not in beside or _is_split(call, size, n))}


def with_size(call: Call, old: int, new: int) -> Call | None:
    """The call with one size changed; None if that would break a tie between arguments."""
    changes = {old: new}
    for other in maybe_tied(call, old):
        if other % old == 0:
            changes[other] = other // old * new
        elif other == old + 1:
            changes[other] = new + 1
        elif min(old, new) < other < max(old, new) or (old % other == 0 and new % other):
            return None

    def changed(name: str, value: Value) -> Value:
        if isinstance(value, tuple | list):
            return type(value)(changed(name, item) for item in value)
        return (
            changes.get(value, value) if type(value) is int and not _TUNING.search(name) else value
        )

    def resized(tensor: Tensor) -> Tensor:
        return tensor.resized(tuple(changes.get(size, size) for size in tensor.shape))

    arguments = {name: changed(name, value) for name, value in call.arguments.items()}
    gradients = None if call.gradients is None else ()
    return replace(call, arguments=arguments, gradients=gradients).with_tensors(resized)


def _is_split(call: Call, one: int, other: int) -> bool:
    """Whether two sizes also stand in the same place of two tensors that are otherwise alike."""
    shapes = {tensor.shape for tensor in call.tensors()}
    return any(
        (*shape[:axis], other, *shape[axis + 1 :]) in shapes
        for shape in shapes
        for axis, size in enumerate(shape)
        if size == one and len(shape) > 2
    )


def _integers(call: Call) -> Iterator[int]:
    for name, value in call.arguments.items():
        for item in value if isinstance(value, tuple | list) else (value,):
            if type(item) is int and not _TUNING.search(name):
                yield item
