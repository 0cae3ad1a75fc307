"""The sizes that are worth a call, given what another call's launches did."""

import ast
from collections.abc import Iterator
from typing import Any

from maskwright.launches.families.demands import Demands
from maskwright.launches.search.decisions import Decision
from maskwright.model.launch import Launch
from maskwright.model.sizes import Condition, Size, all_of, any_of, applied, product
from maskwright.model.traces import is_free, largest_of
from maskwright.workspace.files import Workspace
from maskwright.workspace.origins import is_project_file
from maskwright.workspace.slicing import slice_at

# The subjects of decisions whose calls are too odd to be judged by more than that they compile.
ONE, ODD_TILE = ONLY_COMPILED = "<one>", "<odd tile>"
_MOST_BRANCHES, _MOST_ONES = 12, 4
_FAR_LARGER = 64


def other_sides(
    demands: Demands, skipped: set[Condition], flipped: set[Condition] | None = None
) -> Iterator[Decision]:
    """The other side of each branch on sizes, but for the `skipped`. It adds to `flipped`."""
    guards = demands.attempt.guards
    tests = [
        g.condition for g in guards if g.is_branch and not g.is_certain and is_project_file(g.path)
    ]
    tests += demands.unpadded
    # What became of a pinned size is not known, so a far larger one is tried.
    pins = (guard.condition for guard in guards if guard.is_pin)
    pinned = (each.size for each in pins if each.symbols.isdisjoint(demands.family.placeholders))
    tests += (size.at_most(-_FAR_LARGER * size.terms.get((), 0)) for size in pinned)
    tests = [each for each in tests if not (is_free(each) or each in skipped)]
    for condition in tests[:_MOST_BRANCHES]:
        (skipped if flipped is None else flipped).update((condition, ~condition))
        yield Decision("size", "", ~condition)


def tiles(demands: Demands) -> Iterator[Decision]:
    """Several tiles and a ragged last one, for each size that a grid or a loop goes over."""
    roles = demands.family.roles.items()
    longest = [largest_of(n, role) for n, role in roles if role.kind in ("offsets", "lengths")]
    for size, tile in demands.floors:
        if not is_free(size + tile):
            yield Decision("size", "", ~any_of(((size % tile).equals(0), size.below(tile * 2))))
        elif longest and not is_free(tile):  # host code has read it, as it does the longest length
            yield Decision("size", "", all_of(each.equals(tile * 2 + 3) for each in longest))
    yield from (Decision("size", "", each) for each in demands.singles)


def edges(demands: Demands, files: Workspace) -> Iterator[Decision]:
    """Integers of 1, which Triton makes constants, and tiles whose length is no power of two."""
    ones: list[Size] = []
    for launch in (each.launch for each in demands.attempt.checked if each.launch.origins):
        assert launch.origins
        outline = files.outline(launch.kernel.place.path)
        kernel = outline and outline.function_at(launch.kernel.place.line)
        nodes = list(ast.walk(kernel.node)) if kernel else []
        # A constant has no methods, which is the one way in which it compiles differently.
        owners = (getattr(n.value, "id", "") for n in nodes if isinstance(n, ast.Attribute))
        integers = launch.origins.integers
        ones += (integers[n] for n in owners if n in integers and n not in launch.constants)
        for node in nodes:
            is_range = isinstance(node, ast.Assign) and "arange(" in ast.unparse(node.value)
            if outline and is_range and (length := _masked_tile(launch, outline.tree, node)):
                is_odd = ~applied("next_power_of_2", length).equals(length)
                yield Decision("size", ODD_TILE, all_of((is_odd, *demands.path)))
    axes = [size for size in ones if all(map(demands.family.owner_of, size.symbols))]
    for size in list(dict.fromkeys(axes))[:_MOST_ONES]:
        yield Decision("size", ONE, size.equals(1))


def _masked_tile(launch: Launch, module: ast.Module, node: Any) -> Size | None:
    """The length of an `arange` that host code works out, and whose lanes a mask then bounds.

    The mask shows that the tile is meant to exceed the data, which its length then need not suit.
    """
    assert launch.origins
    call: Any = next(
        n for n in ast.walk(node) if getattr(getattr(n, "func", 0), "attr", "") == "arange"
    )
    names = [n.id for n in ast.walk(call.args[-1]) if isinstance(n, ast.Name)] if call.args else []
    integers, code = launch.origins.integers, slice_at(module, node.lineno)
    if not (code and names and ast.unparse(call.args[-1]) == " * ".join(names)):
        return None
    length = product(integers.get(n) or Size.of(launch.constants.get(n) or 1) for n in names)  # type: ignore[arg-type]
    is_adapted = any(a.op == "//" and a.args[0].constant is not None for a in length.atoms)
    lanes = {each.id for each in ast.walk(node.targets[0]) if isinstance(each, ast.Name)}
    for test in (each for each in ast.walk(code.function) if isinstance(each, ast.Compare)):
        bound = getattr(test.comparators[0], "id", "")
        is_own_bound = bound not in names and integers.get(bound) == length
        if (is_adapted or is_own_bound) and not lanes.isdisjoint(code.behind(test.left)):
            return length
    return None


def presumed(demands: Demands) -> Iterator[tuple[str, Condition]]:
    """What the kernels take for granted and the wrapper does not check, with its spelling."""
    family = demands.family
    needs = (need for need in demands.needs if not demands.is_own(need))
    wanted = [(a % b).equals(0) for a, b in demands.divisions]
    wanted += (need.size.at_least(need.extent) for need in needs if need.extent)
    for condition in sorted(wanted, key=lambda c: not c.symbols.isdisjoint(family.contents)):
        owners = {family.owner_of(s) or s.strip("(").partition(".")[0] for s in condition.symbols}
        is_sayable = owners <= family.call.arguments.keys() and condition.holds(family.values)
        if is_sayable and all(atom.op != "next_power_of_2" for atom in condition.atoms):
            text = repr(condition)
            for name, layout in family.layouts.items():
                if len(layout.shape) > 1:
                    text = text.replace(repr(product(layout.shape)), f"{name}.numel()")
            yield text, condition
