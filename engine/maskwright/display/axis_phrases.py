"""Where an access goes, in the indices of its tensor's axes."""

from collections.abc import Iterable

from maskwright.analysis.axes import Spill
from maskwright.analysis.index_ranges import IndexRange
from maskwright.display.phrases import listed
from maskwright.model.launch import Launch, View


def spill_phrase(launch: Launch, spill: Spill, index: str) -> str:
    """`index` is the source of the index that goes too far, if that is known."""
    view, stride = launch.views[spill.view], spill.stride
    if stride.value not in view.strides:
        lender = next(
            each
            for each in launch.views
            if len(each.shape) == len(view.shape) and stride.value in each.strides
        )
        axis = lender.strides.index(stride.value)
        return (
            f"`{stride.name}` is {stride.value:,}, the stride of axis {axis} of `{lender.name}`, "
            f"but `{view.name}` has the strides ({listed(view.strides)})"
        )
    inner = [
        (step, axis)
        for axis, step in enumerate(view.strides)
        if step < stride.value and view.shape[axis] > 1
    ]
    step, axis = max(inner, default=(1, len(view.shape) - 1))
    subject = f"`{index}`" if index else "the index"
    last = (spill.reach - 1) // max(step, 1)
    return f"{subject} reaches {last:,}, and axis {axis} of `{view.name}` has {view.shape[axis]:,}"


def noun_of(view: View, index: IndexRange) -> str:
    """What an index along some axes of a tensor is called."""
    rank, axes = len(view.shape), sorted(index.axes)
    is_whole = len(axes) in (0, sum(size > 1 for size in view.shape))  # none if it is expanded
    if is_whole and (rank != 2 or len(axes) != 1):
        return "element"
    if rank == 2 and len(axes) == 1:
        return ("row", "column")[axes[0]]
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {' and '.join(map(str, axes))}"


def overrun_phrase(view: View, ranges: Iterable[IndexRange]) -> str:
    """Such as "column 1,023 of 1,000"; empty if no index leaves its axis."""
    parts = []
    for each in (each for each in ranges if each.runs_over):
        noun, index = noun_of(view, each), each.high if each.high >= each.size else each.low
        where = f"{index:,} of {each.size:,}"
        parts.append(f"index {where} on {noun}" if noun.startswith("ax") else f"{noun} {where}")
    return " and ".join(parts)
