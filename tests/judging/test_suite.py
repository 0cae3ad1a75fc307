"""The project's tests as references, at their own sizes and at others."""

from pathlib import Path

import pytest

from maskwright.judging.suite.other_sizes import Axes, changed, ragged, shortened
from support.sources import Project

OPS = """
    @triton.jit
    def scale_kernel(x, weight, out, rows, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
        row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
        at = tl.arange(0, BLOCK)[None, :]
        inside = (row < rows) & (at < n)
        value = tl.load(x + row * n + at, inside, 0.0) * tl.load(weight + at, at < n)
        tl.store(out + row * n + at, RESULT, inside)

    def scale_into(x, weight, out):
        rows, n = x.shape
        block = triton.next_power_of_2(n)
        scale_kernel[(triton.cdiv(rows, 16),)](x, weight, out, rows, n, ROWS=16, BLOCK=block)
"""
LAYER = """
    from ops import scale_into

    class Scale(torch.nn.Module):
        def __init__(self, n):
            super().__init__()
            self.weight = torch.rand(n, device="cuda") + 1

        def forward(self, x):
            scale_into(x, self.weight, out := torch.empty_like(x))
            return out
"""
TEST = """
    import pytest
    from layer import Scale

    def close(ours, theirs, ratio):
        error = (ours - theirs).abs().max().item()
        if error <= 1e-6:
            return
        assert error < ratio

    @pytest.mark.parametrize(("rows", "n"), [SIZES])
    def test_scale(rows, n):
        layer, x = Scale(n), torch.randn(rows, n, device="cuda")
        COMPARISON
"""
CLOSE = "torch.testing.assert_close(layer(x), x * layer.weight)"
IN_PARTIAL_TILES = "tl.where((tl.program_id(0) + 1) * ROWS <= rows, value, 0.0)"


def report_of(folder, result, sizes="(64, 32)", comparison=CLOSE, **more):
    project = Project(folder)
    files = {"ops": OPS.replace("RESULT", result), "layer": LAYER} | more
    for name, text in files.items():
        project.write(f"{name}.py", text)
    test = TEST.replace("SIZES", sizes).replace("COMPARISON", comparison)
    project.write("tests/test_layer.py", test)
    return project.check("ops.py", advice=True)


def wrong(report):
    return [each for each in report.findings if each.code == "wrong-result"]


@pytest.mark.parametrize("comparison", [CLOSE, "close(layer(x), x * layer.weight, 0.01)"])
def test_a_module_with_an_output_argument_is_compared(tmp_path, comparison):
    (finding,) = wrong(report_of(tmp_path, "value + 1", comparison=comparison))
    assert finding.severity == "warning"
    assert finding.message.endswith("test call: tests/test_layer.py::test_scale[64-32]")


def test_a_wrapper_that_agrees_names_its_test(tmp_path):
    report = report_of(tmp_path, "value")
    (wrapper,) = report.wrappers
    assert not wrong(report)
    assert wrapper.test == "tests/test_layer.py::test_scale"
    assert dict(wrapper.calls)["test"] == 3  # its own sizes, fewer rows and fewer columns


def test_a_large_test_is_made_small(tmp_path):
    (finding,) = wrong(report_of(tmp_path, "value + 1", "(65536, 4096)"))
    assert finding.message.endswith("[65536-4096], with 256 for 4096, 512 for 65536")


def test_a_fault_that_the_tests_round_sizes_hide(tmp_path):
    (finding,) = wrong(report_of(tmp_path, IN_PARTIAL_TILES))
    assert finding.severity == "warning"
    assert "rows 48 and up" in finding.message
    assert finding.message.endswith("with 59 for 64")


def test_a_ragged_size_that_the_code_drops_is_a_hint(tmp_path):
    ops = OPS.replace("RESULT", "value").replace("triton.cdiv(rows, 16)", "rows // 16")
    layer = LAYER.replace("empty_like", "zeros_like")
    (finding,) = wrong(report_of(tmp_path, "", ops=ops, layer=layer))
    assert finding.severity == "hint"


@pytest.mark.parametrize(
    "comparison",
    [
        "close(layer(x), x * layer.weight, 2)",
        "torch.testing.assert_close(layer(x), x * layer.weight, atol=2, rtol=0)",
        "print(torch.allclose(layer(x), x * layer.weight))",
    ],
)
def test_a_difference_that_the_test_accepts_is_no_finding(tmp_path, comparison):
    assert not wrong(report_of(tmp_path, "value + 1", comparison=comparison))


def test_a_wrapper_that_is_compared_with_itself_has_no_reference(tmp_path):
    report = report_of(tmp_path, "value + 1", comparison="assert torch.equal(layer(x), layer(x))")
    assert not (wrong(report) or report.wrappers[0].test)


def test_a_size_that_the_test_refuses_shows_nothing(tmp_path):
    report = report_of(tmp_path, IN_PARTIAL_TILES, comparison=f"{CLOSE}; assert rows % 16 == 0")
    assert not wrong(report)


def test_a_fault_in_an_earlier_stage_is_shown_on_its_wrapper(tmp_path):
    later = OPS.replace("RESULT", "value").replace("scale_", "again_")
    layer = LAYER.replace("return out", "again_into(out, x[0] * 0 + 1, x := x * 0); return x")
    layer = "\n    from later import again_into" + layer
    (finding,) = wrong(report_of(tmp_path, "value + 1", later=later, layer=layer))
    lines = Path(finding.span.path).read_text().splitlines()
    assert lines[finding.span.line - 1].startswith("def scale_into")
    assert "of later.py" in finding.message


@pytest.mark.parametrize(
    ("numbers", "axes", "new"),
    [
        ({3, 423, 32000}, Axes(), {423: 129, 32000: 192}),
        ({8, 32, 128, 4096}, Axes(), {}),  # the product of two others
        ({300, 500, 800}, Axes(), {300: 132, 500: 140, 800: 272}),
        (
            {8, 32, 64, 1024},
            Axes(frozenset({8, 32, 1024}), frozenset({64})),
            {8: 2, 32: 4, 1024: 256},
        ),
    ],
)
def test_shortened_sizes_keep_their_relations(numbers, axes, new):
    assert shortened(numbers, axes) == new


def test_a_size_stays_a_multiple_of_an_option():
    axes = Axes(frozenset({2, 256}), frozenset({40}))
    assert list(ragged({2, 256, 40}, axes)) == [{256: 251}]
    assert not list(ragged({2, 256, 40, 64}, axes))


def test_sizes_change_inside_parameters_and_code():
    def body():
        return (lambda: 1000)(), [True, 1000]

    body.__code__ = changed(body.__code__, {1000: 200, 1: 2})
    assert body() == (200, [True, 200])
    assert changed({"a": [(0, 1000)]}, {1000: 200}) == {"a": [(0, 200)]}


def test_a_loosely_named_reference_is_dropped_where_it_differs_on_a_tests_call(tmp_path):
    ops = (
        OPS.replace("RESULT", "value")
        + """
    def scale_rows(x, weight, window=0):
        scale_into(x, weight, out := torch.empty_like(x))
        return out + window

    def naive_scale(x, weight, window=0):
        return x * weight - window
    """
    )
    comparison = """from ops import scale_rows
        ours = scale_rows(x, layer.weight, window := n - 32)
        torch.testing.assert_close(ours - window, layer.weight * x)"""
    report = report_of(tmp_path, "value", "(64, 32), (64, 40)", comparison, ops=ops)
    assert not [each for each in report.findings if each.code == "wrong-result"]
    assert [each.reference for each in report.wrappers if each.name == "scale_rows"] == [""]
