import pytest

from maskwright.display.phrases import site_phrase
from support.advice import checked, fixed, headline, notes, quiet, report_of, write

CODE = "overflow-at-scale"
ROWS = """
    @triton.jit
    def first_sums(x, out, stride, BLOCK: tl.constexpr):
        row = tl.program_id(0)
        part = tl.load(x + row * stride + tl.arange(0, BLOCK))  # expect: overflow-at-scale
        tl.store(out + row, tl.sum(part))

    x = floats(8, 50000, dtype=torch.float16)
    first_sums[(len(x),)](x, floats(len(x)), x.stride(0), BLOCK=64)
"""
FLAT = """
    @triton.jit
    def clear(x, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + at, 0.0, at < n)  # expect: overflow-at-scale

    x = floats(1 << 26)
    clear[(triton.cdiv(len(x), 1024),)](x, len(x), BLOCK=1024)
"""


def test_the_size_is_the_first_at_which_a_real_launch_overflows(tmp_path):
    report = checked(tmp_path, CODE, ROWS)
    assert headline(report) == (
        "this offset wraps int32 from shape (42951, 50000) of `x`, which is 4 GiB"
    )
    assert "`row * stride`" in report.findings[0].message
    for rows, codes in ((42950, []), (42951, ["offset-overflow"])):
        path = write(tmp_path, ROWS.replace("floats(8,", f"floats({rows},"))
        assert [finding.code for finding in report_of(path, ()).findings] == codes


def test_the_fix_ends_it(tmp_path):
    [finding] = checked(tmp_path, CODE, ROWS, fixes=True).findings
    assert finding.severity == "hint"
    assert not report_of(fixed(tmp_path / "kernels.py", finding), (CODE,)).findings


def test_a_flat_index_is_a_hint_only_near_its_end(tmp_path):
    assert "shape (2147483649)" in headline(checked(tmp_path, CODE, FLAT))
    small = checked(tmp_path, CODE, quiet(FLAT).replace("1 << 26", "1000"))
    assert notes(small) == []


def test_a_loaded_index_times_a_stride(tmp_path):
    text = ROWS.replace("row = tl.program_id(0)", "row = tl.load(picks)")
    text = text.replace("(x, out,", "(picks, x, out,").replace("](x,", "](picks, x,")
    picks = '\n    picks = torch.tensor([5], dtype=torch.int32, device="cuda")'
    assert "shape (42951, 50000)" in headline(checked(tmp_path, CODE, picks + text))


def test_a_loop_over_rows(tmp_path):
    text = """
        @triton.jit
        def clear(x, rows, stride):
            for row in range(tl.program_id(0), rows, tl.num_programs(0)):
                tl.store(x + row * stride + tl.arange(0, 1024), 0.0)  # expect: overflow-at-scale

        clear[(4,)](floats(1024, 1024), 1024, 1024)
    """
    assert "shape (2097153, 1024)" in headline(checked(tmp_path, CODE, text))


@pytest.mark.parametrize(
    "text",
    [
        ROWS.replace("tl.program_id(0)", "tl.program_id(0).to(tl.int64)"),
        FLAT.replace("tl.program_id(0)", "tl.program_id(0).to(tl.int64)"),
        """
        @triton.jit
        def clear(x, stride, width):
            cols = tl.program_id(1) * 256 + tl.arange(0, 256)
            tl.store(x + tl.program_id(0).to(tl.int64) * stride + cols, 0.0)

        clear[(2, 4)](floats(2, 1024), 1024, 1024)
        """,
        """
        @triton.jit
        def clear(x, rows, stride):
            row = x + tl.arange(0, 1024)
            for _ in range(rows):
                tl.store(row, 0.0)
                row += stride

        clear[(1,)](floats(10, 1024), 10, 1024)
        """,
        """
        @triton.jit
        def clear(x, n):
            for start in range(0, n, 1024):
                tl.store(x + start + tl.arange(0, 1024), 0.0)

        clear[(1,)](floats(1 << 26), 1 << 26)
        """,
    ],
    ids=["wide row", "wide flat", "narrow inner axis", "advancing pointer", "widened by its bound"],
)
def test_quiet(tmp_path, text):
    assert "wraps" not in "".join(notes(checked(tmp_path, CODE, quiet(text))))


def test_a_shift_counts_as_a_division(tmp_path):
    source = ROWS.replace("[(len(x),)](x, floats(len(x))", "[(2 * len(x),)](x, floats(len(x))")
    divided, shifted = (
        headline(checked(tmp_path, CODE, source.replace("program_id(0)", f"program_id(0) {half}")))
        for half in ("// 2", ">> 1")
    )
    assert divided == shifted


def test_an_unsigned_offset_reaches_twice_as_far(tmp_path):
    source = ROWS.replace("row * stride", "row.to(tl.uint32) * stride.to(tl.uint32)")
    assert "(85901, 50000)" in headline(checked(tmp_path, CODE, source))


WRAPPED = """
    @triton.jit
    def double(x, out, width, BLOCK: tl.constexpr):
        row = tl.program_id(0)
        cols = tl.arange(0, BLOCK)
        part = tl.load(x + row * width + cols, cols < width)  # expect: overflow-at-scale
        tl.store(out + row * width + cols, part * 2, cols < width)

    def doubled(x):
        rows, width = x.shape
        x = x.contiguous()
        out = torch.empty_like(x)
        double[(rows,)](x, out, width, BLOCK=triton.next_power_of_2(width))
        return out
"""


def test_no_sizes_are_needed_and_the_proof_agrees(tmp_path):
    report = checked(tmp_path, CODE, WRAPPED)
    assert "shape (524289, 4096)" in headline(report)
    assert report.findings[0].severity == "hint"
    assert all(site.proof.wraps and "some sizes" in site_phrase(site) for site in report.sites)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("x + row * width", "x + (row * width).to(tl.int64)", "after it has wrapped"),
        ("out + row * width", "out + row.to(tl.int64) * width", "widens an offset of `out`"),
    ],
)
def test_code_that_means_to_handle_large_tensors_gets_a_warning(tmp_path, old, new, reason):
    [finding] = checked(tmp_path, CODE, WRAPPED.replace(old, new)).findings
    assert finding.severity == "warning" and reason in finding.message


def test_the_fix_finds_the_language_where_a_project_passes_it_on(tmp_path):
    (tmp_path / "lazy_triton.py").write_text("import triton\nimport triton.language as tl\n")
    path = write(tmp_path, WRAPPED)
    text = path.read_text().replace("import triton\nimport triton.language as tl", "")
    path.write_text(f"from lazy_triton import tl, triton\n{text}")
    assert report_of(path, (CODE,), fixes=True).findings[0].fixes


def test_a_width_that_must_divide_grows_too(tmp_path):
    text = WRAPPED.replace("x = x.cont", "assert width % 2 == 0; x = x.cont")
    assert "shape (524289, 4096)" in headline(checked(tmp_path, CODE, text))


def test_a_limit_in_the_wrapper_is_respected(tmp_path):
    text = WRAPPED.replace("x = x.cont", "assert x.numel() < 2**31; x = x.cont")
    assert notes(checked(tmp_path, CODE, quiet(text))) == []


def test_a_count_of_heads_does_not_grow(tmp_path):
    assert notes(checked(tmp_path, CODE, quiet(WRAPPED).replace("rows", "num_heads"))) == []


def test_an_option_and_a_width_that_the_users_call_does_not_have(tmp_path):
    text = """
    @triton.jit
    def last_kernel(x, y, starts, length, D, PACKED: tl.constexpr, BD: tl.constexpr):
        at, n = tl.program_id(0) * BD + tl.arange(0, BD), tl.program_id(1)
        if PACKED:
            row = x + tl.load(starts + n) * D
            length = tl.load(starts + n + 1) - tl.load(starts + n)
        else:
            row = x + n.to(tl.int64) * length * D
        value = tl.load(row + at, (at < D) & (length > 0))  # expect: overflow-at-scale
        tl.store(y + n * D + at, value, at < D)

    def last(x, cu_seqlens=None):
        B, T, D = x.shape
        N = B if cu_seqlens is None else len(cu_seqlens) - 1
        BD = min(triton.next_power_of_2(D), 256)
        y = x.new_empty(N, D)
        last_kernel[triton.cdiv(D, BD), N](x, y, cu_seqlens, T, D, cu_seqlens is not None, BD)
        return y

    last(floats(2, 512, 64))
    last(floats(1, 64, 64), torch.tensor([0, 32, 64], dtype=torch.int32, device="cuda"))
    """
    checked(tmp_path, "overflow-at-scale", text)


def test_an_axis_that_one_tile_spans_does_not_grow_past_any_tile(tmp_path):
    text = """
    @triton.jit
    def kernel(state, W, BW: tl.constexpr):
        at = tl.arange(0, BW)
        tl.store(state + tl.program_id(0) * W + at, 0.0, at < W)

    def clear(x, state_len):
        state = x.new_empty(x.shape[-1], state_len)
        kernel[(x.shape[-1],)](state, state_len, triton.next_power_of_2(state_len))

    clear(floats(2, 64), 4)
    """
    checked(tmp_path, "overflow-at-scale", text)


def test_a_loaded_start_does_not_make_up_for_a_wrap(tmp_path):
    text = """
    @triton.jit
    def kernel(x, bounds, D: tl.constexpr):
        start = tl.load(bounds)
        length = (tl.load(bounds + 1) - start).to(tl.int32)
        for tile in range(tl.cdiv(length, 16)):
            rows = start + (tile * 16).to(tl.int64) + tl.arange(0, 16)
            tl.store(x + rows[:, None] * D + tl.arange(0, D), 0.0)

    def clear(x, bounds):
        kernel[(1,)](x, bounds * 1, x.shape[1])

    clear(floats(48, 64), torch.tensor([0, 48], device="cuda"))
    """
    checked(tmp_path, "overflow-at-scale", text)
