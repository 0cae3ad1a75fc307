from support.advice import checked, fixed, headline, quiet, report_of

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
