"""Launches of billions of lanes get exact answers."""

from support.engine import check_marks


def test_one_element_too_far_in_the_last_program(tmp_path):
    report = check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, n):
            i = tl.program_id(0).to(tl.int64) * 1024 + tl.arange(0, 1024)
            tl.load(x + i, mask=i < n)  # safe 3000000001/3000000512
            tl.load(x + i, mask=i <= n)  # out-of-bounds 3000000002/3000000512
        n = 3_000_000_001
        kernel[(triton.cdiv(n, 1024),)](torch.empty(n, dtype=torch.int8), n)
        """,
    )
    assert "1 lane out of bounds, first in program 2929687, lane 513" in report.findings[0].message


def test_division_by_a_ragged_width(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, n, width):
            i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
            row, column = i // width, i % width
            tl.load(x + row * 1008 + column, mask=i < n)  # safe 100100000/100100096
            tl.load(x + row * 1008 + column)  # out-of-bounds 100100096/100100096
        n = 100_000 * 1001
        kernel[(triton.cdiv(n, 1024),)](torch.empty(100_000, 1008, dtype=torch.int8), n, 1001)
        """,
    )


def test_each_kind_of_wrap_names_its_operation(tmp_path):
    report = check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, rows, stride):
            row, columns = tl.program_id(0), tl.arange(0, 1024)
            tl.load(x + (row * stride + columns), mask=columns < stride)  # out-of-bounds
            tl.load(x + tl.load(rows + row % 2) * stride)  # out-of-bounds
            tl.load(x + row.to(tl.int64) * stride + columns, mask=columns < stride)  # safe
            tl.load(x + row.to(tl.int64) * stride + columns)  # out-of-bounds
        rows = torch.tensor([0, 2_199_999], dtype=torch.int32)
        kernel[(2_200_000,)](torch.empty(2_200_000, 1000, dtype=torch.int8), rows, 1000)
        """,
    )
    flat, loaded, plain = report.findings
    assert (flat.code, loaded.code, plain.code) == ("offset-overflow",) * 2 + ("out-of-bounds",)
    assert "`row * stride + columns` on line 8 wraps int32" in flat.message
    assert f"{2_200_000 * 1000 - 2**31:,} lanes out" in flat.message
    assert "`tl.load(rows + row % 2) * stride` on line 9 wraps int32" in loaded.message


def test_loops_whose_length_depends_on_the_program(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, n):
            p = x + tl.program_id(1) * n * 64 + tl.arange(0, 64)[None, :]
            for top in range(0, (tl.program_id(0) + 1) * 32, 32):
                rows = top + tl.arange(0, 32)[:, None]
                tl.load(p + rows * 64, mask=rows < n)  # safe 16907904000/16908288000
        kernel[(128, 1000)](torch.empty(1000, 4090, 64, dtype=torch.int8), 4090)
        """,
    )


def test_a_long_strided_view(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, stride, width):
            row = x + tl.program_id(0).to(tl.int64) * stride
            for left in range(0, width, 4096):
                columns = left + tl.arange(0, 4096)
                tl.load(row + columns, mask=columns < width)  # safe 5025700000/5324800000
                tl.load(row + columns, mask=columns <= width)  # out-of-bounds
        x = torch.empty(100_000, 50_304, dtype=torch.int8)[:, :50_257]
        kernel[(100_000,)](x, x.stride(0), x.size(1))
        """,
    )


def test_masks_on_the_quotients_of_a_flat_index(tmp_path):
    report = check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, n):
            i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
            image, h, w = i // (226 * 226), i // 226 % 226 - 1, i % 226 - 1
            p = x + image * 224 * 224 + h * 224 + w
            ok = (i < n) & (h >= 0) & (h < 224) & (w >= 0)
            tl.load(p, mask=ok & (w < 224))  # safe 205520896/209207296
            tl.load(p, mask=ok)  # out-of-bounds 206438400/209207296
        n = 4096 * 226 * 226
        kernel[(triton.cdiv(n, 1024),)](torch.empty(4096, 224, 224, dtype=torch.int8), n)
        """,
        analysis_budget_s=2,
    )
    program, lane = divmod(4096 * 226 * 226 - 227, 1024)
    witness = f"1 lane out of bounds, first in program {program}, lane {lane}"
    assert witness in report.findings[0].message


def test_the_padding_mask_of_a_convolution(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, channels, side):
            m = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
            for start in range(0, channels * 9, 32):
                k = start + tl.arange(0, 32)[None, :]
                h, w = m // side % side + k // 3 % 3 - 1, m % side + k % 3 - 1
                p = x + ((m // (side * side) * channels + k // 9) * side + h) * side + w
                ok = (h >= 0) & (h < side) & (w >= 0) & (w < side)
                tl.load(p, mask=ok)  # safe 451477504/462422016
        kernel[(64 * 56 * 56 // 128,)](torch.empty(64, 256, 56, 56, dtype=torch.int8), 256, 56)
        """,
        analysis_budget_s=2,
    )


def test_a_while_loop_that_strides_over_the_grid(tmp_path):
    report = check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, n):
            at = tl.program_id(0) * 1024
            while at < n:
                tl.load(x + at + tl.arange(0, 1024))  # safe 1073741824/1073741824
                at += tl.num_programs(0) * 1024
        @triton.jit
        def wraps(x, n):
            at = tl.program_id(0)
            while at < n:
                tl.load(x + at)  # out-of-bounds
                at += 1 << 30
        kernel[(132,)](torch.empty(2**30, dtype=torch.int8), 2**30)
        wraps[(1,)](torch.empty(2**31 - 1, dtype=torch.int8), 2**31 - 1)
        """,
        analysis_budget_s=0.5,
    )
    assert [finding.code for finding in report.findings] == ["offset-overflow"]
