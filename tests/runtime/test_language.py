"""Each row of docs/support.md's table about the language, from script to verdict."""

import pytest
import triton.language as tl

from support.engine import check_marks

KERNEL = """
from triton.language.extra import libdevice

@triton.jit
def kernel(data, index):
    at = tl.arange(0, 16)
    values = tl.load(data + at)
    picks = tl.load(index + at)
    {}

kernel[(1,)](torch.rand(16, device="cuda"), torch.randperm(16, device="cuda").int())
"""
ASSEMBLY = 'tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [{}], tl.{}, True, 1)'


@pytest.mark.parametrize(
    "line",
    [
        "tl.store(data + at, libdevice.asin(values) + tl.rand(1, at))  # safe",
        f"tl.store(data + at, {ASSEMBLY.format('values', 'float32')})  # safe",
        f"tl.load(data + {ASSEMBLY.format('at', 'int32')})  # unknown",
        "tl.load(data + tl.sort(picks))  # safe",
        "tl.load(data + tl.sort(picks) + at)  # out-of-bounds",
        "tl.load(data + tl.cumsum(picks * 0 + 1, 0))  # out-of-bounds",
        "tl.load(data + tl.gather(picks, 15 - at, 0))  # safe",
        "tl.load(data + tl.argmax(values, 0))  # safe",
        "tl.load(data + (tl.rand(1, at) * 16).to(tl.int32))  # safe",
        "tl.load(data + libdevice.floor(values * 16).to(tl.int32))  # safe",
        "tl.load(data + tl.histogram(picks, 16))  # safe",
        "for i in tl.range(0, 17, warp_specialize=True, flatten=True):\n"
        "        tl.load(data + i)  # out-of-bounds",
    ],
)
def test_operations(tmp_path, line):
    check_marks(tmp_path, KERNEL.format(line))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("load", "index + at + 1"), ("store", "index + at + 1, 0"), ("poll", "index + 16, 0")],
)
def test_newer_atomics(tmp_path, name, arguments):
    if not hasattr(tl, f"atomic_{name}"):
        pytest.skip("not in this Triton")
    check_marks(tmp_path, KERNEL.format(f"tl.atomic_{name}({arguments})  # out-of-bounds"))


def test_a_wrapper_that_moves_the_pointer(tmp_path):
    source = """
        class Shifted:
            def __init__(self, base):
                self.base, self.dtype = base, base.dtype

            def data_ptr(self):
                return self.base.data_ptr() + 3 * self.base.element_size()

        @triton.jit
        def kernel(x):
            tl.load(x - tl.arange(0, 4))  # safe
            tl.load(x + tl.arange(0, 4))  # out-of-bounds

        kernel[(1,)](Shifted(torch.ones(4, device="cuda")))
    """
    check_marks(tmp_path, source)


GLUON = """
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy

copy_to_shared = getattr(async_copy, "async_load", None) or async_copy.async_copy_global_to_shared

@gluon.jit
def worker(data):
    gl.load(data + 100)  # {worker}

@gluon.jit
def idle():
    pass

@gluon.jit
def kernel(data, n):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    at = gl.arange(0, 128, layout=layout)
    {line}

kernel[(1,)](torch.rand(100, device="cuda"), 100)
"""
SHARED = (
    "smem = gl.allocate_shared_memory(gl.float32, [128], gl.SwizzledSharedLayout(1, 1, 1, [0]))"
)


@pytest.mark.parametrize(
    "line",
    [
        "gl.load(data + at, at < n)  # safe 100/128",
        "gl.store(data + gl.convert_layout(at, gl.BlockedLayout([2], [32], [4], [0])), 0.0)"
        "  # out-of-bounds",
        f"{SHARED}\n    copy_to_shared(smem, data + at)  # out-of-bounds",
    ],
)
def test_gluon(tmp_path, line):
    check_marks(tmp_path, GLUON.format(line=line, worker="not called"))


@pytest.mark.parametrize(("rows", "verdict"), [(20, "safe"), (32, "out-of-bounds")])
def test_gluon_tma(tmp_path, rows, verdict):
    source = f"""
        from triton.experimental import gluon
        from triton.experimental.gluon import language as gl
        from triton.experimental.gluon.language.nvidia.hopper import tma
        from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

        copy_out = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global

        @gluon.jit
        def kernel(out):
            smem = gl.allocate_shared_memory(gl.float32, [32, 32], out.layout)
            copy_out(out, [0, 0], smem)  # {verdict}

        layout = gl.NVMMASharedLayout.get_default_for([32, 32], gl.float32)
        x = torch.empty(20, 32, device="cuda")
        kernel[(1,)](TensorDescriptor(x, [{rows}, 32], [32, 1], [32, 32], layout))
    """
    check_marks(tmp_path, source)


def test_gluon_warp_specialization(tmp_path):
    line = "gl.warp_specialize([(idle, ()), (worker, (data,))], [1], [24])"
    check_marks(tmp_path, GLUON.format(line=line, worker="out-of-bounds"))
