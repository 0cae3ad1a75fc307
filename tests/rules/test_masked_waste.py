import pytest

from support.advice import checked, headline, quiet

CODE = "masked-waste"
ROWS = """
    @triton.jit
    def copy(x, y, width, BLOCK: tl.constexpr):
        cols = tl.arange(0, BLOCK)
        row = tl.load(x + tl.program_id(0) * width + cols, cols < width)  # expect: masked-waste
        tl.store(y + tl.program_id(0) * width + cols, row, cols < width)

    def run(x):
        copy[(len(x),)](x, torch.empty_like(x), x.shape[1], BLOCK=1024)

    run(floats(8, 100))
"""


def test_the_block_that_fits_is_named_once(tmp_path):
    assert headline(checked(tmp_path, CODE, ROWS)) == (
        "90% of the lanes are masked off: BLOCK=128 would fit, in place of 1024"
    )


def test_equal_constants_are_told_apart_and_a_dot_keeps_its_least_side(tmp_path):
    text = """
        @triton.jit
        def product(a, b, c, m, TALL: tl.constexpr, WIDE: tl.constexpr):
            rows = tl.arange(0, TALL)[:, None]
            cols = tl.arange(0, WIDE)
            left = tl.load(a + rows * WIDE + cols, rows < m)  # expect: masked-waste
            right = tl.load(b + cols[:, None] * WIDE + cols)
            tl.store(c + rows * WIDE + cols, tl.dot(left, right), rows < m)

        product[(2,)](floats(3, 64), floats(64, 64), floats(3, 64), 3, TALL=64, WIDE=64)
    """
    assert "TALL=16 would fit, in place of 64" in headline(checked(tmp_path, CODE, text))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("8, 100", "8, 513"),
        ("run(floats(8, 100))", "run(floats(8, 100)); run(floats(8, 1000))"),
        ("run(floats(8, 100))", ""),
        ("BLOCK=1024)\n\n    run(floats(8, 100", "BLOCK=64)\n\n    run(floats(8, 5"),
        ("row, cols < width)", "row, cols < width)\n        tl.store(y + cols % 8, row)"),
    ],
    ids=["over half", "another launch", "guessed", "one lane a thread", "used elsewhere"],
)
def test_quiet(tmp_path, old, new):
    assert old in ROWS
    assert not checked(tmp_path, CODE, quiet(ROWS).replace(old, new)).findings
