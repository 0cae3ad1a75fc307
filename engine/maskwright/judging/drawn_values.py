"""The values of a call's float tensors, and of the gradients that come back to it."""

import re
import zlib
from typing import Literal, NamedTuple

import numpy as np

from maskwright.runtime.tensors.readout import Numbers

Signs = Literal["usual", "positive", "negative"]
_POSITIVE = re.compile(r"(^|_)(probs?|scales?|var|std|rstd|temperatures?|beta|dt|delta|p)($|_)")
_NEGATIVE = re.compile(r"^(g[kv]?|A)$|(^|_)(log|logps?|logprobs?|decay|cumsum)($|_)")


class Inputs(NamedTuple):
    """A tensor's values follow from these, its name and its shape, and not from its layout."""

    seed: int = 0
    signs: Signs = "usual"  # as its name suggests, and else of both kinds
    size: float = 1.0  # of all tensors' values
    nudge: float = 0.0  # the relative size of a random change to every value, as by rounding
    scaled: tuple[str, float] = ("", 1.0)
    moved: tuple[str, float] = ("", 0.0)  # so far along `direction`
    # A part of a tensor, by its first index and whether only its last row, and the value there.
    spoiled: tuple[str, int, bool, float] = ("", 0, False, 0.0)
    config: int = 0  # the autotune config that wins
    zeroes_empty: bool = False  # what `torch.empty` gives is zero, and not unknown
    backward: bool = False
    silent: frozenset[int] = frozenset()  # the outputs whose incoming gradient is zero
    transposes_gradients: bool = False  # in memory
    repeats: bool = False  # the call, or with `backward` its backward pass, runs twice

    def values(self, name: str, shape: tuple[int, ...]) -> Numbers:
        found, sign = self._drawn(name, shape), self._sign(name, shape)
        if sign:
            found = sign * (0.5 + 0.4 * np.tanh(found))
        if "cumsum" in name and shape:  # of decays, which kernels may clamp
            found = -np.sort(np.abs(found))
        found = found * self.size
        if self.nudge:
            found = found * (1 + self.nudge * self._drawn(f"nudge {name}", shape))
        if name == self.scaled[0]:
            found = found * self.scaled[1]
        if name == self.moved[0]:
            found = found + self.moved[1] * self.direction(name, shape)
        if name == self.spoiled[0]:
            _, index, is_row, value = self.spoiled
            found[(index, -1) if is_row else index] = value
        return np.asarray(found)

    def direction(self, name: str, shape: tuple[int, ...]) -> Numbers:
        """Partly a shift and a scaling, since normalisations leave out just those."""
        own = Inputs(self.seed, self.signs).values(name, shape)
        return np.asarray((self._drawn(f"direction {name}", shape) + own + 1) / 2)

    def gradient(self, output: int, shape: tuple[int, ...]) -> Numbers:
        """Uneven, and far from zero where it is a single number."""
        drawn = self._drawn(f"gradient {output}", shape)
        return np.asarray((drawn + np.sign(drawn) / 2) * (output not in self.silent))

    def _drawn(self, name: str, shape: tuple[int, ...]) -> Numbers:
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())]).standard_normal(shape)

    def _sign(self, name: str, shape: tuple[int, ...]) -> int:
        word = name.rpartition(".")[2]
        if _NEGATIVE.search(word):
            return -1
        if _POSITIVE.search(word) or np.prod(shape) == 1:
            return 1
        return {"usual": 0, "positive": 1, "negative": -1}[self.signs]
