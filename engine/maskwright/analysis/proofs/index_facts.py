"""What the roles of index tensors say about the integers that a kernel loads from them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from maskwright.analysis.proofs.lane_sizes import LaneSizes, Load
from maskwright.model.sizes import Size
from maskwright.model.traces import Role, end_of, largest_of


class IndexFact(NamedTuple):
    margin: Size  # it is not negative
    loads: tuple[Load, ...]  # where these are all made
    unless: tuple[int, ...] = ()  # or else it is one of these


def source_of(lanes: LaneSizes, load: Load) -> str:
    """The argument that a load reads whole elements of, if any."""
    view = load.pointer.view
    return lanes.layout(view).source if view.itemsize == load.access.node.type.itemsize else ""


def position_of(load: Load) -> Size:
    return load.pointer.offset // load.pointer.view.itemsize


def index_facts(
    lanes: LaneSizes, loads: Sequence[Load], roles: Mapping[str, Role]
) -> Iterator[IndexFact]:
    def beside(load: Load, name: str, step: int = 0) -> list[Load]:
        at = position_of(load) + step
        return [
            each for each in loads if source_of(lanes, each) == name and position_of(each) == at
        ]

    for load in loads:
        name, value = source_of(lanes, load), load.value
        if not (role := roles.get(name)) or not _is_plain(load, role):
            continue
        longest, end = lanes.own(largest_of(name, role)), lanes.own(end_of(name, role))
        yield IndexFact(value, (load,), role.sentinels)
        yield IndexFact((end if role.kind in ("offsets", "starts") else longest) - value, (load,))
        for after in beside(load, name, 1) if role.kind == "offsets" else ():
            yield IndexFact(after.value - value, (load, after))
            yield IndexFact(longest - after.value + value, (load, after))
        for length in beside(load, role.lengths) if role.lengths else ():
            if role.kind == "prefixes":
                yield IndexFact(length.value - value, (load, length))
            elif not role.prefixes:
                yield IndexFact(end - value - length.value, (load, length))
            for prefix in beside(load, role.prefixes) if role.prefixes else ():
                yield IndexFact(end - value - length.value + prefix.value, (load, length, prefix))


def _is_plain(load: Load, role: Role) -> bool:
    """Whether addresses count its elements, as the roles that relate elements need."""
    return role.kind == "indices" or load.pointer.view.is_contiguous
