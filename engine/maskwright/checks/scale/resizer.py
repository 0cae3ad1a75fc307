"""Tries a call at other sizes, while there is time, and each size only once."""

from bisect import bisect_left

from maskwright.checks.advice import Advice
from maskwright.checks.scale.relations import with_size
from maskwright.checks.scale.trials import Trial, Trials
from maskwright.recording.calls import Call

_MOST_INDICES = 1 << 24  # unlike floats, they take real memory


class Resizer:
    def __init__(self, advice: Advice, trials: Trials) -> None:
        self._advice, self._trials = advice, trials
        self._accepted: dict[str, bool] = {}
        self._tried: dict[str, Trial | None] = {}

    def smaller(self, call: Call, size: int) -> range:
        """The sizes below one that the wrapper seems to take: it may set a floor and a step."""
        for step in (1 << power for power in range(size.bit_length())):
            if step < size and self._accepts(call, size, size - step):
                sizes = range(size % step or step, size, step)
                if self._accepts(call, size, sizes[0]):
                    return sizes
                return sizes[bisect_left(sizes, True, key=lambda n: self._accepts(call, size, n)) :]
        return range(0)

    def run(self, call: Call, size: int, new: int) -> Trial | None:
        growth = ((t.numel, t.shape.count(size)) for t in call.tensors() if t.data)
        if any(count * (new / size) ** axes > _MOST_INDICES for count, axes in growth):
            return None
        changed = with_size(call, size, new)
        if changed and repr(changed) not in self._tried and self._advice.seconds_left:
            self._tried[repr(changed)] = self._trials.run(changed)
        return self._tried.get(repr(changed))

    def _accepts(self, call: Call, size: int, new: int) -> bool:
        changed = with_size(call, size, new)
        if changed and repr(changed) not in self._accepted and self._advice.seconds_left:
            self._accepted[repr(changed)] = self._trials.accepts(changed)
        return self._accepted.get(repr(changed), False)
