from support.advice import checked, headline, quiet

CODE = "broken-assumption"
FILL = """
    @triton.jit
    def fill(lengths, out, stride, BLOCK: tl.constexpr):
        n = tl.multiple_of(tl.load(lengths), 16)  # expect: broken-assumption
        at = tl.arange(0, BLOCK)
        tl.store(out + at * stride, 1.0, at < n)

    fill[(1,)](torch.tensor([LENGTH], dtype=torch.int32, device="cuda"), floats(4096), STRIDE, 1024)
"""


def text(length, stride):
    return FILL.replace("LENGTH", str(length)).replace("STRIDE", str(stride))


def test_one_mask_for_a_whole_vector(tmp_path):
    assert "their mask differs" in headline(checked(tmp_path, CODE, text(1001, 1)))


def test_a_true_hint(tmp_path):
    checked(tmp_path, CODE, quiet(text(1008, 1)))


def test_a_false_hint_that_no_vector_rests_on(tmp_path):
    checked(tmp_path, CODE, quiet(text(1001, 3)))
