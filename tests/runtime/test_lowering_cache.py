"""Kept IR is reused wherever it is still right, and nowhere else."""

import textwrap

import pytest

from maskwright.model.cache import Cache
from maskwright.model.launch import CompileFailure
from support.capture import load, run, write

HELPERS = """
    import triton
    import triton.language as tl

    STEP = tl.constexpr(2)
    WIDTHS = {"wide": 8}

    def lookup(name):
        return WIDTHS[name]

    @triton.constexpr_function
    def width():
        return lookup("wide") + 0

    @triton.jit
    def spread(at):
        return at * STEP

    @triton.jit
    def shift(at):
        return at + 1
"""
SCRIPT = """
    import torch
    import triton
    import triton.language as tl
    import helpers

    def make(bias):
        @triton.jit
        def biased(x):
            tl.load(x + bias)
        return biased

    @triton.jit
    def strided(x):
        tl.load(x + helpers.spread(tl.arange(0, 4)))

    @triton.jit
    def wide(x):
        'Like the kernel that make returns, or applied.'
        tl.load(x + tl.arange(0, helpers.width()))  # unlike strided

    @triton.jit
    def applied(x, FUNCTION: tl.constexpr):
        tl.load(x + FUNCTION(tl.arange(0, 4)))

    x = torch.ones(64, device="cuda")
    make(tl.constexpr(3))[(1,)](x)
    strided[(1,)](x)
    wide[(1,)](x)
    applied[(1,)](x, helpers.shift)
"""


def launches(folder, cache, old="", new=""):
    write(folder, "helpers.py", HELPERS.replace(old, new))
    heard = load(write(folder, "script.py", SCRIPT.replace(old, new)), folder, cache=cache)
    assert (heard.failure, heard.refusals) == (None, [])
    return heard.launches


@pytest.mark.parametrize(
    ("old", "new", "lowered"),
    [
        ("", "", []),
        ("import triton\n", "import triton\n\n\n", []),
        ("    @triton.jit\n    def s", "\n\n    @triton.jit\n    # moved\n    def s", []),
        ("at * STEP", "at + STEP", ["strided"]),
        ("constexpr(2)", "constexpr(5)", ["strided"]),
        ("constexpr(3)", "constexpr(4)", ["biased"]),
        ('"wide": 8', '"wide": 4', ["wide"]),
        ('("wide") + 0', '("wide") * 2', ["wide"]),
        ("at + 1", "at + 2", ["applied"]),
        ("x + helpers.spread", "x - helpers.spread", ["strided"]),
    ],
)
def test_an_edit_lowers_only_what_it_changes(tmp_path, old, new, lowered):
    folder, cache = tmp_path / "é x", Cache()
    launches(folder, cache)
    again = launches(folder, cache, old, new)
    assert [each.kernel.name for each in again if each.lowering_s] == lowered
    assert [each.ir for each in again] == [each.ir for each in launches(folder, Cache(), old, new)]


@pytest.mark.parametrize(("size", "fresh"), [("4", 1), ("tl.extra.cuda.num_warps()", 2)])
def test_warp_counts_share_a_lowering_unless_the_kernel_reads_them(tmp_path, size, fresh):
    source = f"""
        @triton.jit
        def kernel(x):
            tl.load(x + tl.arange(0, {size}))

        for warps in (2, 4, 2):
            kernel[(1,)](torch.ones(4, device="cuda"), num_warps=warps)
    """
    assert sum(each.lowering_s > 0 for each in run(tmp_path, source).launches) == fresh


def test_a_constexpr_function_that_reads_the_environment_is_not_kept(tmp_path, monkeypatch):
    source = """
        import os

        @triton.constexpr_function
        def width():
            return int(os.environ["WIDTH"])

        @triton.jit
        def kernel(x):
            tl.load(x + tl.arange(0, width()))

        kernel[(1,)](torch.ones(4, device="cuda"))
    """
    cache = Cache()
    for width in (2, 4):
        monkeypatch.setenv("WIDTH", str(width))
        assert f"tensor<{width}xi32>" in run(tmp_path, source, cache=cache).launches[0].ir


def test_lowering_again_from_other_text(tmp_path):
    strided = launches(tmp_path, Cache())[1]
    path = str(tmp_path.resolve() / "helpers.py")
    edit = "return at * STEP", "at = at - 1\n        return at * STEP"
    edited = strided.compiler.with_sources({path: textwrap.dedent(HELPERS.replace(*edit))})
    assert edited.ir == launches(tmp_path, Cache(), *edit)[1].ir != strided.ir
    assert edited.arguments == strided.arguments
    assert strided.compiler.with_sources({}).ir == strided.ir
    with pytest.raises(CompileFailure, match="nothing is not defined"):
        strided.compiler.with_sources(
            {path: textwrap.dedent(HELPERS.replace("* STEP", "* nothing"))}
        )


@pytest.mark.parametrize(("target", "named"), [("sm_80", "cuda:80"), ("gfx942", "hip:gfx942")])
def test_layouts_for_any_target(tmp_path, target, named):
    [launch] = run(tmp_path, "copied(torch.ones(1024, device='cuda'))", target=target).launches
    text = launch.compiler.assembly("ttgir")["ttgir"]
    assert named in text
    assert "#ttg.blocked" in text
    assert "script.py" in text
