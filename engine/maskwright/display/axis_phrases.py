"""Where an access goes, in the indices of its tensor's axes."""

from maskwright.analysis.axes import Spill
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


def farthest_phrase(view: View, element: int) -> str:
    """An offset outside a tensor, as an index along its outermost axis."""
    axis = max(range(len(view.shape)), key=lambda at: (view.shape[at] > 1, view.strides[at]))
    index = element // max(view.strides[axis], 1)
    return f"the worst lane reaches index {index:,}, and axis {axis} has {view.shape[axis]:,}"
