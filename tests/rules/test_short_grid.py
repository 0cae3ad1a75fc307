import pytest

from maskwright.workspace.text import SourceText
from support.advice import checked, fixed, headline, quiet, report_of, write

SCALE = """
    @triton.jit
    def scale(x, out, start, n, BLOCK: tl.constexpr):
        at = start + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at, at < n) * 2, at < n)

    def scaled(x):
        out, n = torch.zeros_like(x), x.numel()
        scale[(n // 128,)](x, out, 0, n, BLOCK=128)  # expect: short-grid
        pass
        return out

    scaled(floats(1000))
"""


def test_a_zeroed_output_is_no_excuse_and_the_fix_rounds_up(tmp_path):
    report = checked(tmp_path, "short-grid", SCALE, fixes=True)
    assert "no program writes elements 896 to 999 of `out`" in headline(report)
    path = fixed(tmp_path.resolve() / "kernels.py", report.findings[0])
    assert "triton.cdiv(n, 128)" in path.read_text()
    assert not report_of(path, ("short-grid",)).findings


def test_a_size_that_divides_hides_nothing(tmp_path):
    report = checked(tmp_path, "short-grid", SCALE.replace("1000", "1024"))
    assert "call: scaled(" in report.findings[0].message


def test_launches_may_share_the_work(tmp_path):
    tail = "scale[(1,)](x, out, n // 128 * 128, n, BLOCK=128)"
    checked(tmp_path, "short-grid", quiet(SCALE).replace("pass", tail))


def test_a_wrapper_may_insist_that_the_size_divides(tmp_path):
    text = SCALE.replace("1000", "1024").replace("pass", "assert n % 128 == 0")
    checked(tmp_path, "short-grid", quiet(text))


KERNEL = SCALE.partition("    def scaled")[0]
TENSORS = "    n = 1000\n    x, out = floats(n), floats(n).zero_()\n"
LAUNCH = "    scale[grid](x, out, 0, n, BLOCK=128)\n"


@pytest.mark.parametrize(
    ("grid", "entry", "after"),
    [
        ("grid = (n // 128,)", "n // 128", "(triton.cdiv(n, 128),)"),
        ("grid = [int(n / 128)]", "int(n / 128)", "[triton.cdiv(n, 128)]"),
        ("count = n >> 7\ngrid = count, 1", "count", "count = triton.cdiv(n, 128)"),
        ("def grid(m):\n    return (n // m['BLOCK'],)", "n // m['BLOCK']", "cdiv(n, m['BLOCK'])"),
        ("def of(k):\n    return (k // 128,)\ngrid = of(n)", "k // 128", "cdiv(k, 128)"),
        ("grid = ((6 // 6) * (n // 128),)", "(6 // 6) * (n // 128)", "6) * triton.cdiv(n, 128),"),
    ],
)
def test_the_grid_is_marked_and_rounded_up_however_it_is_written(tmp_path, grid, entry, after):
    lines = "".join(f"    {line}\n" for line in grid.splitlines())
    path = write(tmp_path, KERNEL + TENSORS + lines + LAUNCH)
    [finding] = report_of(path, ("short-grid",), fixes=True).findings
    assert SourceText.read(str(path)).excerpt(finding.span) == entry
    assert not finding.fixes[0].unsafe
    assert after in fixed(path, finding).read_text()


def test_each_factor_of_a_flat_grid_is_rounded_up(tmp_path):
    text = """
    @triton.jit
    def fill(y, M, N, BM: tl.constexpr, BN: tl.constexpr):
        r = tl.program_id(0) // tl.cdiv(N, BN) * BM + tl.arange(0, BM)[:, None]
        c = tl.program_id(0) % tl.cdiv(N, BN) * BN + tl.arange(0, BN)[None, :]
        tl.store(y + r * N + c, 1.0, (r < M) & (c < N))

    M, N, BM, BN = 20, 40, 8, 16
    fill[((M // BM) * (N // BN),)](floats(M, N), M, N, BM, BN)  # expect: short-grid
    """
    [finding] = checked(tmp_path, "short-grid", text, fixes=True).findings
    path = fixed(tmp_path.resolve() / "kernels.py", finding)
    assert "fill[(triton.cdiv(M, BM) * triton.cdiv(N, BN),)]" in path.read_text()


def test_a_quotient_that_serves_as_more_than_the_grid_is_unsafe_to_change(tmp_path):
    lines = "    count = n // 128\n    grid, sums = (count,), floats(count)\n"
    path = write(tmp_path, KERNEL + TENSORS + lines + LAUNCH)
    [finding] = report_of(path, ("short-grid",), fixes=True).findings
    assert finding.fixes[0].unsafe


def test_gaps_in_what_another_launch_writes_are_not_this_grids(tmp_path):
    text = """
    @triton.jit
    def first(out, n):
        at = tl.program_id(0) * 16 + tl.arange(0, 16)
        tl.store(out + at, 1.0, at < n)

    @triton.jit
    def second(out, n):
        at = 32 + tl.arange(0, 32)
        tl.store(out + at, 2.0, (at < n) & (at % 16 > 1))

    out = floats(64)
    first[(2,)](out, 64)
    second[(1,)](out, 64)
    """
    checked(tmp_path, "short-grid", text)
