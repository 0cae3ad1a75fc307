"""A Triton driver with no GPU behind it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import triton
import triton.testing
from triton.backends.compiler import GPUTarget

from maskwright.runtime.compat.gpus import Gpu


def target_of(gpu: Gpu) -> Any:
    return GPUTarget(gpu.backend, gpu.arch, gpu.warp_size)


class Driver:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.utils = self

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        return target_of(self.gpu)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: Any) -> None:
        pass

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return torch.device("cuda", 0)

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return self.gpu.capability

    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        return {
            "arch": self.gpu.arch,
            "max_shared_mem": self.gpu.shared_bytes,
            "max_num_regs": 65536,
            "max_threads_per_sm": self.gpu.threads_per_multiprocessor,
            "multiprocessor_count": self.gpu.multiprocessors,
            "warpSize": self.gpu.warp_size,
            "sm_clock_rate": 1_980_000,
            "mem_clock_rate": 2_619_000,
            "mem_bus_width": 5120,
        }

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        return torch.empty(0, device="cuda")

    def clear_cache(self, cache: Any) -> None:
        pass


@contextmanager
def driving(gpu: Gpu) -> Iterator[None]:
    config = triton.runtime.driver
    before = config._default, config._active
    config._default = config._active = Driver(gpu)
    try:
        yield
    finally:
        config._default, config._active = before
