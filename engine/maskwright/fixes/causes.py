"""Finds faults whose cause is in the launch, which a mask would only hide."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, combinations, islice
from math import prod
from operator import mul

from maskwright.analysis.facts import AccessFacts
from maskwright.analysis.footprint import footprint_of
from maskwright.analysis.survey import survey
from maskwright.analysis.tables import index_along
from maskwright.fixes.algebra import Algebra, parts
from maskwright.fixes.lanes import lanes_of
from maskwright.fixes.proof import facts_for, is_clean
from maskwright.fixes.site import Site, access_of
from maskwright.ir.nodes import Node, reachable
from maskwright.launch import Launch, Scalar
from maskwright.report.wording import counted, grid_rank, listed

_GUESSES = 24


def wrong_grid(site: Site) -> str:
    """The programs that fault are beyond all those that do any work here."""
    launch, access = site.example.checked.launch, access_of(site.example)
    sources = reachable([access.pointer])
    if any(node.op in ("load", "atomic") for node in sources):
        return ""
    runs = lanes_of(launch, access, site.clock)
    for axis in sorted({node.attr for node in sources if node.op == "program_id"}):
        size, needed = launch.grid[axis], 0
        for lanes in runs:
            program = index_along(lanes.event.context.program_dim + axis, size)
            found = survey(lanes.inside, lanes.event.sizes, program)
            needed = max(needed, found.high + 1 if found.points else 0)
        x, y, z = (needed if at == axis else each for at, each in enumerate(launch.grid))
        if 0 < needed < size and is_clean(_facts(site, replace(launch, grid=(x, y, z)))):
            along = f" along axis {axis}" if grid_rank(launch) > 1 else ""
            return (
                f"the grid is too large: it has {counted(size, 'program')}{along}, "
                f"and `{site.view.name}` has work for {needed:,}"
            )
    return ""


def assumed_contiguous(site: Site, wholly: bool) -> str:
    """With `wholly`, the offsets must end just where a contiguous tensor would."""
    launch, view = site.example.checked.launch, site.view
    size = prod(view.shape) * view.itemsize
    if footprint_of(view)[:2] == (size, ()):
        return ""
    strides = tuple(accumulate(view.shape[:0:-1], mul, initial=1))[::-1]
    buffer = replace(view.buffer, nbytes=max(view.buffer.nbytes, view.start + size))
    dense = replace(view, strides=strides, buffer=buffer)
    arguments = tuple(dense if each is view else each for each in launch.arguments)
    after = _facts(site, replace(launch, arguments=arguments))
    if not is_clean(after) or (wholly and _end(after) != size):
        return ""
    return (
        f"the offsets fit a contiguous `{view.name}`: pass its strides to the kernel, "
        "or call `.contiguous()` on it"
    )


def wrong_stride(site: Site) -> str:
    launch, view = site.example.checked.launch, site.view
    given = _scalars(launch, access_of(site.example).pointer)
    strides = {at: each for at, each in given.items() if "stride" in each.name.lower()}
    steps = {stride for stride, size in zip(view.strides, view.shape, strict=True) if size > 1}
    for (a, first), (b, second) in islice(combinations(strides.items(), 2), _GUESSES):
        are_strides = len({first.value, second.value} & steps) == 2
        swapped = _with(launch, {a: int(second.value), b: int(first.value)})
        if are_strides and _fits_exactly(site, swapped):
            return f"`{first.name}` and `{second.name}` seem to be swapped in the launch"
    guesses = (
        (at, stride)
        for at, each in (strides or given).items()
        for stride in sorted(steps, reverse=True)
        if each.value not in view.strides and (stride > 1 or strides)
    )
    for at, stride in islice(guesses, _GUESSES):
        if _fits_exactly(site, _with(launch, {at: stride})):
            return (
                f"`{given[at].name}` is {given[at].value:,}, and is used as the stride of "
                f"`{view.name}` that is {stride:,}"
            )
    return ""


def wrong_size(site: Site) -> str:
    """A bound that the access is held to is larger than the tensor."""
    launch, view, access = site.example.checked.launch, site.view, access_of(site.example)
    limits = [
        *filter(None, (access.mask, access.guard)),
        *(n for loop in access.loops for n in loop.bounds),
    ]
    given = _scalars(launch, *limits)
    sizes = sorted({*view.shape, prod(view.shape)}, reverse=True)
    guesses = ((at, n) for at, each in given.items() for n in sizes if n < each.value not in sizes)
    for at, size in islice(guesses, _GUESSES):
        if _fits_exactly(site, _with(launch, {at: size})):
            return (
                f"`{given[at].name}` is {given[at].value:,}, but `{view.name}` has only {size:,} "
                "there: pass the tensor's own size"
            )
    return ""


def wrong_shape(site: Site) -> str:
    """For a descriptor or a block pointer that is clipped to a shape the tensor does not have."""
    launch, view, access = site.example.checked.launch, site.view, access_of(site.example)
    declared = list(_declared_shape(launch, access.mask)) if access.mask else []
    if len(declared) != len(access.pointer.type.shape) or prod(declared) <= prod(view.shape):
        return ""
    what = "descriptor" if access.form == "descriptor" else "block pointer"
    return (
        f"the {what} has the shape ({listed(declared)}), but `{view.name}` has "
        f"({listed(view.shape)}): give it the tensor's own, and the edge tiles are clipped"
    )


def _declared_shape(launch: Launch, mask: Node) -> Iterator[int]:
    algebra = Algebra(launch)
    tests = (node for node, _ in parts(mask, (), stop=("cmpi",)) if node.attr == "slt")
    for test in sorted(tests, key=lambda node: node.serial):
        if (size := algebra.number(algebra.of(test.args[1]))) is not None:
            yield size


def _scalars(launch: Launch, *values: Node) -> dict[int, Scalar]:
    """The integer arguments behind some values, by position."""
    used = sorted(
        node.attr for node in reachable(values) if node.op == "param" and node.type.is_int
    )
    return {at: each for at in used if isinstance(each := launch.arguments[at], Scalar)}


def _with(launch: Launch, values: dict[int, int]) -> Launch:
    arguments = (
        replace(each, value=values[at]) if at in values and isinstance(each, Scalar) else each
        for at, each in enumerate(launch.arguments)
    )
    return replace(launch, arguments=tuple(arguments))


def _facts(site: Site, launch: Launch) -> AccessFacts:
    site.clock.left()
    return facts_for(site.run, launch).accesses[site.example.index]


def _end(access: AccessFacts) -> int:
    return max((each.high + access.width for each in access.touched), default=0)


def _fits_exactly(site: Site, launch: Launch) -> bool:
    """Many a smaller number makes an access safe; the right one takes it over the whole tensor."""
    after = _facts(site, launch)
    is_whole = after.active_lanes % max(prod(site.view.shape), 1) == 0
    return after.verdict == "safe" and is_whole and _end(after) == footprint_of(site.view).span
