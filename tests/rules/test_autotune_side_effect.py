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
        ("tl.store(x + at, tl.load(x + at + 1))", ""),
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
        (ADDS, ', pre_hook=lambda given, reset_only=False: given["x"].zero_()'),
        (ADDS, ', post_hook=lambda given, exception: given["x"].zero_()'),
        ("tl.atomic_max(x + at, 1.0)", ""),
        ("tl.store(x + at, tl.maximum(tl.load(x + at), 0.0))", ""),
        ("tl.store(x + 128 + at, tl.load(x + at) + 1)", ""),
        ("tl.store(x + at, tl.load(y + at)); " + ADDS, ""),
    ],
)
def test_a_second_run_is_harmless(tmp_path, body, options):
    checked(tmp_path, CODE, quiet(text(body, options)))


HOOKED = """
    def zero(given, reset_only=False):
        given["out"].zero_()

    def idle(given, reset_only=False):
        pass

    CONFIGS = [triton.Config({"SPLIT": n}, pre_hook=hook) for n, hook in zip((2, 1), HOOKS)]

    @triton.autotune(CONFIGS, key=[]OPTIONS)  # expect: autotune-side-effect
    @triton.jit
    def update(x, out, SPLIT: tl.constexpr):
        at = tl.arange(0, 64)
        value = tl.load(x + at)
        BODY

    def updated(x):
        out = START
        update[(1,)](x, out)
        return out

    updated(torch.randn(64, device="cuda"))
"""
ATOMIC = "tl.atomic_add(out + at, value)"
STORE = "tl.store(out + at, value)"
EITHER = f"if SPLIT > 1: {ATOMIC}\n        else: {STORE}"
RESET = ', reset_to_zero=["out"]'
NONE, ZEROS, EMPTY = "None, None", "torch.zeros_like(x)", "torch.empty_like(x)"


def hooked(hooks, options, body, start):
    text = HOOKED.replace("HOOKS", f"({hooks})").replace("OPTIONS", options)
    return text.replace("BODY", body).replace("START", start)


@pytest.mark.parametrize(
    ("hooks", "options", "body", "start", "words"),
    [
        (NONE, RESET, ATOMIC, "x.clone()", "values that the kernel reads"),
        (NONE, RESET, ATOMIC, "torch.randn(1 << 20).cuda()[:64]", "values that the kernel reads"),
        (NONE, RESET, STORE, "torch.ones(99).cuda()", "leaves in place"),
        (NONE, RESET, ATOMIC, EMPTY, "later calls"),
        (NONE, ", pre_hook=zero", ATOMIC, "x.clone()", "the autotuner's `pre_hook`"),
        (NONE, ", pre_hook=idle" + RESET, ATOMIC, ZEROS, "no hook restores it"),
        ("zero, None", "", ATOMIC, ZEROS, "other configs reset it"),
        ("None, zero", "", ATOMIC, EMPTY, "other configs reset it"),
        ("None, zero", "", EITHER, EMPTY, "other configs reset it"),
        ("zero, None", ', restore_value=["out"]', ATOMIC, EMPTY, "only some configs"),
        ("idle, idle", "", ATOMIC, ZEROS, "no hook restores it"),
    ],
)
def test_tuning_leaves_other_values_than_a_later_call_finds(
    tmp_path, hooks, options, body, start, words
):
    (finding,) = checked(tmp_path, CODE, hooked(hooks, options, body, start)).findings
    assert words in finding.message


@pytest.mark.parametrize(
    ("hooks", "options", "body", "start"),
    [
        (NONE, RESET, ATOMIC, ZEROS),
        (NONE, RESET, ATOMIC, "x * 0"),
        (NONE, RESET, ATOMIC, "torch.ones(128).cuda()[:64].zero_()"),
        (NONE, RESET, STORE, "x.clone()"),
        (NONE, RESET, STORE, EMPTY),
        (NONE, ', restore_value=["out"]', ATOMIC, "x.clone()"),
        (NONE, ", pre_hook=zero", ATOMIC, ZEROS),
        ("zero, zero", "", ATOMIC, EMPTY),
        ("zero, zero", "", ATOMIC, "x.clone()"),
        ("zero, None", "", EITHER, EMPTY),
        ("zero, None", "", EITHER, "x.clone()"),
        ("zero, None", RESET, ATOMIC, ZEROS),
    ],
)
def test_tuning_leaves_what_a_later_call_finds(tmp_path, hooks, options, body, start):
    checked(tmp_path, CODE, quiet(hooked(hooks, options, body, start)))


def test_a_made_up_accumulator_may_stand_for_zeros(tmp_path):
    text = quiet(hooked(NONE, RESET, ATOMIC, "total")).replace("updated(x)", "updated(x, total)")
    checked(tmp_path, CODE, text.replace('updated(torch.randn(64, device="cuda"))', ""))
