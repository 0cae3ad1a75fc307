import pytest

from support.advice import checked, headline, notes, quiet

CODE = "loop-not-unrolled"
TAPS = """
    @triton.jit
    def blur(x, y, n):
        total = 0.0
        for tap in range(3):  # expect: loop-not-unrolled
            total += tl.load(x + tl.program_id(0) + tap)
        tl.store(y + tl.program_id(0), total)

    blur[(4,)](floats(100), floats(4), 3)
"""


def test_a_short_constant_loop(tmp_path):
    report = checked(tmp_path, CODE, TAPS)
    assert headline(report).startswith("this loop runs 3 times")
    assert [note.span for note in report.notes] == [report.findings[0].span]


def test_a_loop_that_touches_no_memory(tmp_path):
    text = TAPS.replace("tl.load(x + tl.program_id(0) + tap)", "tl.exp(total)")
    assert notes(checked(tmp_path, CODE, text)) == ["Runs 3 times."]


@pytest.mark.parametrize(
    ("loop", "hover"),
    [
        ("tl.static_range(3)", []),
        ("tl.range(3, loop_unroll_factor=3)", ["Runs 3 times."]),
        ("tl.range(3, num_stages=2)", ["Runs 3 times."]),
        ("range(n)", ["Runs 3 times."]),
        ("range(64)", ["Runs 64 times."]),
        ("range(1)", ["Runs once."]),
        ("range(tl.program_id(0))", ["Runs 0 to 3 times."]),
    ],
)
def test_quiet_with_trip_counts_in_the_hover(tmp_path, loop, hover):
    assert notes(checked(tmp_path, CODE, quiet(TAPS).replace("range(3)", loop))) == hover
