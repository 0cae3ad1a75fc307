"""A fix that would hide a bug, or change a result, is held back or marked."""

from support.fixes import assert_fixed, check, last_lines, write


def test_no_padding_that_would_be_counted(tmp_path):
    [line] = last_lines(
        tmp_path,
        """
        @triton.jit
        def kernel(x, mean, n, B: tl.constexpr):
            v = tl.load(x + tl.arange(0, B))
            tl.store(mean, tl.sum(v - 1.0) / n)
        kernel[(1,)](torch.ones(20), torch.ones(1), 20, 32)
        """,
    )
    assert line.endswith("what the masked lanes hold would reach line 8")


def test_a_write_that_depends_on_the_load_is_masked_with_it(tmp_path):
    source = """
        @triton.jit
        def kernel(x, bins, n, B: tl.constexpr):
            i = tl.arange(0, B)
            v = tl.load(x + i)  # => v = tl.load(x + i, mask=i < n, other=0)
            tl.atomic_add(bins + v % 4, 1.0)  # => tl.atomic_add(bins + v % 4, 1.0, mask=i < n)
        kernel[(1,)](torch.arange(20), torch.ones(4), 20, 32)
    """
    assert_fixed(tmp_path, source)


def test_a_swapped_mask_is_named_and_not_extended(tmp_path):
    [line] = last_lines(
        tmp_path,
        """
        @triton.jit
        def kernel(x, M, N):
            r, c = tl.arange(0, 8)[:, None], tl.arange(0, 8)[None, :]
            tl.store(x + r * N + c, 1.0, (r < N) & (c < M))
        kernel[(1,)](torch.ones(3, 7), 3, 7)
        """,
    )
    assert line.startswith("the mask bounds an index along another axis")


def test_an_index_that_is_too_large_is_bad_data(tmp_path):
    source = """
        @triton.jit
        def kernel(table, ids, rows):
            at = tl.load(ids + tl.arange(0, 2))
            tl.store(table + at, 1.0)
        kernel[(1,)](torch.ones(4), torch.tensor([1, 9]), 4)
    """
    assert "`ids`" in last_lines(tmp_path, source)[0]
    [finding] = check(write(tmp_path, source.replace("9]", "-1]"))).findings
    assert ">= 0" in finding.fixes[0].title
