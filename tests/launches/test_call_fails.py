"""Calls that the code means to handle, and that fail by accident."""

import pytest

from support.sources import check_text, findings

TEXT = """
    @triton.jit
    def kernel(x, bias, n, HAS_BIAS: tl.constexpr, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        value = tl.load(x + at, at < n).to(tl.float32)
        if HAS_BIAS:
            value += tl.load(bias + at, at < n)
        tl.store(x + at, tl.exp(value), at < n)

    def run(x, bias=None, fast=False):
        n = x.shape[0]
        grid = (triton.cdiv(n, 64),)
        if fast:
            return kernel[grid](x, bias, n, bias is not None, BLOCK=64)
        kernel[grid](x, bias, n, bias is not None, 64)
"""
FAILING = {
    "a wrong keyword": ("None, BLOCK=64)", "None, TILE=64)"),
    "an undefined name": ("return kernel[grid]", "return kernel[gird]"),
    "None loaded at one size": ("if HAS_BIAS:", "if HAS_BIAS or BLOCK > 64:"),
    "a half that is not converted": ("tl.exp(value)", "value + tl.exp(tl.load(x + at, at < n))"),
    "a method of a size of 1": ("tl.exp(value)", "value / n.to(tl.float32)"),
    "a tile as long as the data": ("None, 64)", "None, n)"),
}
MEANT = {
    "as it is": ("", ""),
    "an assert": ("        if fast:", "        assert not fast\n        if fast:"),
    "a raise": ("return kernel[grid]", "raise NotImplementedError\n            kernel[grid]"),
    "a flag that needs a tensor": ("bias is not None, BLOCK", "True, BLOCK"),
    "a kernel for float32 alone": (".to(tl.float32)", ""),
    "a missing extension": (
        "return kernel[grid]",
        "torch.ops.absent.op(x)\n            kernel[grid]",
    ),
}


@pytest.mark.parametrize("name", FAILING)
def test_it_is_a_warning_with_the_call(tmp_path, name):
    text = TEXT.replace(*FAILING[name])
    if "None loaded" in name:
        text = text.replace("None, 64)", "None, 64 if n < 9000 else 128)")
    report = check_text(tmp_path, text)
    assert findings(report) == [("call-fails", "warning")]
    assert "call: run(x=" in report.findings[0].message


@pytest.mark.parametrize("name", MEANT)
def test_a_precondition_is_no_finding(tmp_path, name):
    report = check_text(tmp_path, TEXT.replace(*MEANT[name]))
    assert report.kernels[0].launches and not report.findings


@pytest.mark.parametrize(("option", "count"), [("matrix_instr_nonkdim", 0), ("nonkdim", 1)])
def test_an_unknown_option_is_blamed_unless_another_vendor_has_it(tmp_path, option, count):
    text = TEXT.replace("64)\n        kernel", f"64, {option}=16)\n        kernel")
    report = check_text(tmp_path, text.replace("None, 64)", f"None, 64, {option}=16)"))
    assert len(report.findings) == count and not report.kernels[0].launches


def test_a_half_is_blamed_though_an_unused_tensor_comes_first(tmp_path):
    text = TEXT.replace(*FAILING["a half that is not converted"])
    report = check_text(tmp_path, text.replace("run(x,", "run(value: torch.Tensor, x,"))
    assert findings(report) == [("call-fails", "warning")]


def test_operands_that_go_together_change_their_type_together(tmp_path):
    text = """
    @triton.jit
    def kernel(a, b):
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        tl.store(a + at, tl.dot(tl.load(a + at), tl.load(b + at)))

    def run(a, b):
        assert a.dtype in (torch.float16, torch.bfloat16) and a.shape == b.shape == (16, 16)
        kernel[(1,)](a, b)
    """
    report = check_text(tmp_path, text)
    assert report.kernels[0].launches and not report.findings


def test_two_kinds_of_half_are_not_mixed(tmp_path):
    text = """
    @triton.jit
    def kernel(x, w):
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        tl.store(x + at, tl.dot(tl.load(x + at), tl.load(w + at)).to(tl.float32))

    def run(x, w):
        "w: bf16"
        assert x.shape == w.shape == (16, 16)
        kernel[(1,)](x, w)
    """
    assert ("call-fails", "warning") not in findings(check_text(tmp_path, text))


@pytest.mark.parametrize(("test", "count"), [("SHORT", 1), ("SHORT and HAS_BIAS", 0)])
def test_a_branch_for_one_size_is_tried_without_its_optional_tensor(tmp_path, test, count):
    text = f"""
    @triton.jit
    def kernel(x, bias, n, HAS_BIAS: tl.constexpr, SHORT: tl.constexpr):
        at = tl.program_id(0) * 64 + tl.arange(0, 64)
        if {test}:
            tl.store(x + at, tl.load(bias + at, at < n), at < n)
        elif HAS_BIAS:
            tl.store(x + at, 2 * tl.load(bias + at, at < n), at < n)

    # maskwright: example run(f32[100], f32[100])
    def run(x, bias=None):
        n = x.shape[0]
        kernel[(triton.cdiv(n, 64),)](x, bias, n, bias is not None, n == 3)
    """
    report = check_text(tmp_path, text, advice=True)
    assert findings(report).count(("call-fails", "warning")) == count


def test_a_tensor_that_a_strict_mode_demands_is_not_optional(tmp_path):
    text = TEXT.replace("bias is not None", "True").replace(
        "        if fast:", "        if fast:\n            assert bias is not None"
    )
    assert not check_text(
        tmp_path, text, "run(torch.ones(9).cuda(), torch.ones(9).cuda())"
    ).findings


@pytest.mark.parametrize("call", ["twice(value, factor=BLOCK)", "tl.exp(value, base=BLOCK)"])
def test_a_wrong_keyword_in_a_kernel_is_no_fault_of_the_call(tmp_path, call):
    helper = """
    @triton.jit
    def twice(value, FACTOR: tl.constexpr):
        return value * FACTOR
    """
    text = TEXT.replace("tl.exp(value)", call).replace("64)", "triton.next_power_of_2(n))")
    assert findings(check_text(tmp_path, helper, text)) == [("compile-error", "warning")]
