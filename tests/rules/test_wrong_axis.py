from support.advice import checked, headline, quiet

ROWS = """
    @triton.jit
    def total(x, out, stride, width, BLOCK: tl.constexpr):
        row, cols = tl.program_id(0), tl.arange(0, BLOCK)
        tile = tl.load(x + row * stride + cols, cols < width, 0.0)  # expect: wrong-axis
        tl.store(out + row, tl.sum(tile))

    x = floats(8, 48)
    total[(7,)](x, floats(7), x.stride(0), WIDTH, BLOCK=64)
"""


def test_a_row_that_runs_into_the_next(tmp_path):
    report = checked(tmp_path, "wrong-axis", ROWS.replace("WIDTH", "60"))
    assert "reaches 59, and axis 1 of `x` has 48" in headline(report)


def test_a_row_that_stays_in_its_axis(tmp_path):
    checked(tmp_path, "wrong-axis", quiet(ROWS).replace("WIDTH", "48"))


def test_rows_may_be_joined_on_purpose(tmp_path):
    text = ROWS.replace("row * stride", "row * 2 * stride").replace("BLOCK=64", "BLOCK=128")
    checked(tmp_path, "wrong-axis", quiet(text).replace("WIDTH", "96").replace("(7,)", "(4,)"))
