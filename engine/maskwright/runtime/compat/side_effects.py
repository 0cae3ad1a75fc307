"""Stand-ins for library calls that would reach a GPU, the network or other processes."""

import sys
from types import ModuleType
from typing import Any

import torch
from triton._C import libtriton

from maskwright.model.reasons import Why
from maskwright.runtime.compat.cuda.runtime import Idle
from maskwright.runtime.patches import Patcher, Patches, returning
from maskwright.runtime.tensors.allocation import forget_contents
from maskwright.runtime.tensors.operators import tensors_in


class _Profile(Idle):
    """A profiler that records nothing."""

    def key_averages(self, *args: Any, **kwargs: Any) -> "_Events":
        return _Events()

    events = key_averages
    start = stop = step = export_chrome_trace = returning(None)


class _Events(list[Any]):
    table = returning("")


class _Blas:
    """The vendor's matrix product, as Triton's tutorials use it for a reference."""

    def __init__(self, workspace: Any) -> None:
        pass

    def matmul(self, a: Any, b: Any, out: Any, *rest: Any) -> None:
        forget_contents(out, Why.FROM_VENDOR_LIBRARY())

    def gemm(self, a: Any, b: Any, c: Any, out: Any, *rest: Any) -> None:
        self.matmul(a, b, out)


class _NativeKernel:
    """A kernel in CUDA C++. It may write any tensor that it is given."""

    set_shared_memory_config = returning(None)

    def __call__(
        self, grid: Any = None, block: Any = None, args: Any = (), *_: Any, **__: Any
    ) -> None:
        for tensor in tensors_in(args or ()):
            forget_contents(tensor, Why.FROM_NATIVE_KERNEL("CUDA"))


def install(patches: Patches) -> None:
    for vendor, library, name in (
        ("nvidia", "cublas", "CublasLt"),
        ("amd", "hipblas", "HipblasLt"),
    ):
        if module := getattr(getattr(libtriton, vendor, None), library, None):
            patches.set(module, name, _Blas)
    patches.wrap(torch.utils.data.DataLoader, "_get_iterator", _load_in_this_process)
    patches.set(torch.cuda, "_compile_kernel", lambda *args, **kwargs: _NativeKernel())
    patches.set(torch.profiler, "profile", _Profile)
    patches.wrap(torch.distributed, "init_process_group", _connect)


def _load_in_this_process(original: Any, loader: Any) -> Any:
    vars(loader).update(num_workers=0, timeout=0)
    return original(loader)


def _connect(original: Any, *args: Any, **kwargs: Any) -> Any:
    sys.audit("socket.connect", None, "a process group")
    return original(*args, **kwargs)


def _silence_proton(patches: Patches, module: ModuleType) -> None:
    for name in ("start", "activate", "deactivate", "finalize", "enter_scope", "exit_scope"):
        patches.set(module, name, returning(0))
    patches.update(module, dict.fromkeys(("scope", "cpu_timed_scope", "state"), Idle))
    viewer = ModuleType(f"{module.__name__}.viewer")  # there is no profile for it to read
    vars(viewer).update(parse=returning((None, [])), print_tree=returning(None))
    patches.set(module, "viewer", viewer)
    sys.modules[viewer.__name__] = viewer
    patches.callback(sys.modules.pop, viewer.__name__, None)


LATE: dict[str, Patcher] = {"triton.profiler": _silence_proton}
