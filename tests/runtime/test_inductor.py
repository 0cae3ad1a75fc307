"""Modules in the form that `torch.compile` generates."""

from maskwright.driver.stages import check_file
from maskwright.model.cache import Cache
from maskwright.model.job import Job
from support.capture import load, write

MODULE = """\
import torch
from torch._inductor.async_compile import AsyncCompile
from torch._C import _cuda_getCurrentRawStream as get_raw_stream

empty_strided_cuda = torch._C._dynamo.guards._empty_strided_cuda
async_compile = AsyncCompile()

doubled = async_compile.triton('doubled', '''
import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.hints import DeviceProperties
triton_helpers.set_driver_to_gpu()

@triton_heuristics.pointwise(
    size_hints={'x': 1024},
    filename=__file__,
    triton_meta={
        'signature': {'src': '*fp32', 'dst': '*fp32', 'xnumel': 'i64', 'XBLOCK': 'constexpr'},
        'device': DeviceProperties.create(__import__('torch').device('cuda', 0)),
        'constants': {},
    },
    inductor_meta={'grid_type': 'Grid1D', 'autotune_hints': set(), 'kernel_name': 'doubled'},
)
@triton.jit
def doubled(src, dst, xnumel, XBLOCK: tl.constexpr):
    xindex = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    xmask = xindex < xnumel
    tl.device_assert(xnumel > 0, "empty")
    value = triton_helpers.maximum(tl.load(src + xindex, xmask), 0.0)
    tl.store(dst + xindex, value * 2, xmask)
''', device_str='cuda')

async_compile.wait(globals())

def call(x):
    with torch.cuda._DeviceGuard(0):
        out = empty_strided_cuda((1000,), (1,), torch.float32)
        doubled.run(x, out, 1000, stream=get_raw_stream(0))
    return out

def benchmark_compiled_module(times=10, repeat=10):
    from torch._dynamo.testing import rand_strided
    from torch._inductor.utils import print_performance
    x = rand_strided((1000,), (1,), device='cuda:0', dtype=torch.float32)
    return print_performance(lambda: call(x), times=times, repeat=repeat)

if __name__ == "__main__":
    from torch._inductor.wrapper_benchmark import compiled_module_main
    compiled_module_main('None', benchmark_compiled_module)
"""


def test_each_config_is_launched_once_with_the_declared_types(tmp_path):
    heard = load(write(tmp_path, "module.py", MODULE), tmp_path)
    assert (heard.failure, heard.refusals, heard.blocks) == (None, [], [])
    assert len({each.config for each in heard.launches}) == len(heard.launches) > 0
    for launch in heard.launches:
        assert launch.grid == (-(-1000 // launch.constants["XBLOCK"]), 1, 1)
        assert launch.kernel.place.line == heard.line_of("def doubled")
        assert "%xnumel: i64" in launch.ir
        assert "tt.assert" in launch.ir


def test_a_finding_lands_inside_the_string(tmp_path):
    text = MODULE.replace("value * 2, xmask", "value * 2")
    job = Job(write(tmp_path, "module.py", text), str(tmp_path), fixes=False, advice=False)
    [finding] = check_file(job, Cache(), lambda report: None).findings
    line = text.splitlines().index("    tl.store(dst + xindex, value * 2)") + 1
    assert (finding.code, finding.span.line, finding.span.column) == ("out-of-bounds", line, 5)


def test_a_module_from_another_torch_is_named_as_such(tmp_path):
    for old, new in [
        ("import DeviceProperties", "import DeviceProperties, Unheard"),
        ("'Grid1D'", "'GridUnheard'"),
        ("import AsyncCompile", "import AsyncCompile, Unheard"),
        ("guards._empty_strided_cuda", "guards._Unheard"),
    ]:
        failure = load(write(tmp_path, "module.py", MODULE.replace(old, new)), tmp_path).failure
        assert failure.code == "environment"
        assert "internals differ" in failure.message
        assert "Unheard" in failure.message
