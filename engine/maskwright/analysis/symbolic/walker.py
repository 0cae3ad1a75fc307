"""The walk that all symbolic evaluators share: the value of a node in one lane of a tile."""

from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any, ClassVar, Generic, TypeVar, cast

from maskwright.ir.induction import closed_form
from maskwright.ir.nodes import Node
from maskwright.ir.ops import ACROSS_LANES, EFFECTS, ON_FLOATS, POINTER_CASTS, READS, Op

V = TypeVar("V")
# For each axis of a value, the number of the lane index that runs along it, if any does.
Lane = tuple[int | None, ...]
Part = tuple[Node, Lane]


class Walker(Generic[V]):
    """Evaluates operands first, without recursion, and loop variables by their closed form."""

    # A rule takes the walker, the node, its lane and its operands' values.
    rules: ClassVar[Mapping[Op, Callable[..., Any] | None]]

    def __init__(self) -> None:
        self.values: dict[Part, V] = {}

    def of(self, node: Node, lane: Lane = ()) -> V:
        wanted = node, own_lane(node, lane)
        pending = [wanted]
        while wanted not in self.values:
            part = pending.pop()
            needs = self._needs(*part)
            if missing := [each for each in needs or () if each not in self.values]:
                pending += [part, *reversed(missing)]
            elif needs is None and part not in self.values:
                self.values[part] = self.unmodelled(*part)
            elif part not in self.values:
                self.values[part] = self.apply(*part, [self.values[each] for each in needs or ()])
        return self.values[wanted]

    def apply(self, node: Node, lane: Lane, args: list[V]) -> V:
        rule = self.rules[node.op]
        assert rule
        return cast(V, rule(self, node, lane, *args))

    def models(self, node: Node) -> bool:
        """Whether the node's rule applies to it, as it may not for some types."""
        return True

    def inputs(self, node: Node, lane: Lane) -> list[Part]:
        """The operands that the node's rule takes."""
        return [] if node.op in READS else operands(node, lane)

    def unmodelled(self, node: Node, lane: Lane) -> V:
        """The value of a node that has no rule."""
        raise NotImplementedError

    def _needs(self, node: Node, lane: Lane) -> list[Part] | None:
        if not (self.rules[node.op] and self.models(node)):
            return None
        if node.op in (Op.INDEX, Op.CARRIED):
            form = closed_form(node)
            return [(form, own_lane(form, lane))] if form else None
        return self.inputs(node, lane)


def of_operands(function: Callable[..., Any]) -> Callable[..., Any]:
    """A rule that needs only the operands' values."""
    return lambda walker, node, lane, *args: function(*args)


# The walk itself does all that these ops do. No symbolic evaluator models the rest.
COMMON_RULES: dict[Op, Callable[..., Any] | None] = {
    **dict.fromkeys((Op.BROADCAST, Op.PERMUTE, Op.INDEX, Op.CARRIED), of_operands(lambda a: a)),
    **dict.fromkeys(ON_FLOATS | ACROSS_LANES | POINTER_CASTS | EFFECTS - {Op.LOAD}),
    **dict.fromkeys((Op.RESHAPE, Op.SPLIT, Op.RESULT, Op.MULHIUI, Op.OPAQUE, Op.OTHER)),
}


def own_lane(node: Node, lane: Lane) -> Lane:
    """A lane of the tile that a value is broadcast to, cut down to the value's own axes."""
    shape = node.type.shape
    own = ((None,) * len(shape) + lane)[len(lane) :]
    return tuple(axis if size > 1 else None for axis, size in zip(own, shape, strict=True))


def operands(node: Node, lane: Lane) -> list[Part]:
    if node.op is Op.PERMUTE:
        lane = tuple(lane[axis] for axis in node.attr)
    elif node.op in (Op.RESHAPE, Op.REDUCE, Op.SPLIT, Op.GATHER, Op.DOT):
        lane = ()
    return [(arg, own_lane(arg, lane)) for arg in node.args]


def parts(node: Node, lane: Lane, stop: Container[Op] = ()) -> Iterator[Part]:
    """A value and all that it is computed from, not looking behind the ops in `stop`."""
    pending = [(node, own_lane(node, lane))]
    seen = set(pending)
    for part in pending:
        yield part
        if part[0].op not in stop:
            new = [each for each in dict.fromkeys(operands(*part)) if each not in seen]
            seen.update(new)
            pending += new
