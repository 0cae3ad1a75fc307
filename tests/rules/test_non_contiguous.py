import pytest

from support.advice import checked, headline, quiet

CODE = "non-contiguous"
SUMS = """
    @triton.jit
    def sums_kernel(x, out, stride, width, BLOCK: tl.constexpr):
        cols = tl.arange(0, BLOCK)
        row = tl.load(x + tl.program_id(0) * stride + cols, cols < width)  # expect: non-contiguous
        tl.store(out + tl.program_id(0), tl.sum(row))

    def sums(x):
        rows, width = x.shape
        sums_kernel[(rows,)](x, floats(rows), width, width, BLOCK=triton.next_power_of_2(width))
"""
CALL = "\n    sums(floats(6, 20))\n"


@pytest.mark.parametrize("call", [CALL, ""], ids=["real", "guessed"])
def test_a_wrapper_that_presumes_dense_rows(tmp_path, call):
    report = checked(tmp_path, CODE, SUMS + call)
    assert headline(report).startswith("`sums` accepts a non-contiguous `x`")
    assert report.findings[0].severity == "hint"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("width, width,", "x.stride(0), width,"),
        ("rows, width =", "x = x.contiguous(); rows, width ="),
        ("rows, width =", "assert x.is_contiguous(); rows, width ="),
    ],
)
def test_quiet_where_the_wrapper_sees_to_it(tmp_path, old, new):
    assert not checked(tmp_path, CODE, quiet(SUMS + CALL).replace(old, new)).findings
