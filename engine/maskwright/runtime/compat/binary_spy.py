"""Watches compiled kernels run on a real GPU."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import triton
from triton.compiler import CompiledKernel

from maskwright.model.gpu_run import GpuRun
from maskwright.model.launch import Buffer, Bytes, Contents, Launch, Scalar, Unavailable, View
from maskwright.model.reasons import Why
from maskwright.runtime.compat.kernels.arguments import in_ir, leaves, view_over
from maskwright.runtime.compat.kernels.compiled import LAUNCHER_ARGUMENTS
from maskwright.runtime.compat.kernels.functions import identify
from maskwright.runtime.tensors.storage import Storage, TorchLayout, bytes_of

_MOST_BYTES = 32 << 20  # of the storages of one launch
_MOST_RUNS = 24  # of one kernel
_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "waves_per_eu")


class BinarySpy:
    def __init__(self, sink: Callable[[GpuRun | str], None]) -> None:
        """The sink hears of each new launch, by its kernel's name if it is too large to keep."""
        self._sink = sink
        self._seen: dict[str, set[object]] = {}

    def install(self) -> None:
        original = CompiledKernel.run.fget
        CompiledKernel.run = property(lambda kernel: partial(self._run, kernel, original(kernel)))

    def _run(self, kernel: Any, launcher: Any, x: int, y: int, z: int, *rest: Any) -> Any:
        kept = None
        with suppress(Exception):  # watching must never change what the program does
            kept = self._before(kernel, (int(x), int(y), int(z)), rest[LAUNCHER_ARGUMENTS:])
        result = launcher(x, y, z, *rest)
        if kept:
            run, storages = kept
            with suppress(RuntimeError):  # such an error stays, and the program meets it too
                run = replace(
                    run, after={buffer: _copied(each) for buffer, each in storages.items()}
                )
            with suppress(OSError):
                self._sink(run)
        return result

    def _before(
        self, kernel: Any, grid: tuple[int, int, int], args: Sequence[Any]
    ) -> tuple[GpuRun, dict[Buffer, Storage]] | None:
        seen = self._seen.setdefault(kernel.name, set())
        if len(seen) >= _MOST_RUNS or 0 in grid or torch.cuda.is_current_stream_capturing():
            return None
        buffers: dict[int, Buffer] = {}
        storages: dict[Buffer, Storage] = {}

        def view_of(name: str, storage: Storage, layout: TorchLayout) -> View:
            new = Buffer(storage.data_ptr(), storage.nbytes(), partial(Unavailable, Why.RELEASED()))
            storages[buffer := buffers.setdefault(new.address, new)] = storage
            return view_over(name, buffer, layout)

        kinds = kernel.src.signature
        if len(args) < len(kinds):  # Inductor leaves the constexprs out
            kinds = {name: kind for name, kind in kinds.items() if kind != "constexpr"}
        parts = list(leaves(dict(zip(kinds, args, strict=True)), list(kinds.values())))
        arguments = tuple(each for part in parts for each in in_ir(*part, view_of))
        sizes = (a for a in arguments if not (isinstance(a, Scalar) and isinstance(a.value, float)))
        if (key := (kernel.hash, grid, *sizes)) in seen:
            return None
        seen.add(key)
        if sum(buffer.nbytes for buffer in storages) > _MOST_BYTES:
            self._sink(kernel.name)
            return None
        for buffer, storage in storages.items():
            buffer.fetched = Contents(_copied(storage))
        constants = {name: v for name, v, kind in parts if kind == "constexpr" and type(v) is int}
        metadata = kernel.metadata._asdict()
        launch = Launch(identify(kernel.src.fn), kernel.asm["source"], grid, arguments, constants)
        options = {name: metadata[name] for name in _OPTIONS if metadata.get(name) is not None}
        versions = f"Triton {triton.__version__}, torch {torch.__version__}"
        setting = f"{torch.cuda.get_device_name()}, {versions}"
        return GpuRun(
            launch, {}, kernel.asm.get("ttir", ""), kernel.asm["ttgir"], options, setting
        ), storages


def _copied(storage: Storage) -> Bytes:
    torch.cuda.synchronize()
    return bytes_of(storage.cpu()).copy()
