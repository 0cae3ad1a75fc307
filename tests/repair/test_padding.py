"""The `other=` of a new mask."""

import pytest

from support.fixes import fix, last_lines

KERNEL = """
@triton.jit
def times(a, b):
    return a * b
@triton.jit
def kernel(x, y, n, B: tl.constexpr):
    i = tl.arange(0, B)
    v = tl.load(x + i)
    tl.store(y, {use})
kernel[(1,)](torch.ones(20, dtype=torch.{dtype}), torch.ones(1), 20, 32)
"""


@pytest.mark.parametrize(
    ("use", "dtype", "other"),
    [
        ("tl.sum(v * v)", "float32", "0.0"),
        ("tl.max(v.to(tl.float32) * 0.5)", "float16", 'float("-inf")'),
        ("tl.max(-v)", "float32", 'float("inf")'),
        ("tl.min(v)", "float32", 'float("inf")'),
        ("tl.argmax(v, 0)", "float32", 'float("-inf")'),
        ("tl.argmin(v, 0)", "float32", 'float("inf")'),
        ("tl.max(tl.abs(v))", "float32", "0.0"),
        ("tl.sum(tl.exp(v - tl.max(v)))", "float32", 'float("-inf")'),
        ("tl.sum(tl.log(v))", "float32", "1.0"),
        ("tl.reduce(v, 0, times)", "float32", "1.0"),
        ("tl.max(tl.where(i < n, v, 0.0))", "float32", "0.0"),
        ("tl.sum(v)", "int64", "0"),
        ("tl.max(v)", "int32", "-2147483648"),
        ("tl.min(v)", "int8", "127"),
        ("tl.min(v)", "uint8", "255"),
        ("tl.max(v)", "uint8", "0"),
    ],
)
def test_identity_of_the_reduction(tmp_path, use, dtype, other):
    fixed = fix(tmp_path, KERNEL.format(use=use, dtype=dtype))
    assert f"tl.load(x + i, mask=i < n, other={other})" in fixed


def test_a_running_maximum(tmp_path):
    source = """
        @triton.jit
        def kernel(x, y, n, B: tl.constexpr):
            best = tl.full((B,), -1e30, tl.float32)
            for start in range(0, n, B):
                i = start + tl.arange(0, B)
                best = tl.maximum(best, tl.load(x + i))
            tl.store(y, tl.max(best))
        kernel[(1,)](torch.ones(50), torch.ones(1), 50, 32)
        """
    assert 'tl.load(x + i, mask=i < n, other=float("-inf"))' in fix(tmp_path, source)


@pytest.mark.parametrize("use", ["tl.max(v) - tl.min(v)", "tl.sum(tl.exp(v) * (v - 1.0))"])
def test_uses_that_disagree(tmp_path, use):
    [line] = last_lines(tmp_path, KERNEL.format(use=use, dtype="float32"))
    assert line.startswith("the mask `i < n` fits, but no one `other=`")
