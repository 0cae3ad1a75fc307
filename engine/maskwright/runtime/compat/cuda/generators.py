"""Random generators that answer as CUDA's do, for code that seeds a kernel from one."""

from typing import Any

import torch

from maskwright.runtime.compat.cuda.tensors import GPU, names_gpu
from maskwright.runtime.patches import Patches, returning

_Plain = torch.Generator


class _AnyGenerator(type(_Plain)):  # type: ignore[misc]
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, _Plain)


class Generator(_Plain, metaclass=_AnyGenerator):  # type: ignore[misc, valid-type]
    """Draws on the CPU, but shows a Philox seed and offset as its state."""

    device = GPU
    _offset = 0

    def __new__(cls, device: Any = "cpu") -> Any:
        return super().__new__(cls) if names_gpu(device) else _Plain(device)

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> "Generator":
        self._offset = offset
        return self

    def get_state(self) -> Any:
        seed = self.initial_seed() % (1 << 63)
        return torch.tensor([seed, self._offset], device="cpu").view(torch.uint8)

    def set_state(self, state: Any) -> "Generator":
        seed, self._offset = state.view(torch.int64).tolist()
        self.manual_seed(seed)
        return self


def install(patches: Patches) -> None:
    default = Generator(GPU)

    def seed_all(seed: int) -> Any:
        default.manual_seed(int(seed))
        return torch.default_generator.manual_seed(int(seed))

    patches.update(torch, {"Generator": Generator, "manual_seed": seed_all})
    patches.set(torch.cuda, "default_generators", (default,))
    for module in (torch.cuda, torch.cuda.random):
        answers = {
            "manual_seed": lambda seed: seed_all(seed),
            "manual_seed_all": lambda seed: seed_all(seed),
            "initial_seed": default.initial_seed,
            "get_rng_state": lambda device=None: default.get_state(),
            "get_rng_state_all": lambda: [default.get_state()],
            "set_rng_state": lambda new_state, device=None: default.set_state(new_state),
            **{name: returning(None) for name in ("seed", "seed_all", "set_rng_state_all")},
        }
        patches.update(module, answers)
