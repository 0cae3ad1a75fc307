import pytest

from support.advice import checked, headline, quiet

TOTAL = """
    @triton.jit
    def total(x, out, BLOCK: tl.constexpr):
        part = tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)))
        tl.store(out + 1, part)  # expect: race

    total[(4,)](floats(256), floats(2), BLOCK=64)
"""
SHIFT = """
    @triton.jit
    def shift(x, y, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        following = tl.load(x + at + 1, at + 1 < n)  # expect: race
        tl.store(y + at, following, at < n)

    x = floats(256)
    shift[(triton.cdiv(len(x), 64),)](x, x, len(x), BLOCK=64)
"""
LOCKED = """
    @triton.jit
    def locked(x, out, lock):
        part = tl.load(x + tl.program_id(0))
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(out, tl.load(out) + part)
        tl.atomic_xchg(lock, 0)
        AFTER

    locked[(4,)](floats(4), floats(2), torch.zeros(1, dtype=torch.int32, device="cuda"))
"""
SCATTER = """
    @triton.jit
    def scatter(x, slots, out, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + tl.load(slots + at), tl.load(x + at))  # expect: race

    slots = torch.arange(64, device="cuda")
    slots[50] = 3
    scatter[(4,)](floats(64), slots, floats(64), BLOCK=16)
"""


def test_two_stores_name_both_programs_and_the_element(tmp_path):
    report = checked(tmp_path, "race", TOTAL)
    assert headline(report) == "programs 0 and 1 store different values to element 1 of `out`"
    assert report.findings[0].severity == "warning"


def test_a_read_through_an_alias_of_what_a_neighbour_stores(tmp_path):
    report = checked(tmp_path, "race", SHIFT)
    assert headline(report) == "program 0 reads element 64 of `x`, which program 1 stores to"
    assert report.findings[0].related[0].span.line == report.findings[0].span.line + 1


def test_duplicate_indices(tmp_path):
    report = checked(tmp_path, "race", SCATTER)
    assert headline(report) == "programs 0 and 3 store different values to element 3 of `out`"


@pytest.mark.parametrize(
    "text",
    [
        SHIFT.replace("floats(256)", "floats(1 << 27)"),
        TOTAL.replace("(4,)](floats(256)", "(1 << 22,)](floats(1 << 28)"),
        TOTAL.replace("1, part", "1, tl.program_id(0)"),
        LOCKED.replace("AFTER", "tl.store(out + 1, part)  # expect: race"),
        """
        @triton.jit
        def reset_and_add(x, out):
            if tl.program_id(0) == 0:
                tl.store(out, 0.0)
            tl.atomic_add(out, tl.load(x + tl.program_id(0)))  # expect: race

        reset_and_add[(3,)](floats(3), floats(1))
        """,
        """
        @triton.jit
        def reverse(x, n, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            mirrored = tl.load(x + n - 1 - at)  # expect: race
            tl.store(x + at, mirrored)

        reverse[(1 << 14,)](floats(1 << 24), 1 << 24, BLOCK=1024)
        """,
    ],
    ids=["large read", "large store", "program id", "after the lock", "atomic", "far apart"],
)
def test_races(tmp_path, text):
    assert checked(tmp_path, "race", text).findings


@pytest.mark.parametrize(
    "text",
    [
        TOTAL.replace("tl.store", "tl.atomic_add"),
        TOTAL.replace("[(4,)]", "[(1,)]"),
        TOTAL.replace("1, part", "1, 7.0"),
        TOTAL.replace("tl.program_id(0) * BLOCK + ", ""),
        TOTAL.replace("1, part", "1, part, tl.program_id(0) == 2"),
        SHIFT.replace("(x, x,", "(x, floats(256),"),
        SHIFT.replace("at + 1", "at"),
        SCATTER.replace("slots[50] = 3", ""),
        LOCKED.replace("AFTER", ""),
        """
        @triton.jit
        def clamped(x, y, n, BLOCK: tl.constexpr):
            at = tl.minimum(tl.program_id(0) * BLOCK, n - BLOCK) + tl.arange(0, BLOCK)
            tl.store(y + at, tl.exp(tl.load(x + at)) + at)

        clamped[(2,)](floats(100), floats(100), 100, BLOCK=64)
        """,
        """
        @triton.jit
        def last_one_sums(x, parts, done, out):
            tl.store(parts + tl.program_id(0), tl.load(x + tl.program_id(0)))
            if tl.atomic_add(done, 1) == 3:
                tl.store(out, tl.sum(tl.load(parts + tl.arange(0, 4))))

        done = torch.zeros(1, dtype=torch.int32, device="cuda")
        last_one_sums[(4,)](floats(4), floats(4), done, floats(1))
        """,
        """
        @triton.jit
        def shared_scale(x, scale, y):
            tl.store(scale, tl.load(x) * 2)
            tl.store(y + tl.program_id(0), tl.load(scale))

        shared_scale[(4,)](floats(1), floats(1), floats(4))
        """,
        """
        @triton.jit
        def count(bins, counts):
            tl.store(counts + tl.load(bins + tl.program_id(0)), tl.program_id(0))

        def last_seen(bins):
            count[(len(bins),)](bins, torch.zeros(1000, device=bins.device))
        """,
    ],
    ids=[
        *("atomic", "one program", "constant", "same computation", "one writer", "no alias"),
        *("in place", "permutation", "lock", "overlapping tiles", "last program", "read back"),
        "guessed indices",
    ],
)
def test_quiet(tmp_path, text):
    assert not checked(tmp_path, "race", quiet(text)).findings


GUESSED = """
    @triton.jit
    def rows(x, y, width, y_stride, BLOCK: tl.constexpr):
        row, at = tl.program_id(0), tl.arange(0, BLOCK)
        part = tl.load(x + row * width + at, at < width)
        tl.store(y + ROW * y_stride + at, part, (at < width) & (row < 2))  # expect: race

    def run(x, y):
        count, width = x.shape
        length, other_dim = y.shape
        rows[(count,)](x, y, width, y.stride(0), BLOCK=256)
"""


def test_a_guess_with_unlike_tensors_shows_only_races_that_no_sizes_would_cure(tmp_path):
    checked(tmp_path, "race", quiet(GUESSED).replace("ROW", "row"))
    checked(tmp_path, "race", GUESSED.replace("ROW", "0"))


IN_PLACE = """
    @triton.jit
    def reverse(x, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        mirrored = tl.load(x + BLOCK - 1 - at)  # expect: race
        BETWEEN
        tl.store(x + at, mirrored)

    reverse[(1,)](floats(128), BLOCK=128, num_warps=WARPS)
"""


def test_warps_of_one_program_race(tmp_path):
    text = IN_PLACE.replace("BETWEEN", "pass").replace("WARPS", "4")
    assert "warp" in headline(checked(tmp_path, "race", text))


@pytest.mark.parametrize(("between", "warps"), [("tl.debug_barrier()", "4"), ("pass", "1")])
def test_a_barrier_or_a_single_warp_orders_them(tmp_path, between, warps):
    checked(tmp_path, "race", quiet(IN_PLACE).replace("BETWEEN", between).replace("WARPS", warps))


def test_two_programs_that_store_the_same_and_then_update_it(tmp_path):
    text = """
    @triton.jit
    def kernel(total, parts):
        tl.store(total, 0.0)
        tl.debug_barrier()
        so_far = tl.load(total)  # expect: race
        tl.debug_barrier()
        tl.store(total, so_far + tl.load(parts))

    kernel[(2,)](floats(1), floats(1))
    """
    checked(tmp_path, "race", text)
