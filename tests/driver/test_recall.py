"""What is served from the cache, and what never is."""

import pytest

from maskwright.driver.state import CheckState
from maskwright.model.cache import Cache
from support.engine import check

SCRIPT = """
    SHIFT = tl.constexpr(0)
    @triton.jit
    def moved(at):
        return at + 0
    @triton.jit
    def gather(x, index):
        tl.load(x + moved(tl.load(index + tl.arange(0, 2))) + SHIFT)
    @triton.jit
    def fill(x):
        tl.store(x + tl.arange(0, 4), 1.0)
    x = torch.empty(4)
    gather[(1,)](x, torch.tensor([0, 3]))
    fill[(1,)](x)
    """


@pytest.fixture
def cache(tmp_path):
    kept = Cache()
    assert check(tmp_path, SCRIPT, kept).analysed == 2
    return kept


def test_moving_a_kernel_costs_nothing_and_moves_its_sites(tmp_path, cache):
    before = check(tmp_path, SCRIPT, cache)
    after = check(tmp_path, "\n\n" + SCRIPT, cache)
    assert (after.lowered, after.analysed) == (0, 0)
    assert [s.span.line for s in after.sites] == [s.span.line + 2 for s in before.sites]


@pytest.mark.parametrize(
    ("old", "new", "lowered"),
    [("at + 0", "at + 1", 1), ("constexpr(0)", "constexpr(1)", 1), ("[0, 3]", "[0, 4]", 0)],
    ids=["helper", "global", "index tensor"],
)
def test_a_change_is_seen_and_costs_only_its_own_kernel(tmp_path, cache, old, new, lowered):
    report = check(tmp_path, SCRIPT.replace(old, new), cache)
    assert [finding.code for finding in report.findings] == ["out-of-bounds"]
    assert (report.lowered, report.analysed) == (lowered, 1)


def test_aliasing_is_part_of_a_launch(tmp_path):
    report = check(
        tmp_path,
        """
        @triton.jit
        def kernel(x, written, read):
            tl.store(written, 9)
            tl.load(x + tl.load(read))
        x, a, b = torch.empty(4), torch.tensor([0]), torch.tensor([0])
        kernel[(1,)](x, a, b)
        kernel[(1,)](x, b, b)
        """,
    )
    assert [finding.code for finding in report.findings] == ["out-of-bounds"]


def test_a_repeated_launch_is_counted_but_not_analysed(tmp_path):
    report = check(tmp_path, SCRIPT + "for _ in range(4): fill[(1,)](x)")
    assert (report.analysed, report.kernels[1].launches, report.sites[-1].lanes) == (2, 5, 20)


def test_the_cache_drops_what_was_used_longest_ago():
    cache = Cache(capacity=4)
    cache.put("a", b"12")
    cache.put("b", b"34")
    cache.get("a")
    cache.put("c", b"5")
    assert [cache.get(key) for key in "abc"] == [b"12", None, b"5"]


def test_repeated_launches_share_one_copy_of_a_table_until_it_changes(tmp_path, monkeypatch):
    copies = []
    monkeypatch.setattr(
        CheckState, "keep", lambda run, checked: copies.append(checked.launch.views[-1])
    )
    again = "gather[(1,)](x, index); "
    check(tmp_path, SCRIPT + f"index = torch.tensor([0, 1]); {again * 2}index[1] = 2; {again}")
    first, second, changed = (view.buffer.fetched for view in copies[-3:])
    assert first is second
    assert [each.data.view("int64").tolist() for each in (first, changed)] == [[0, 1], [0, 2]]
