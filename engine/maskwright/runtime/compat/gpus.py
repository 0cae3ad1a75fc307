"""What the stand-in GPU says about itself for each target."""

import re
from dataclasses import dataclass

from maskwright.runtime.errors import Unusable

# A typical card for each architecture: name, multiprocessors, KiB of shared memory, GiB.
_CARDS = {
    "sm_70": ("Tesla V100", 80, 96, 32),
    "sm_75": ("Tesla T4", 40, 64, 16),
    "sm_80": ("NVIDIA A100", 108, 163, 80),
    "sm_86": ("NVIDIA A10", 72, 99, 24),
    "sm_89": ("NVIDIA L40S", 142, 99, 48),
    "sm_90": ("NVIDIA H100", 132, 227, 80),
    "sm_100": ("NVIDIA B200", 148, 227, 180),
    "sm_120": ("NVIDIA GeForce RTX 5090", 170, 99, 32),
    "gfx90a": ("AMD Instinct MI250X", 110, 64, 64),
    "gfx942": ("AMD Instinct MI300X", 304, 64, 192),
    "gfx950": ("AMD Instinct MI355X", 256, 160, 288),
}
_OTHER_CARD = (128, 64, 80)


@dataclass(frozen=True)
class Gpu:
    backend: str  # "cuda" or "hip"
    arch: int | str  # as Triton names it: 90 or "gfx942"
    capability: tuple[int, int]
    warp_size: int
    name: str
    multiprocessors: int
    shared_bytes: int
    memory_bytes: int


def gpu_for(target: str) -> Gpu:
    """Raises Unusable for a name that is neither like "sm_90" nor like "gfx942"."""
    name, multiprocessors, shared_kib, memory_gib = _CARDS.get(target, (target, *_OTHER_CARD))
    card = (name, multiprocessors, shared_kib << 10, memory_gib << 30)
    if nvidia := re.fullmatch(r"sm_?(\d{2,3})[af]?", target):
        arch = int(nvidia[1])
        return Gpu("cuda", arch, divmod(arch, 10), 32, *card)
    if amd := re.fullmatch(r"gfx(\d{1,2})(\d)[0-9a-f]", target):
        major, minor = int(amd[1]), int(amd[2])
        return Gpu("hip", target, (major, minor), 64 if major < 10 else 32, *card)
    raise Unusable(f'The target "{target}" is not a GPU architecture such as sm_90 or gfx942.')
