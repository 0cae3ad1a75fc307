"""Which bytes belong to a view."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from maskwright.analysis.concrete.integers import floor_divide
from maskwright.analysis.concrete.masks import FALSE, Mask, at_least_zero, mask_of
from maskwright.analysis.concrete.tables import Array, Sum, TooBig
from maskwright.model.launch import View

_LARGEST_MAP = 1 << 25  # elements


class Footprint(NamedTuple):
    run: int  # the bytes of each stretch without gaps
    repeats: tuple[tuple[int, int], ...]  # how the stretches repeat: stride in bytes and count
    span: int  # bytes from the first element to the end of the last

    @property
    def is_dense(self) -> bool:
        return not self.repeats


def footprint_of(view: View) -> Footprint:
    return _footprint(view.shape, view.strides, view.itemsize)


def conditions(view: View, offset: Sum, width: int) -> list[Mask]:
    """Masks that all hold just where `width` bytes at an offset are elements of the view."""
    footprint = footprint_of(view)
    if footprint.span < width:
        return [FALSE]
    found = [at_least_zero(offset), at_least_zero(offset * -1 + (footprint.span - width))]
    inner = footprint.span
    for stride, count in reversed(footprint.repeats):
        inner -= stride * (count - 1)
        if stride < inner or (stride == inner and width > view.itemsize):
            return [*found[:2], _by_map(view, offset, width)]
    inner = footprint.span
    for stride, count in reversed(footprint.repeats):
        inner -= stride * (count - 1)
        offset = floor_divide(offset, stride, remainder=True)
        found.append(at_least_zero(offset * -1 + (inner - width)))
    return found


@lru_cache(maxsize=1024)
def _footprint(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Footprint:
    if 0 in shape:
        return Footprint(0, (), 0)
    run = itemsize
    repeats: list[tuple[int, int]] = []
    for stride, count in sorted(zip(strides, shape, strict=True)):
        stride *= itemsize
        if count == 1 or not stride:
            continue
        if not repeats and stride <= run:
            run += stride * (count - 1)
        elif repeats and stride == repeats[-1][0] * repeats[-1][1]:
            repeats[-1] = (repeats[-1][0], repeats[-1][1] * count)
        else:
            repeats.append((stride, count))
    return Footprint(run, tuple(repeats), run + sum(s * (count - 1) for s, count in repeats))


def _by_map(view: View, offset: Sum, width: int) -> Mask:
    """Membership by a map of every element, for strides that interleave, as in `unfold`."""
    present = _element_map(footprint_of(view), view.itemsize)
    at = offset.dense()
    inside = np.ones(at.shape, bool)
    for byte in {*range(0, width, view.itemsize), width - 1}:
        inside &= present.take((at + byte) // view.itemsize, mode="clip")
    return mask_of(inside)


@lru_cache(maxsize=2)
def _element_map(footprint: Footprint, itemsize: int) -> Array:
    if footprint.span // itemsize > _LARGEST_MAP:
        raise TooBig
    present = np.zeros(footprint.span // itemsize, bool)
    shape = [footprint.run // itemsize, *(count for _, count in footprint.repeats)]
    strides = [1, *(stride // itemsize for stride, _ in footprint.repeats)]
    np.lib.stride_tricks.as_strided(present, shape, strides)[...] = True
    return present
