"""`wrong-axis`: an index leaves its axis, or takes another tensor's stride, and stays in bounds."""

import ast
from collections.abc import Iterator
from functools import partial

from maskwright.analysis.axes import Spill, borrowed_strides, spills
from maskwright.display.axis_phrases import spill_phrase
from maskwright.display.phrases import launch_phrase, tensor_phrase
from maskwright.ir.locations import place_of
from maskwright.ir.ops import Op
from maskwright.model.launch import Launch, Scalar
from maskwright.model.results import AnalysedLaunch
from maskwright.repair.launch_site import HostCall
from maskwright.rules.context import Context, call_lines, sound_launches
from maskwright.rules.rule import Violation, rule
from maskwright.workspace.files import arithmetic_at

_LAUNCHES = 2


@rule("wrong-axis", "warning", share=0.2, order=3)
def check(context: Context) -> Iterator[Violation]:
    for checked in sound_launches(context, _LAUNCHES):
        launch = checked.launch
        for spill in context.remembered(checked.key, partial(spills, launch, context.budget)) or ():
            view = launch.views[spill.view]
            lines = [
                described(context, launch, spill),
                f"so lanes for different indices share elements of {tensor_phrase(view)}; "
                f"{launch_phrase(launch)}",
                *call_lines(checked),
            ]
            yield Violation(
                context.site(checked, spill.access), "\n".join(lines), context.launched(checked)
            )
        yield from _borrowing(context, checked)


def _borrowing(context: Context, checked: AnalysedLaunch) -> Iterator[Violation]:
    launch = checked.launch
    for found in borrowed_strides(launch):
        call, view, lender = (
            HostCall(context, launch),
            *(launch.views[at] for at in (found.view, found.lender)),
        )
        if call.is_stride(found.stride.name, lender.name) and call.is_stride(
            found.own.name, view.name
        ):
            lines = [
                f"`{found.stride.name}` is a stride of `{lender.name}`, {found.stride.value:,}; "
                f"axis {found.axis} of `{view.name}` has `{found.own.name}`, {found.own.value:,}",
                f"so it takes other elements of {tensor_phrase(view)}; {launch_phrase(launch)}",
                *call_lines(checked),
            ]
            site = context.site(checked, found.access)
            yield Violation(site, "\n".join(lines), context.launched(checked))


def described(context: Context, launch: Launch, spill: Spill) -> str:
    place = place_of(launch, spill.inner)
    outline = context.workspace.outline(place.path) if spill.inner else None
    function = outline and outline.function_at(place.line)
    product = function and arithmetic_at(function.node, place, Op.MULI)
    names = {each.name for each in launch.arguments if isinstance(each, Scalar)}
    sides = (product.left, product.right) if isinstance(product, ast.BinOp) else ()
    indices = [
        side.value if isinstance(side, ast.Subscript) else side
        for side in sides
        if ast.unparse(side) not in names
    ]
    return spill_phrase(launch, spill, ast.unparse(indices[0]) if len(indices) == 1 else "")
