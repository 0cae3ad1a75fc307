import pytest

from support.advice import checked, headline, quiet
from support.sources import Project

KERNEL = """
    @triton.jit
    def apply(x, out, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        value = tl.load(x + at, at < n)
        result = RESULT
        tl.store(out + at, result, at < n)  # expect: wrong-result

    def applied(x):
        out = torch.empty_like(x)
        apply[(triton.cdiv(len(x), 64),)](x, out, len(x), BLOCK=64)
        return out
"""
SCRIPT = """
    x = torch.arange(200.0, device="cuda")
    got, wanted = applied(x), x * 2
    COMPARISON
"""
CLOSE = "torch.testing.assert_close(got, wanted)"
LATE = "tl.where(at < 70, value * 2, value)"


def script(result, comparison=CLOSE):
    return KERNEL.replace("RESULT", result) + SCRIPT.replace("COMPARISON", comparison)


@pytest.mark.parametrize(
    "comparison",
    [
        CLOSE,
        "assert torch.allclose(got, wanted)",
        "assert (got - wanted).abs().max() < 1e-3",
        "assert (got == wanted).all()",
    ],
)
def test_the_first_difference_and_its_store_are_named(tmp_path, comparison):
    report = checked(tmp_path, "wrong-result", script(LATE, comparison))
    assert headline(report).startswith(
        "element `[70]` is 70 where the reference has 140; program 1"
    )


def test_a_nan_is_traced_to_the_line_that_makes_it(tmp_path):
    text = quiet(script("tl.sqrt(value - 5)  #!")).replace("#!", "# expect: wrong-result")
    assert "first makes the NaN" in headline(checked(tmp_path, "wrong-result", text))


@pytest.mark.parametrize("result", ["value * 2", "value * 2.00001"])
def test_what_could_pass_on_a_gpu_is_not_reported(tmp_path, result):
    checked(tmp_path, "wrong-result", quiet(script(result)))


def test_a_projects_test_really_compares(tmp_path):
    project = Project(tmp_path)
    project.write("ops.py", KERNEL.replace("RESULT", LATE))
    test = """
        from ops import applied

        def test_applied():
            x = torch.arange(200.0, device="cuda")
            torch.testing.assert_close(applied(x), x * 2)
    """
    project.write("tests/test_ops.py", test)
    for _ in ("cold", "warm"):
        (finding,) = project.check("ops.py", advice=True).findings
        assert finding.code == "wrong-result"
        assert "test_applied" in finding.message


@pytest.mark.parametrize(
    "comparison",
    [
        CLOSE,
        "assert torch.equal(got, wanted)",
        "assert (got == wanted).all()",
        "assert torch.all(got == wanted).item()",
        "assert not (got != wanted).any()",
        "torch.testing.assert_close({'a': got, 'b': x}, {'b': x, 'a': wanted})",
    ],
)
def test_a_failed_comparison_of_integers_is_a_wrong_result(tmp_path, comparison):
    text = script(LATE, comparison).replace("200.0", "200")
    assert headline(checked(tmp_path, "wrong-result", text)).startswith("element `[70]` is 70")


@pytest.mark.parametrize("length", ["200", "200.0"])
@pytest.mark.parametrize(
    "comparison",
    [
        "assert (got == wanted)[:70].all()",
        "assert (got == wanted).any()",
        "assert (got != wanted).any()",
        "assert (got.view(4, 50) == wanted.view(4, 50)).all(dim=1)[0]",
    ],
)
def test_a_test_that_allows_differences_is_no_wrong_result(tmp_path, comparison, length):
    checked(tmp_path, "wrong-result", quiet(script(LATE, comparison)).replace("200.0", length))


def test_a_comparison_of_tuples_in_an_example(tmp_path):
    comparison = "x = f32[200]; torch.testing.assert_close((x, applied(x)), (x, x * 2))"
    text = KERNEL.replace("RESULT", LATE) + f"\n    # maskwright: example {comparison}\n"
    checked(tmp_path, "wrong-result", text)


def test_a_reference_sums_its_losses_in_float32_as_cuda_does(tmp_path):
    script = """
    logits = torch.randn(4096, 1040, device="cuda")
    labels = torch.randint(0, 1040, (4096,), device="cuda")
    labels[::2] = -100
    got = applied(torch.nn.functional.cross_entropy(logits, labels).view(1))[0]
    torch.testing.assert_close(got.half(), torch.nn.functional.cross_entropy(logits.half(), labels))
    """
    checked(tmp_path, "wrong-result", quiet(KERNEL.replace("RESULT", "value") + script))
