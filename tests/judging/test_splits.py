"""An option that only splits the work must not change the results."""

import pytest

from support.advice import report_of, write

TOTAL = """
    @triton.jit
    def part_kernel(x, parts, n, each, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        start = tl.program_id(0) * each
        values = tl.load(x + start + at, (at < each) & (start + at < n), 0.0)
        tl.store(parts + tl.program_id(0), tl.sum(values))

    def total(x, splits=2):
        assert x.shape == (68,) and x.is_contiguous()
        parts = floats(splits)
        part_kernel[(splits,)](x, parts, 68, EACH, BLOCK=64)
        return RESULT

    # maskwright: example total(f32[68])
"""


def judged(folder, each, result="parts.sum()"):
    text = TOTAL.replace("EACH", each).replace("RESULT", result)
    return report_of(write(folder, text), ("unstable-result",), timeout_s=300)


@pytest.mark.parametrize(
    ("each", "severity"),
    [("68 // splits", "warning"), ("len(x) // splits", "hint")],
)
def test_a_split_that_drops_a_part(tmp_path, each, severity):
    (finding,) = judged(tmp_path, each).findings
    assert finding.severity == severity
    assert "changes when `splits` is 3, though 2 and 4 agree" in finding.message
    assert "splits=3" in finding.message


def test_a_split_that_rounds_up_passes(tmp_path):
    report = judged(tmp_path, "triton.cdiv(68, splits)")
    assert not report.findings and dict(report.wrappers[0].calls)["other-split"] == 1


@pytest.mark.parametrize("result", ["parts", "parts.square().sum()"])
def test_an_option_that_is_part_of_the_function_is_left_alone(tmp_path, result):
    report = judged(tmp_path, "68 // splits", result)
    assert not report.findings and "other-split" not in dict(report.wrappers[0].calls)


def test_an_odd_split_that_leaves_memory_unwritten(tmp_path):
    text = TOTAL.replace("[(splits,)]", "[(splits // 2 * 2,)]").replace("RESULT", "parts.sum()")
    path = write(tmp_path, text.replace("EACH", "triton.cdiv(68, splits)"))
    (finding,) = report_of(path, ("unstable-result",), timeout_s=300).findings
    assert "`splits` is 3" in finding.message
