from support.advice import checked, quiet

CODE = "buffer-load"
PICK = """
    @triton.jit
    def pick(x, picks, y):
        at = tl.arange(0, 256)
        where = tl.load(picks + at)
        value = tl.load(x + where)  # expect: buffer-load
        tl.store(y + at, value)

    pick[(1,)](floats(1 << 30)[:256], torch.arange(256, device="cuda").int(), floats(256))
"""


def test_a_small_view_of_a_large_storage(tmp_path):
    [finding] = checked(tmp_path, CODE, PICK, target="gfx942").findings
    assert finding.severity == "hint"
    assert "the storage of `x` is 4 GiB" in finding.message


def test_quiet_where_the_compiler_emits_one(tmp_path):
    text = quiet(PICK).replace("1 << 30", "256")
    assert not checked(tmp_path, CODE, text, target="gfx942").findings


def test_quiet_where_the_offsets_do_not_fit(tmp_path):
    text = quiet(PICK).replace("[:256]", "").replace(".int()", ".int() << 22")
    assert not checked(tmp_path, CODE, text, target="gfx942").findings


def test_quiet_on_nvidia(tmp_path):
    assert not checked(tmp_path, CODE, quiet(PICK)).findings
