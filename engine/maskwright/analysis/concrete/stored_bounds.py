"""Bounds on the integers that a launch leaves in a buffer, in any order of its programs."""

from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.counting import count_where
from maskwright.analysis.concrete.events import Evaluation, Event
from maskwright.analysis.concrete.interpreter import Interpreter
from maskwright.analysis.concrete.memory import Memory, words_of
from maskwright.analysis.concrete.plan import Plan
from maskwright.analysis.concrete.tables import TooBig
from maskwright.analysis.concrete.values import as_int, both, extent, lower, possible, upper
from maskwright.ir.nodes import Kernel
from maskwright.model.launch import Buffer, Contents, Launch, Variation
from maskwright.model.reasons import Reason


class _Watching(Memory):
    def __init__(self, addresses: Addresses, grid: tuple[int, int, int]) -> None:
        super().__init__(addresses, grid, any_run=True)
        self.ends: list[int] = []

    def store(self, event: Event) -> None:
        value = as_int(event.values[0], 8 * event.width)
        try:
            live = possible(both(event.guard, event.mask))
            least, most = (count_where(live, event.sizes, end(value)) for end in (lower, upper))
            self.ends += [least.low, most.high] if least.points else []
        except TooBig:
            self.ends += extent(value)


def variation(
    kernel: Kernel, launch: Launch, buffer: Buffer, reason: Reason, deadline: float
) -> Variation:
    """It has bounds where the buffer was wholly known, and only stores of integers write it."""
    addresses, before = Addresses(kernel, launch), buffer.contents()
    writers, width = addresses.writers[buffer], addresses.widest(buffer)
    plain = all(
        each.kind == "store" and each.node.type.is_int and each.node.type.bits == 8 * width
        for each in writers
    )
    if not (plain and isinstance(before, Contents) and before.known is None):
        return Variation(reason)
    words = words_of(before.data, width)
    earlier = (int(words.min()), int(words.max())) if len(words) else None
    if before.varies:
        earlier = before.varies.bounds if before.varies.width == width else None
    if not earlier:
        return Variation(reason)
    memory, (x, y, z) = _Watching(addresses, launch.grid), map(range, launch.grid)
    plan = Plan(kernel, writers, writers)
    Interpreter(kernel, launch, plan, memory, Evaluation(deadline), (x, y, z)).run()
    ends = [*earlier, *memory.ends]
    return Variation(reason, width, (min(ends), max(ends)))
