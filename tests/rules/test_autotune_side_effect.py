import pytest

from support.advice import checked, fixed, quiet, report_of

CODE = "autotune-side-effect"
TUNED = """
    CONFIGS = [triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})]

    @triton.autotune(CONFIGS, key=[]OPTIONS)  # expect: autotune-side-effect
    @triton.jit
    def update(x, y, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        BODY

    update[lambda config: (128 // config["BLOCK"],)](floats(256), floats(128))
"""
ADDS = "tl.store(x + at, tl.load(x + at) + 1)"


def text(body, options=""):
    return TUNED.replace("BODY", body).replace("OPTIONS", options)


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (ADDS, ""),
        (ADDS, ', restore_value=["y"]'),
        ("tl.atomic_add(x + at, 1.0)", ""),
        ("tl.store(y + at, tl.load(x + at)); tl.store(x + at, 0.0)", ""),
    ],
)
def test_a_second_run_differs_until_the_fix(tmp_path, body, options):
    (finding,) = checked(tmp_path, CODE, text(body, options), fixes=True).findings
    assert not report_of(fixed(tmp_path.resolve() / "kernels.py", finding), (CODE,)).findings


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (ADDS, ', reset_to_zero=["x"]'),
        (ADDS, ", pre_hook=lambda *_, **__: None"),
        ("tl.atomic_max(x + at, 1.0)", ""),
        ("tl.store(x + at, tl.maximum(tl.load(x + at), 0.0))", ""),
        ("tl.store(x + 128 + at, tl.load(x + at) + 1)", ""),
        ("tl.store(x + at, tl.load(y + at)); " + ADDS, ""),
    ],
)
def test_a_second_run_is_harmless(tmp_path, body, options):
    checked(tmp_path, CODE, quiet(text(body, options)))
