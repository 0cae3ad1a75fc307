"""`torch.cuda` and `torch.accelerator` for one idle GPU of the target's kind."""

import contextlib
from collections import defaultdict
from types import SimpleNamespace
from typing import Any

import torch

from maskwright.runtime.compat.cuda import autocast
from maskwright.runtime.compat.cuda.tensors import GPU
from maskwright.runtime.compat.gpus import MOST_THREADS, Gpu
from maskwright.runtime.patches import Patches, returning
from maskwright.runtime.tensors import graphs
from maskwright.runtime.tensors.operators import names

ELAPSED_MS = 1.0  # what every measurement of time gives

_DOING_NOTHING = names(
    "_lazy_init _lazy_call _sleep init set_device set_device_index set_device_idx set_stream "
    "synchronize empty_cache ipc_collect "
    "reset_peak_memory_stats reset_max_memory_allocated reset_max_memory_cached "
    "reset_accumulated_memory_stats set_per_process_memory_fraction set_sync_debug_mode "
    "graph_pool_handle"
)
_GIVING_ZERO = names(
    "current_device current_device_index current_device_idx _exchange_device "
    "_maybe_exchange_device memory_allocated max_memory_allocated memory_reserved "
    "max_memory_reserved memory_cached max_memory_cached utilization current_blas_handle"
)


class Idle(contextlib.ContextDecorator):
    """A stream, an event or a context in which nothing is ever pending."""

    cuda_stream = cuda_event = stream_id = device_index = idx = priority = 0
    device = GPU

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __enter__(self) -> "Idle":
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def record_event(self, event: Any = None) -> Any:
        return event or Idle()

    is_capturing = returning(False)
    query = returning(True)
    elapsed_time = returning(ELAPSED_MS)
    synchronize = record = wait = wait_event = wait_stream = returning(None)


_IDLE_CLASSES = {
    name: type(name, (Idle,), {})
    for name in names(
        "Stream ExternalStream Event StreamContext stream device device_of "
        "device_index _DeviceGuard"
    )
}


def install(patches: Patches, gpu: Gpu) -> None:
    stream, properties = _IDLE_CLASSES["Stream"](), _properties(gpu)
    answers: dict[str, Any] = {
        # Each name gets an object of its own, since torch's compiler tells them apart by identity.
        **{name: returning(None) for name in _DOING_NOTHING},
        **{name: returning(0) for name in _GIVING_ZERO},
        **_IDLE_CLASSES,
        "is_available": returning(True),
        "is_initialized": returning(True),
        "is_current_stream_capturing": lambda: bool(graphs.recording),
        "CUDAGraph": graphs.CUDAGraph,
        "graph": graphs.Capturing,
        "is_bf16_supported": returning(True),
        "is_tf32_supported": returning(gpu.capability >= (8, 0)),
        "device_count": returning(1),
        "current_accelerator": returning(torch.device("cuda")),
        "current_stream": returning(stream),
        "default_stream": returning(stream),
        "get_device_name": returning(gpu.name),
        "get_device_properties": returning(properties),
        "get_arch_list": returning([f"sm_{gpu.arch}" if gpu.backend == "cuda" else gpu.arch]),
        "mem_get_info": returning((gpu.memory_bytes, gpu.memory_bytes)),
        "get_memory_info": returning((gpu.memory_bytes, gpu.memory_bytes)),
        "memory_stats": lambda device=None: defaultdict(int),
        "memory_summary": returning(""),
        "make_graphed_callables": lambda callables, *args, **kwargs: callables,
    }
    modules = (torch.cuda, torch.cuda.memory, torch.cuda.graphs)
    for module in (*modules, getattr(torch, "accelerator", None)):
        patches.update(module, {n: a for n, a in answers.items() if hasattr(module, n)})
    patches.set(torch.cuda, "get_device_capability", returning(gpu.capability))
    patches.callback(graphs.recording.clear)
    patches.set(torch, "get_device_module", _device_module)
    patches.set(torch._C, "_cuda_getCurrentRawStream", returning(0))
    patches.set(torch.version, "cuda", "12.8" if gpu.backend == "cuda" else None)
    patches.set(torch.version, "hip", "7.0.0" if gpu.backend == "hip" else None)
    patches.set(torch.backends.cuda, "is_built", returning(True))
    for name in ("flash", "math", "mem_efficient", "cudnn"):  # a CPU has only some of these
        patches.set(torch._C, f"_set_sdp_use_{name}", returning(None))
    patches.update(torch.cuda.nvtx, {"range": Idle})
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        patches.set(torch.cuda.nvtx, name, returning(0))
    patches.update(torch.cuda.profiler, {"profile": Idle, "start": Idle, "stop": Idle})
    patches.update(torch.cuda, _TYPED_CONSTRUCTORS)
    autocast.install(patches)
    _install_eager_mode(patches)


def _properties(gpu: Gpu) -> SimpleNamespace:
    return SimpleNamespace(
        name=gpu.name,
        major=gpu.capability[0],
        minor=gpu.capability[1],
        gcnArchName=gpu.arch if gpu.backend == "hip" else gpu.name,
        total_memory=gpu.memory_bytes,
        multi_processor_count=gpu.multiprocessors,
        warp_size=gpu.warp_size,
        shared_memory_per_block=48 << 10 if gpu.backend == "cuda" else gpu.shared_bytes,
        shared_memory_per_block_optin=gpu.shared_bytes,
        shared_memory_per_multiprocessor=gpu.shared_per_multiprocessor,
        regs_per_multiprocessor=gpu.registers_per_multiprocessor,
        max_threads_per_block=MOST_THREADS,
        max_threads_per_multi_processor=gpu.threads_per_multiprocessor,
        L2_cache_size=gpu.l2_bytes,
        clock_rate=1_980_000,
        memory_clock_rate=2_619_000,
        memory_bus_width=5120,
        pci_bus_id=0,
        pci_device_id=0,
        pci_domain_id=0,
        is_integrated=0,
        is_multi_gpu_board=0,
        uuid="00000000-0000-0000-0000-000000000000",
    )


def _device_module(device: Any = None) -> Any:
    return getattr(torch, "cuda" if device is None else torch.device(device).type)


def _typed_constructor(name: str) -> type:
    on_host = getattr(torch, name)
    members = {"__module__": "torch.cuda", "dtype": on_host.dtype}
    return type(name, (), {**members, "__new__": lambda cls, *args, **_: on_host(*args).cuda()})


_TYPED_CONSTRUCTORS = {
    f"{kind}Tensor": _typed_constructor(f"{kind}Tensor")
    for kind in names("Float Double Half BFloat16 Long Int Short Char Byte Bool")
}


def _install_eager_mode(patches: Patches) -> None:
    """Make torch's compilers run the code that they are given as it is."""

    def unchanged(original: Any, function: Any = None, *args: Any, **kwargs: Any) -> Any:
        return (lambda later: later) if function is None else function

    patches.wrap(torch, "compile", unchanged)
    for name in ("script", "trace"):
        patches.wrap(torch.jit, name, unchanged)
    for name in ("disable", "allow_in_graph", "assume_constant_result"):
        patches.wrap(torch.compiler, name, unchanged)
    patches.wrap(torch.library, "wrap_triton", unchanged)
    patches.set(torch.nn.Module, "compile", returning(None))
    patches.set(torch.compiler, "reset", returning(None))
