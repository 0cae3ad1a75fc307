"""The arrangement of a tensor's elements in memory."""

import math
from math import prod


class Layout:
    """Base of every description of a tensor. Sizes and strides count elements."""

    __slots__ = ()
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def numel(self) -> int:
        return prod(self.shape)

    @property
    def axes(self) -> list[tuple[int, int]]:
        """The stride and size of each axis that has more than one element, innermost first."""
        return sorted(axis for axis in zip(self.strides, self.shape, strict=True) if axis[1] > 1)

    @property
    def span(self) -> int:
        """The elements from the first to the last, gaps included."""
        steps = zip(self.shape, self.strides, strict=True)
        return 0 if 0 in self.shape else 1 + sum((size - 1) * stride for size, stride in steps)

    @property
    def is_contiguous(self) -> bool:
        steps = zip(self.shape, self.strides, contiguous_strides(self.shape), strict=True)
        return all(size == 1 or stride == wanted for size, stride, wanted in steps)

    @property
    def is_dense(self) -> bool:
        """Whether it is contiguous in some order of its axes."""
        sizes = tuple(size for _, size in reversed(self.axes))
        return tuple(stride for stride, _ in reversed(self.axes)) == contiguous_strides(sizes)


def contiguous_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    sizes = [max(size, 1) for size in shape]
    return tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(shape)))
