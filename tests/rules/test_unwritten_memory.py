import pytest

from maskwright.analysis.written.unwritten import Follower
from support.advice import checked, fixed, headline, quiet, report_of

FILL = """
    @triton.jit
    def fill(out, stride, rows, COLS: tl.constexpr):
        row = tl.program_id(0)
        tl.store(out + row * stride + tl.arange(0, COLS), 1.0, row < rows)

    def filled(x):
        assert x.shape == (100, 64)
        out = torch.empty_like(x)  # expect: unwritten-output
        fill[(100,)](out, 64, 100, COLS=32)
        AFTER
        return RESULT

    filled(floats(100, 64))
"""
TOTAL = """
    @triton.jit
    def add_up(x, total):
        tl.atomic_add(total, tl.load(x + tl.program_id(0)))  # expect: unwritten-read

    def summed(x):
        total = x.new_empty(1)
        add_up[(len(x),)](x, total)
        return total

    summed(torch.ones(4, device="cuda"))
"""
STAGES = """
    @triton.jit
    def first(x, parts):
        tl.store(parts + tl.program_id(0), tl.load(x + tl.program_id(0)))

    @triton.jit
    def second(parts, out):
        lanes = tl.arange(0, 8)
        part = tl.load(parts + lanes)  # expect: unwritten-read
        tl.store(out, tl.sum(USED))

    def summed(x):
        parts, out = x.new_empty(8), x.new_empty(1)
        first[(5,)](x, parts)
        second[(1,)](parts, out)
        return out

    summed(torch.ones(5, device="cuda"))
"""


def filling(after="pass", result="out"):
    return FILL.replace("AFTER", after).replace("RESULT", result)


def test_the_region_is_named_in_axes(tmp_path):
    report = checked(tmp_path, "unwritten-output", filling())
    assert headline(report) == "nothing writes columns 32 to 63 of `out`"


def test_host_code_that_computes_from_it_is_named(tmp_path):
    report = checked(tmp_path, "unwritten-output", filling(result="out.sum()"))
    assert "computes a result" in headline(report)


@pytest.mark.parametrize(
    "change",
    [
        {"after": "out[:, 32:] = 0"},
        {"after": "fill[(100,)](out[:, 32:], 64, 100, COLS=32)"},
        {"result": "out[:, :32]"},
        {"result": "out[:, :32].sum()"},
        {"result": "None"},
    ],
)
def test_memory_that_is_filled_later_or_never_used_is_no_fault(tmp_path, change):
    checked(tmp_path, "unwritten-output", quiet(filling(**change)))


def test_an_accumulator_is_fixed_by_zeros(tmp_path):
    (finding,) = checked(tmp_path, "unwritten-read", TOTAL, fixes=True).findings
    path = fixed(tmp_path.resolve() / "kernels.py", finding)
    assert "x.new_zeros(1)" in path.read_text()
    assert not report_of(path, ("unwritten-read",)).findings


def test_a_gap_between_launches_is_not_hidden_by_zeros(tmp_path):
    report = checked(tmp_path, "unwritten-read", STAGES.replace("USED", "part"), fixes=True)
    assert headline(report).startswith("load reads elements 5 to 7 of `parts`")
    assert not report.findings[0].fixes


def test_values_that_are_selected_away_do_not_matter(tmp_path):
    text = STAGES.replace("USED", "tl.where(lanes < 5, part, 0.0)")
    checked(tmp_path, "unwritten-read", quiet(text))


def test_a_scripts_empty_inputs_are_not_followed(tmp_path, monkeypatch):
    followed = []
    monkeypatch.setattr(Follower, "_runs", lambda *arguments: followed.append(arguments) or ())
    source = """
        @triton.jit
        def copy(x, out):
            tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(0)))

        copy[(4,)](torch.empty(4, device="cuda"), torch.empty(4, device="cuda"))
    """
    checked(tmp_path, "unwritten-read", source)
    assert not followed
    checked(tmp_path, "unwritten-read", quiet(STAGES.replace("USED", "part")))
    assert followed


def test_what_numpy_leaves_unwritten_is_followed(tmp_path):
    text = """
    @triton.jit
    def double(x, out):
        at = tl.arange(0, 64)
        tl.store(out + at, 2 * tl.load(x + at))  # expect: unwritten-read

    def doubled(out):
        staged = torch.empty(64)
        staged.numpy()[:40] = 1
        double[(1,)](staged.cuda(), out)
        return out

    doubled(floats(64))
    """
    assert "40" in headline(checked(tmp_path, "unwritten-read", text))
    checked(tmp_path, "unwritten-read", quiet(text).replace(":40", ":"))


def test_an_unwritten_read_names_its_own_tensor_among_like_ones(tmp_path):
    text = """
        @triton.jit
        def kernel(x, stats, out):
            at = tl.arange(0, 8)
            tl.store(out + at, tl.load(x + at) * tl.load(stats + at))  # expect: unwritten-read

        def run(x):
            stats, out = torch.empty_like(x), torch.empty_like(x)
            kernel[(1,)](x, stats, out)
            return out

        run(torch.ones(8, device="cuda"))
    """
    assert "all of `stats`" in headline(checked(tmp_path, "unwritten-read", text))
