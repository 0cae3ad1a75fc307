"""What a `Launch` says about a call of a kernel."""

import pytest

from maskwright.model.launch import Descriptor, Place, Scalar
from support.capture import attempt, run

TUNED = """
    @triton.autotune([{configs}], key=["n"]{options})
    @triton.heuristics({{"EVEN": lambda args: args["n"] % args["BLOCK"] == 0}})
    @triton.jit
    def fill(out, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
        tl.static_assert(BLOCK <= 64, "too wide")
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.atomic_add(out + at, 1, at < n)

    out = torch.zeros(48, dtype=torch.int32, device="cuda")
    grid = lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)
    fill[grid](out, 48)
"""


def tuned(*blocks, options="", then=""):
    configs = ", ".join(f"triton.Config({{'BLOCK': {block}}})" for block in blocks)
    return TUNED.format(configs=configs, options=options) + f"    {then}\n"


def test_views_scalars_constants_and_stack(tmp_path):
    source = """
        x = torch.zeros(10, 6, dtype=torch.half, device="cuda")
        copy[(2, 3)](x[2:, ::2], x, 1, BLOCK=8, num_warps=2)
        copied(x)
    """
    heard = run(tmp_path, source)
    first, second = heard.launches
    source_view, target_view = first.arguments
    assert (source_view.name, source_view.dtype, source_view.start) == ("source", "float16", 24)
    assert (source_view.shape, source_view.strides) == ((8, 3), (6, 2))
    assert source_view.buffer is target_view.buffer
    assert (first.grid, first.num_warps, first.constants) == ((2, 3, 1), 2, {"n": 1, "BLOCK": 8})
    assert first.kernel.place == Place(heard.path, heard.line_of("def copy("))
    assert second.arguments[2] == Scalar("n", 60)
    assert [place.line for place in second.stack[:2]] == [
        heard.line_of("copy[(triton"),
        heard.line_of("copy[(2, 3)]") + 1,
    ]


def test_each_config_is_one_launch_on_every_call_and_one_takes_effect(tmp_path):
    heard = run(tmp_path, tuned(16, 32, then="fill[grid](out, 48); look[(1,)](out)"))
    described = [(each.grid[0], each.constants["EVEN"]) for each in heard.launches[:-1]]
    assert described == [(3, True), (2, False)] * 2
    assert heard.launches[1].config.startswith("BLOCK=32, num_warps=4")
    assert heard.seen == [[2] * 48]


@pytest.mark.parametrize("kept", ["configs[1:]", "iter(configs[1:])"])
def test_pruned_configs_are_not_launched(tmp_path, kept):
    prune = f', prune_configs_by={{"early_config_prune": lambda configs, args, **_: {kept}}}'
    launches = run(tmp_path, tuned(8, 16, 32, options=prune)).launches
    assert [each.constants["BLOCK"] for each in launches] == [16, 32]


def test_a_failed_static_assert_rules_out_only_its_config(tmp_path):
    heard = run(tmp_path, tuned(16, 128, then="best = fill.best_config.kwargs"))
    assert (len(heard.launches), heard.refusals, heard.names["best"]) == (1, [], {"BLOCK": 16})
    heard = run(tmp_path, tuned(128, 256))
    [failure] = heard.refusals
    assert failure.message == "static assertion failed: too wide"
    assert failure.place.line == heard.line_of("static_assert")


def test_subclassed_autotuners_and_custom_decorators(tmp_path):
    source = """
        class Searching(triton.runtime.Autotuner):
            def run(self, *args, **kwargs):
                self.nargs = dict(zip(self.arg_names, args))
                times = {c: self._bench(*args, config=c, **kwargs) for c in self.configs}
                return self.fn.run(*args, **kwargs, **min(times, key=times.get).all_kwargs())

        class Entry(triton.KernelInterface):
            def __init__(self, fn):
                self.fn = fn

            def run(self, *args, **kwargs):
                return self.fn.run(*args, **kwargs)

        configs = [triton.Config({"BLOCK": block}) for block in (8, 16)]
        kernel = Entry(Searching(copy, copy.arg_names, configs, [], None, None))
        x = torch.ones(8, device="cuda")
        kernel[(1,)](x, x, 8)
    """
    assert [each.constants["BLOCK"] for each in run(tmp_path, source).launches] == [8, 16]


def test_tuples_descriptors_and_reinterpreted_tensors(tmp_path):
    source = """
        from triton.tools.tensor_descriptor import TensorDescriptor

        @triton.jit
        def mixed(parts, descriptor, raw):
            tl.store(parts[0], descriptor.load([0, 0]).sum() + parts[1][0] + tl.load(raw))

        def resize(args):
            args["descriptor"].block_shape = [8, 16]

        x = torch.ones(32, 16, device="cuda")
        tuned = triton.autotune([triton.Config({}, pre_hook=resize)], [])(mixed)
        descriptor = TensorDescriptor(x, [24, 16], [16, 1], [1, 4])
        raw = triton.reinterpret(torch.zeros(4, dtype=torch.int16, device="cuda"), tl.float16)
        tuned[(1,)]((x, (5, None)), descriptor, raw)
    """
    [launch] = run(tmp_path, source).launches
    part, number, descriptor, *sizes, raw = launch.arguments
    assert (part.name, number, raw.itemsize) == ("parts[0]", Scalar("parts[1][0]", 5), 2)
    assert isinstance(descriptor, Descriptor)
    assert (
        [size.value for size in sizes]
        == [*descriptor.shape, *descriptor.strides]
        == [24, 16, 16, 1]
    )
    assert "8x16xf32" in launch.ir


def test_addresses_taken_by_the_host_are_exposed_to_kernels_that_use_them(tmp_path):
    source = """
        @triton.jit
        def follow(table):
            tl.load(tl.load(table).to(tl.pointer_type(tl.float32)))

        x = torch.ones(4, 3, device="cuda")
        torch.ones(9, device="cuda").data_ptr()
        table = torch.tensor([x[1].data_ptr()], device="cuda")
        address = table.item()
        copied(x)
        follow[(1,)](table)
    """
    heard = run(tmp_path, source)
    assert heard.launches[0].exposed == ()
    [view] = heard.launches[1].exposed
    assert view.name == f"tensor (line {heard.line_of('x[1].data_ptr')})"
    assert (view.address, view.shape) == (heard.names["address"], (3,))


def test_compiled_kernel_objects_launch(tmp_path):
    source = """
        x = torch.ones(8, device="cuda")
        kernel = copy.warmup(x, x, 8, BLOCK=8, num_warps=2, grid=(1,))
        kernel._init_handles()
        assert 65536 // kernel.n_regs and kernel.metadata.shared == 0
        kernel[(2, 1, 1)](x, x, 8, 8)
        signature = {"source": "*fp32", "target": "*fp32", "n": "i64", "BLOCK": "constexpr"}
        triton.compile(triton.compiler.ASTSource(copy, signature, {"BLOCK": 4}))[(3, 1, 1)](x, x, 8)
    """
    first, second = run(tmp_path, source).launches
    assert (first.grid, first.num_warps, second.grid) == ((2, 1, 1), 2, (3, 1, 1))
    assert "%n: i64" in second.ir


def test_asserts_follow_the_debug_flag_and_the_interpreter_is_ignored(tmp_path):
    source = """
        import os
        os.environ["TRITON_INTERPRET"] = "1"

        @triton.jit
        def checked(x, n):
            tl.device_assert(n + n > 0, "positive")

        for debug in (False, True):
            checked[(1,)](torch.ones(1, device="cuda"), 2, debug=debug)
    """
    assert [each.ir.count("tt.assert") for each in run(tmp_path, source).launches] == [0, 1]


def test_gluon(tmp_path):
    source = """
        from triton.experimental import gluon
        from triton.experimental.gluon import language as gl

        @gluon.jit
        def clear(x):
            layout: gl.constexpr = gl.BlockedLayout([1], [32], [gl.num_warps()], [0])
            gl.store(x + gl.arange(0, 128, layout=layout), 0.0)

        for warps in (2, 4):
            clear[(1,)](torch.ones(128, device="cuda"), num_warps=warps)
    """
    two, four = run(tmp_path, source).launches
    assert "warpsPerCTA = [2]" in two.ir
    assert "warpsPerCTA = [4]" in four.compiler.assembly("ttgir")["ttgir"]


@pytest.mark.parametrize(
    ("body", "blamed", "words"),
    [
        ("y = 1 + tl.arange(0, 3)", "tl.arange", "power of 2"),
        ("y = 1 + missing", "missing", "missing is not defined"),
        ("y = tl.sum(tl.arange(0, 4), 3)", "tl.sum", "axis"),
    ],
)
def test_compile_errors_stand_at_the_innermost_user_line(tmp_path, body, blamed, words):
    source = f"""
        def make():
            @triton.jit
            def helper():
                {body}

            @triton.jit
            def kernel(x):
                helper()

            return kernel

        x = torch.ones(1, device="cuda")
        make()[(1,)](x)
        copied(x)
    """
    heard = run(tmp_path, source)
    [failure] = heard.refusals
    assert (failure.place.line, failure.place.column) == (
        heard.line_of(body),
        8 + body.index(blamed),
    )
    assert words in failure.message
    assert len(heard.launches) == 1


def test_a_call_with_missing_arguments_names_the_kernel(tmp_path):
    failure = attempt(tmp_path, "copy[(1,)](torch.ones(1, device='cuda'))").failure
    assert "copy() missing 3 required" in failure.message


def test_a_keyword_can_be_a_parameter_and_an_option(tmp_path):
    source = """
        @triton.jit
        def kernel(x, num_warps: tl.constexpr):
            tl.load(x)

        kernel[(1,)](torch.ones(1, device="cuda"), num_warps=8)
    """
    [launch] = run(tmp_path, source).launches
    assert launch.num_warps == launch.constants["num_warps"] == 8


def test_the_verifiers_reason_and_line_are_reported(tmp_path):
    source = """
        from triton.experimental import gluon
        from triton.experimental.gluon import language as gl

        @gluon.jit
        def kernel(x):
            layout: gl.constexpr = gl.BlockedLayout([1], [32], [8], [0])
            gl.load(x + gl.full([256], 0, gl.int32, layout))

        kernel[(1,)](torch.ones(1, device="cuda"), num_warps=4)
    """
    heard = run(tmp_path, source)
    [failure] = heard.refusals
    assert failure.place.line == heard.line_of("gl.load")
    assert "layout" in failure.message
