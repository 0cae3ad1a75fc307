"""What can and cannot be proven where a value is not known."""

from support.engine import check_marks


def test_an_op_with_no_rule_affects_only_what_depends_on_it(tmp_path):
    report = check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x):
            i = tl.arange(0, 8)
            j = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [i], tl.int32, True, 1)
            tl.load(x + j)  # unknown 8/8
            tl.load(x + (j & 7))  # safe 8/8
            tl.store(x + i, j)  # safe 8/8
            tl.store(x + i + 1, j)  # out-of-bounds 8/8
        kernel[(1,)](torch.empty(8))
        """,
    )
    assert "inline_asm" in str(report.sites[0].reason)


def test_masks_and_clamps_prove_unknown_indices(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, index, n):
            i = tl.arange(0, 8)
            j = tl.load(index + i)
            tl.load(x + j, mask=(j >= 0) & (j < n))  # safe ~8/8
            tl.load(x + j, mask=j < n)  # unknown
            tl.load(x + tl.minimum(tl.maximum(j, 0), n - 1))  # safe 8/8
            tl.load(x + j % n)  # unknown
            tl.load(x + i, mask=j > 0)  # safe ~8/8
            tl.load(x + i + 5, mask=j > 0)  # unknown
            count = tl.load(index)
            for k in range(count):
                tl.load(x + k, mask=k < n)  # safe
                tl.load(x + k)  # unknown
        kernel[(1,)](torch.empty(10), torch.empty(8, dtype=torch.int32), 10)
        """,
    )


def test_unwritten_elements_matter_only_in_lanes_that_use_them(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def fill(index):
            tl.store(index + tl.arange(0, 4), tl.arange(0, 4))
        @triton.jit
        def kernel(x, index):
            i = tl.arange(0, 8)
            j = tl.load(index + i)
            tl.load(x + j * 2, mask=i < 4)  # safe 4/8
            tl.load(x + j * 2, mask=i < 5)  # unknown 5/8
            tl.load(x + j * 3)  # out-of-bounds 8/8
        index = torch.empty(8, dtype=torch.int64)
        fill[(1,)](index)
        kernel[(1,)](torch.empty(8), index)
        """,
    )


def test_the_position_of_a_maximum_is_within_its_tile(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(scores, x):
            best = tl.argmax(tl.load(scores + tl.arange(0, 16)), 0)
            tl.load(x + best)  # safe
            tl.load(x + best + 1)  # unknown
        kernel[(1,)](torch.empty(16), torch.empty(16))
        """,
    )


def test_assertions_stop_programs_only_where_they_are_compiled_in(tmp_path):
    report = check_marks(
        tmp_path,
        """
        @triton.jit(debug=True)
        def checked(x, index, n):
            j = tl.load(index + tl.arange(0, 4))
            tl.device_assert((j >= 0) & (j < n))
            tl.load(x + j)  # safe 4/4
        @triton.jit
        def unchecked(x, index, n):
            j = tl.load(index + tl.arange(0, 4))
            tl.device_assert((j >= 0) & (j < n))
            tl.load(x + j)  # out-of-bounds
        x, bad = torch.empty(10), torch.tensor([0, 1, 10, 2])
        checked[(1,)](x, torch.empty(4, dtype=torch.int64), 10)
        checked[(1,)](x, bad, 10)
        unchecked[(1,)](x, bad, 10)
        """,
    )
    assert [f.code for f in report.findings] == ["broken-assumption", "out-of-bounds"]


def test_an_assumption_proves_nothing(tmp_path):
    report = check_marks(
        tmp_path,
        """
        @triton.jit
        def believed(x, index):
            j = tl.load(index)
            tl.assume((j >= 0) & (j < 10))
            tl.load(x + j)  # unknown
            tl.load(x + j, mask=(j >= 0) & (j < 10))  # unknown
            tl.load(x + 9)  # safe
        @triton.jit
        def broken(x, index, n):
            tl.assume(n < 0)
            tl.load(x + tl.load(index))  # unknown
        believed[(1,)](torch.empty(10), torch.empty(1, dtype=torch.int32))
        broken[(1,)](torch.empty(10), torch.empty(1, dtype=torch.int32), 5)
        """,
    )
    assert [f.code for f in report.findings] == ["broken-assumption"]


def test_a_loop_that_never_ends_is_given_up(tmp_path):
    report = check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, n):
            at = 0
            while n > 0:
                tl.load(x)  # safe
                tl.load(x + at)  # unknown
                at = (at + 1) % 4
        kernel[(1,)](torch.empty(4), 2)
        """,
        analysis_budget_s=0.3,
    )
    assert "budget" in str(report.sites[1].reason) and not report.sites[0].exact
