"""Runs a launch in batches of programs, following what it writes."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from math import prod

from maskwright.analysis.concrete import clock
from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.events import Box, Evaluation
from maskwright.analysis.concrete.interpreter import Interpreter
from maskwright.analysis.concrete.live_memory import LiveMemory
from maskwright.analysis.concrete.loops import Abandoned
from maskwright.analysis.concrete.plan import Plan
from maskwright.analysis.concrete.tables import LARGEST, TooBig
from maskwright.analysis.concrete.values import TOO_BIG
from maskwright.ir.nodes import Access, Kernel
from maskwright.model.launch import Buffer, Launch
from maskwright.model.reasons import Reason, Why

_LARGEST_BUFFER = 1 << 26  # bytes; following writes takes several times as much
OUT_OF_TIME = Why.WRITES_BUDGET()


class Stepper:
    def __init__(
        self,
        kernel: Kernel,
        launch: Launch,
        addresses: Addresses,
        watched: Iterable[Access],
        wanted: Iterable[Buffer] = (),
    ) -> None:
        """Follows the writes to the `wanted` buffers, and to those that anything needed reads."""
        self._kernel, self._launch, self._addresses = kernel, launch, addresses
        watched = list(watched)
        self.live = set(wanted) & addresses.writers.keys()
        while True:
            followed = {access for buffer in self.live for access in addresses.writers[buffer]}
            reads = Plan(kernel, watched, followed).reads
            read = {buffer for access in reads for buffer in addresses.buffers(access)}
            if (changing := read & addresses.writers.keys()) <= self.live:
                break
            self.live |= changing
        ordered = followed | {access for access in reads if addresses.buffers(access) & self.live}
        self._plan = Plan(kernel, watched, followed, ordered)
        # A program that spins on a lock would wait for ever on another in its own batch.
        self.may_spin = any(
            not loop.bounds for a in ordered & reads for loop in a.loops if a.kind == "atomic"
        )
        self.read: set[int] = set()

    def run(
        self,
        start: Callable[[], Evaluation],
        any_run: bool = False,
        stop_at_race: bool = False,
    ) -> LiveMemory | Reason:
        """The memory afterwards, or why not. `start` is called for each try at a batch size."""
        if any(buffer.nbytes > _LARGEST_BUFFER for buffer in self.live):
            return Why.WRITES_TOO_BIG()
        tiles = (prod(node.type.shape) for node in self._plan.needed)
        batch = 1 if self.may_spin else max(1, LARGEST // 4 // max(tiles, default=1))
        batch, step_loops = min(batch, prod(self._launch.grid)), False
        while True:
            memory = LiveMemory(self._addresses, self._launch.grid, self.live, any_run)
            evaluation = start()
            evaluation.step_loops = step_loops
            try:
                return self._run_batches(memory, evaluation, batch, stop_at_race)
            except Abandoned as abandoned:
                if abandoned.doubt is not TOO_BIG:
                    return abandoned.doubt
            except TooBig:
                pass
            finally:
                self.read |= memory.read
            if step_loops and batch == 1:
                return TOO_BIG
            batch, step_loops = (max(1, batch // 8), True) if step_loops else (batch, True)

    def _run_batches(
        self, memory: LiveMemory, evaluation: Evaluation, batch: int, stop_at_race: bool
    ) -> LiveMemory | Reason:
        for box in batches(self._launch.grid, batch):
            if clock.now() > evaluation.deadline:
                return OUT_OF_TIME
            interpreter = Interpreter(
                self._kernel, self._launch, self._plan, memory, evaluation, box
            )
            interpreter.run()
            if interpreter.evaluator.coarsened:
                raise TooBig
            if stop_at_race and memory.races:
                return Why.PROGRAM_ORDER()
        return memory


def batches(grid: tuple[int, int, int], most: int) -> Iterator[Box]:
    """Boxes of at most so many programs that cover a grid, in the order of launch."""
    pieces = []
    for size in grid:
        length = max(1, min(size, most))
        most //= length
        pieces.append([range(at, min(at + length, size)) for at in range(0, size, length)])
    return ((x, y, z) for z, y, x in itertools.product(*pieces[::-1]))
