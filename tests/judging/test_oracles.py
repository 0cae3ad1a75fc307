"""Each oracle finds its kind of fault, and leaves alone what could pass on a GPU."""

import subprocess

import pytest

from maskwright.model.cache import Cache
from support.advice import report_of, write

JUDGED = ("wrong-result", "wrong-gradient", "unstable-result", "changed-result")
ROWS = """
    @triton.jit
    def rows_kernel(x, out, n, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        row = tl.program_id(0) * n
        value = tl.load(x + row + at, at < n, 0.0)
        tl.store(out + row + at, RESULT, at < n)

    def mapped(x):
        x = x.contiguous()
        rows, n = x.shape
        out = torch.empty_like(x)
        rows_kernel[(rows,)](x, out, n, BLOCK=triton.next_power_of_2(n))
        return out
"""
DOUBLE = """
    def mapped_ref(x):
        return x * 2
"""
HALVES = "x.dtype in (torch.bfloat16, torch.float16)"
LATE = "tl.where(at < 64, value * 2, value)"
FUNCTION = """
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return FORWARD

        @staticmethod
        def backward(ctx, dy):
            return mapped(ctx.saved_tensors[0]) * dy
"""


def judged(folder, result, *more, cache=None):
    path = write(folder, ROWS.replace("RESULT", result) + "".join(more))
    return report_of(path, JUDGED, cache, timeout_s=300)


def codes(report):
    return [(each.code, each.severity) for each in report.findings]


def passed(report):
    return dict(report.wrappers[0].calls)


def test_a_named_reference_finds_the_columns_and_the_store(tmp_path):
    (finding,) = judged(tmp_path, LATE, DOUBLE).findings
    assert finding.code == "wrong-result"
    assert "columns 64 and up" in finding.message
    assert "of `rows_kernel` writes it" in finding.message


def test_a_call_is_shrunk(tmp_path):
    (finding,) = judged(tmp_path, "value * 3", DOUBLE).findings
    assert finding.message.endswith("mapped(x=f32[1, 3])")


@pytest.mark.parametrize(
    ("result", "reference"),
    [
        ("value * 2.0001", "x * 2"),
        ("tl.floor(value.to(tl.float32) * 10)", "(x.double() / 0.1).floor().to(x.dtype)"),
        ("tl.sqrt(value.to(tl.float32))", "x.sqrt()"),
    ],
)
def test_what_could_pass_on_a_gpu_agrees(tmp_path, result, reference):
    report = judged(tmp_path, result, f"\n    # maskwright: reference mapped(x) == {reference}\n")
    assert not report.findings
    assert passed(report)["reference"]


@pytest.mark.parametrize(
    ("result", "reference", "words"),
    [
        ("tl.minimum(value, 6.0)", "x", "values of `x` are around 4"),
        ("value / tl.sqrt(SQUARES - 1e-6)", "x / (SQUARES + 1e-6).sqrt()", "are around 0.004"),
        ("value / tl.sqrt(SQUARES)", "x / (SQUARES + 1e-12).sqrt()", "`x[0]` is zero"),
    ],
)
def test_faults_that_values_near_one_hide(tmp_path, result, reference, words):
    result = result.replace("SQUARES", "tl.sum(value.to(tl.float32) * value) / n")
    reference = reference.replace("SQUARES", "x.square().mean(1, True)")
    comment = f"\n    # maskwright: reference mapped(x) == {reference}\n"
    (finding,) = judged(tmp_path, result, comment).findings
    assert words in finding.message


@pytest.mark.parametrize(
    ("body", "words"), [("x.sum()", "is None where"), ("return -x", "differs"), ("return x", "")]
)
def test_a_function_that_launches_nothing_is_never_a_pass(tmp_path, body, words):
    text = f"""
    def same(x):
        {body}

    def same_ref(x):
        return x.clone()

    same(floats(3, 4))
    """
    report = judged(tmp_path, "value", text)
    assert [words in each.message for each in report.findings] == [True] * bool(words)
    (same,) = (each for each in report.wrappers if each.name == "same")
    assert same.calls == ()
    assert words or str(same.gap) == "it launched no kernel"


def test_random_results_are_no_pass(tmp_path):
    report = judged(tmp_path, "tl.rand(1, at)", DOUBLE)
    assert not report.findings
    assert (passed(report), str(report.wrappers[0].gap)) == ({}, "its results are random")


@pytest.mark.parametrize(
    ("comment", "words"),
    [
        ("mapped(x) == x.sum(1)", "has shape"),
        ("mapped(x) == -x", "differs from `-x`"),
        ("mapped(x) = x", "write it as"),
        ("mapped(x, y) == x", "does not take these arguments"),
        ("mapped(x) == missing(x)", "`missing` is not defined"),
    ],
)
def test_comments(tmp_path, comment, words):
    (finding,) = judged(tmp_path, "value", f"\n    # maskwright: reference {comment}\n").findings
    assert words in finding.message


def test_a_found_reference_counts_only_once_it_has_agreed(tmp_path):
    other = "\n    def naive_mapped_twice(x, bias=0):\n        return x * 2 + bias\n"
    stranger = judged(tmp_path, "value * 3", other)
    assert not stranger.findings
    assert "agrees on no call" in str(stranger.wrappers[0].gap)
    (wrapper,) = judged(tmp_path, "value * 2", other).wrappers
    (edit,) = wrapper.declaration.edits
    assert edit.text == "# maskwright: reference mapped(x) == naive_mapped_twice(x=x)\n"


@pytest.mark.parametrize(
    ("name", "text", "reference"),
    [
        ("naive.py", "def naive_mapped(x):\n    return x * 2\nraise SystemExit", "naive_mapped"),
        ("plain_ops.py", "def mapped_torch(x):\n    return x * 2\n", "mapped_torch"),
        (
            "test_kernels.py",
            "import torch\nfrom kernels import mapped\ndef test_it():\n"
            "    a = torch.randn(3, 4)\n    b = a.clone()\n    wanted = torch.add(b, b)\n"
            "    torch.testing.assert_close(mapped(a).float(), wanted)\n",
            "torch.add(a, a)",
        ),
    ],
)
def test_references_in_other_files(tmp_path, name, text, reference):
    (tmp_path / name).write_text(text)
    report = judged(tmp_path, "value * 2")
    assert (report.wrappers[0].reference, codes(report)) == (reference, [])
    assert str(tmp_path.resolve() / name) in report.digests


@pytest.mark.parametrize("reference", ["", "\n    # maskwright: reference Cube.apply(x) == x**3\n"])
def test_gradients(tmp_path, reference):
    function = FUNCTION.replace("FORWARD", "x * x * x")
    assert not judged(tmp_path, "3 * value * value", function, reference).findings
    report = judged(tmp_path, "2 * value * value", function, reference)
    assert codes(report) == [("wrong-gradient", "warning")]


@pytest.mark.parametrize(
    ("guard", "call"),
    [
        (HALVES, ""),
        ("x.dim() == 2", "Cube.apply(floats(4, 70).bfloat16().requires_grad_())"),
        ("x.shape[1] > 30000", "Cube.apply(floats(512, 32000).requires_grad_())"),
    ],
    ids=["only halves", "no backward pass is run", "too large to compute"],
)
def test_gradients_where_no_known_call_suits(tmp_path, guard, call):
    function = FUNCTION.replace(
        "return FORWARD", f"assert {guard}\n            return mapped(x) * x"
    )
    text = f"{function}\n    {call}\n"
    report = judged(tmp_path, "value * value", text.replace("* dy", "* dy * 3"))
    calls = {each.name: dict(each.calls) for each in report.wrappers}
    assert not report.findings and calls["Cube.apply"]["finite-difference"]
    assert codes(judged(tmp_path, "value * value", text)) == [("wrong-gradient", "warning")]


def test_a_gradient_is_judged_with_the_options_that_are_off_by_default(tmp_path):
    text = """
        @triton.jit
        def scale_kernel(x, out, n, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
            at = tl.program_id(0) * 64 + tl.arange(0, 64)
            tl.store(out + at, tl.load(x + at, at < n) * (1 + A + B + C), at < n)

        def scale(x, a, b, c):
            x, out = x.contiguous(), x.new_empty(x.shape)
            scale_kernel[(triton.cdiv(x.numel(), 64),)](x, out, x.numel(), a, b, c)
            return out

        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, a=False, b=False, c=False):
                ctx.flags = a, b, False
                return scale(x, a, b, c)

            @staticmethod
            def backward(ctx, dy):
                return scale(dy, *ctx.flags), None, None, None

        for n in (100, 200, 300):
            Scale.apply(floats(n).requires_grad_()).sum().backward()
        Scale.apply(floats(100).requires_grad_(), False, False, True).sum().backward()
    """
    assert codes(report_of(write(tmp_path, text), JUDGED)) == [("wrong-gradient", "warning")]


@pytest.mark.parametrize("guard", ["True", HALVES])
def test_a_straight_through_gradient_is_no_fault(tmp_path, guard):
    forward = f"assert {guard}\n            return (x * 8).round() / 8"
    function = FUNCTION.replace("return FORWARD", forward)
    assert not judged(tmp_path, "value * 0 + 1", function).findings


def test_a_float16_sum_that_overflows(tmp_path):
    report = judged(tmp_path, "value * tl.rsqrt(tl.sum(value * value).to(tl.float32))")
    assert codes(report) == [("unstable-result", "warning")]
    assert "float32 gives" in report.findings[0].message
    assert codes(judged(tmp_path, "value / tl.sum(value * value)")) == [("unstable-result", "hint")]


def test_a_nan_is_followed_into_an_earlier_kernel(tmp_path):
    text = """
        @triton.jit
        def means(x, out, n):
            at = tl.program_id(0) * 64 + tl.arange(0, 64)
            mean = tl.sum(tl.load(x + at, at < n, 0.0)) / tl.sum((at < n).to(tl.float32))  # here
            tl.store(out + tl.program_id(0), mean)

        @triton.jit
        def total(parts, out):
            tl.store(out, tl.sum(tl.load(parts + tl.arange(0, 4))))

        def summed(x):
            parts, out = floats(4), floats(1)
            means[(4,)](x, parts, x.numel())
            total[(1,)](parts, out)
            return out

        # maskwright: example summed(f32[100])
    """
    path = write(tmp_path, text)
    (finding,) = report_of(path, JUDGED).findings
    assert path.read_text().splitlines()[finding.span.line - 1].endswith("# here")


def test_configs_that_disagree(tmp_path):
    text = """
        @triton.autotune([triton.Config({"BLOCK": n}) for n in (32, 64)], key=[])
        @triton.jit
        def numbered(x, out, n, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + at, tl.load(x + at, at < n) + tl.arange(0, BLOCK), at < n)

        def number(x):
            out, n = torch.empty_like(x), x.numel()
            numbered[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, out, n)
            return out
    """
    (finding,) = report_of(write(tmp_path, text), JUDGED).findings
    assert "depends on the autotune config" in finding.message


@pytest.mark.parametrize("is_masked", [False, True])
def test_nan_in_a_page_that_is_not_used(tmp_path, is_masked):
    text = f"""
        @triton.jit
        def prefix_kernel(cache, length, out):
            pages, at = tl.arange(0, 4)[:, None], tl.arange(0, 16)
            is_used = pages < tl.load(length)
            values = tl.load(cache + pages * 16 + at[None, :], is_used | {not is_masked}, 0.0)
            tl.store(out + at, tl.sum(values * is_used.to(tl.float32), 0))

        def prefix(cache, length):
            assert cache.shape == (4, 16)
            out = floats(16)
            prefix_kernel[(1,)](cache, length, out)
            return out

        # maskwright: example prefix(f32[4, 16], i32([2]))
    """
    messages = [each.message for each in report_of(write(tmp_path, text), JUDGED).findings]
    assert ["spoiled by NaN in `cache[2]`" in each for each in messages] == [True] * (not is_masked)


def test_the_committed_version(tmp_path):
    judged(tmp_path, "value * 2")
    for command in ("init", "add kernels.py", "-c user.name=a -c user.email=a@b commit -m first"):
        subprocess.run(["git", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    assert passed(judged(tmp_path, "value + value"))["committed"]
    report = judged(tmp_path, LATE)
    assert codes(report) == [("changed-result", "hint")]
    assert "committed" not in passed(report)
    other = "\n    def naive_mapped_twice(x, bias=0):\n        return x * 2 + bias\n"
    assert codes(judged(tmp_path, "value * 3", other)) == [("wrong-result", "warning")]


def test_a_kept_judgement_gives_way_to_an_edit(tmp_path):
    cache = Cache()
    first = judged(tmp_path, "value * 2", DOUBLE, cache=cache)
    assert judged(tmp_path, "value * 2", DOUBLE, cache=cache).wrappers == first.wrappers
    assert judged(tmp_path, LATE, DOUBLE, cache=cache).findings
    assert judged(tmp_path, "value * 2", DOUBLE.replace("2", "3"), cache=cache).findings


@pytest.mark.parametrize(
    ("result", "found", "reference"),
    [
        ("tl.maximum(value, 0.0)", [], "torch.relu(x)"),
        ("tl.where(at < 64, tl.maximum(value, 0.0), value)", ["wrong-result"], "torch.relu(x)"),
        ("tl.abs(value)", [], ""),
    ],
)
def test_torchs_function_of_that_name_counts_once_it_has_agreed(tmp_path, result, found, reference):
    text = ROWS.replace("RESULT", result).replace("mapped", "fast_relu")
    path = write(tmp_path, text + "\n    # maskwright: example fast_relu(f32[3, 40])\n")
    report = report_of(path, JUDGED, timeout_s=300)
    assert [each.code for each in report.findings] == found
    assert report.wrappers[0].reference == reference


def test_an_option_that_changes_the_shape_of_torchs_result(tmp_path):
    loss = """
    def mse_loss(x, target, reduction="mean"):
        squares = mapped(x - target)
        return squares.mean() if reduction == "mean" else squares.sum()

    # maskwright: example mse_loss(f32[3, 40], f32[3, 40])
    # maskwright: example mse_loss(f32[3, 40], f32[3, 40], "none")
    """
    (finding,) = judged(tmp_path, "value * value", loss).findings
    assert "has shape () where `F.mse_loss(" in finding.message


OPTIONS = """
    def scaled(x, gain=2.0, noise=0.0, is_halved=False):
        return mapped(x) * gain / (3 if is_halved else 1) + noise

    def naive_scaled(x, gain=2.0, is_halved=False):
        return x * gain / (2 if is_halved else 1)

    # maskwright: example CALL
"""


@pytest.mark.parametrize("call", ["scaled(f32[65536, 128])", "scaled(f32[3, 40], noise=0.25)"])
def test_options_are_judged_where_the_users_call_does_not_suit(tmp_path, call):
    (finding,) = judged(tmp_path, "value", OPTIONS.replace("CALL", call)).findings
    assert finding.code == "wrong-result"
    assert "is_halved=True" in finding.message


def test_a_series_that_is_cut_short_on_a_tiny_call(tmp_path):
    series = "value * (1 - value * value / 6 * (1 - value * value / 20 * (1 - value * value / 42)))"
    comments = """
    # maskwright: reference mapped(x) == (x / 2).sin()
    # maskwright: example mapped(f32[1, 1])
    # maskwright: example mapped(f32[2, 3])
    """
    report = judged(tmp_path, series.replace("value", "(value / 2)"), comments)
    assert any("are around 4" in f.message and f.severity == "warning" for f in report.findings)


def test_a_reference_that_a_test_picks_in_a_branch_is_not_taken(tmp_path):
    flipped = """
    def flipped(x, side="right"):
        return mapped(x if side == "right" else -x)

    def test_flipped(side):
        x = torch.randn(3, 4)
        if side == "left":
            wanted = -x
        else:
            wanted = x + 0
        torch.testing.assert_close(flipped(x, side), wanted)
    """
    report = judged(tmp_path, "value", flipped)
    assert not (report.findings or report.wrappers[0].reference)


def test_a_recurrence_that_diverges_on_random_values_is_no_fault(tmp_path):
    grown = """
    def grown(x):
        for _ in range(12):
            x = mapped(x)
        return x

    # maskwright: example grown(f16[3, 40])
    """
    total = "tl.sum(value.to(tl.float32) * value)"
    report = judged(tmp_path, f"value * {total} * 3 - value * {total}", grown)
    assert not [each for each in report.findings if "`grown` holds NaN" in each.message]


@pytest.mark.parametrize(
    ("call", "severity"), [("", "hint"), ("ends(i32([1, 2, 3]), i32([4, 4, 5]))", "warning")]
)
def test_integers_from_made_up_indices_that_go_together(tmp_path, call, severity):
    text = f"""
        @triton.jit
        def ends_kernel(ids, other_ids, out):
            at = tl.program_id(0)
            tl.store(out + at, tl.load(ids + at) + tl.load(other_ids + at))

        def ends(ids, other_ids):
            assert ids.dim() == 1 and ids.shape == other_ids.shape
            out = torch.empty_like(ids)
            ends_kernel[(len(ids),)](ids, other_ids, out)
            return out

        def ends_ref(ids, other_ids):
            return ids + other_ids + 1

        {call and "# maskwright: example " + call}
    """
    assert codes(report_of(write(tmp_path, text), JUDGED)) == [("wrong-result", severity)]


@pytest.mark.parametrize(("name", "count"), [("naive_heads", 0), ("naive_add_heads", 1)])
def test_a_loosely_named_reference_may_line_up_unequal_lengths_otherwise(tmp_path, name, count):
    text = f"""
        @triton.jit
        def add_kernel(q, k, out, skipped):
            at = tl.program_id(0) * 8 + tl.arange(0, 8)
            tl.store(out + at, tl.load(q + at) + tl.load(k + skipped * 8 + at))

        def add_heads(q, k):
            assert q.shape[::2] == k.shape[::2] == (1, 8) and q.shape[1] <= k.shape[1]
            q, k, out = q.contiguous(), k.contiguous(), floats(*q.shape)
            add_kernel[(q.shape[1],)](q, k, out, k.shape[1] - q.shape[1])
            return out

        def {name}(q, k, unused=None):
            return q + k[:, : q.shape[1]]

        # maskwright: example add_heads(f32[1, 20, 8], f32[1, 20, 8])
        # maskwright: example add_heads(f32[1, 5, 8], f32[1, 20, 8])
    """
    report = report_of(write(tmp_path, text), JUDGED)
    assert report.wrappers[0].reference == name
    assert codes(report) == [("wrong-result", "warning")] * count


def test_a_reference_that_takes_whole_chunks_gets_them(tmp_path):
    chunked = """
    def mapped_ref(x):
        return (x.view(-1, 64, x.shape[1]) * 2).view(x.shape)
    """
    (finding,) = judged(tmp_path, LATE, chunked).findings
    assert finding.code == "wrong-result" and "columns 64 and up" in finding.message


def test_a_call_with_several_tiles_in_its_grid_is_judged(tmp_path):
    text = """
    @triton.jit
    def kernel(x, gain, out, n):
        at, row = tl.program_id(1) * 1024 + tl.arange(0, 1024), tl.program_id(0) * n
        value = tl.load(x + row + at, at < n) * tl.load(gain + tl.arange(0, 1024), at < n)
        tl.store(out + row + at, value, at < n)

    def gained(x, gain):
        (rows, n), out = x.shape, torch.empty_like(x := x.contiguous())
        assert gain.shape == (n,)
        kernel[rows, triton.cdiv(n, 1024)](x, gain.contiguous(), out, n)
        return out

    def gained_ref(x, gain):
        return x * gain
    """
    (finding,) = report_of(write(tmp_path, text), JUDGED, timeout_s=300).findings
    assert finding.code == "wrong-result" and "1024" in finding.message.replace(",", "")


def test_summed_decays_fall_as_a_kernel_that_clamps_them_expects(tmp_path):
    decayed = """
    def decayed(a_cumsum):
        return mapped(a_cumsum[:, -1:] - a_cumsum)

    def decayed_ref(a_cumsum):
        return (a_cumsum[:, -1:] - a_cumsum).exp()

    # maskwright: example decayed(f32[3, 40])
    """
    report = judged(tmp_path, "tl.exp(tl.minimum(value.to(tl.float32), 0))", decayed)
    assert not report.findings and passed(report)["reference"]
