import pytest

from support.advice import checked, headline, quiet, report_of, write

CODE = "bad-descriptor"
TILE = """
    @triton.jit
    def touch(x, out, shift, rows, cols, stride, row, col):
        tiles = tl.make_tensor_descriptor(x + shift, [rows, cols], [stride, 1], [16, 16])
        for step in range(2):
            ACCESS  # expect: bad-descriptor

    touch[(1,)](floats(64, 32), floats(1), ARGUMENTS)
"""
STORE = "tiles.store([row * step, col * step], tl.zeros((16, 16), tl.float32))"
LOAD = "tl.store(out, tl.sum(tiles.load([row * step, col * step])))"


def text(access, **changes):
    values = {"shift": 0, "rows": 32, "cols": 32, "stride": 32, "row": 16, "col": 16} | changes
    return TILE.replace("ACCESS", access).replace("ARGUMENTS", str(list(values.values()))[1:-1])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"shift": 2}, "base is 8 bytes past"),
        ({"stride": 34}, "stride along axis 0 is 136 bytes"),
        ({"rows": 0}, "shape along axis 0 is 0"),
        ({"col": 3}, "last axis is 12 bytes"),
        ({"row": -4}, "offset along axis 0 is -4"),
        ({"cols": 29}, "rows are 116 bytes long"),
    ],
)
def test_each_rule_of_a_store(tmp_path, changes, words):
    assert words in headline(checked(tmp_path, CODE, text(STORE, **changes)))


@pytest.mark.parametrize(
    ("access", "changes"),
    [(STORE, {}), (STORE, {"cols": 29, "col": 4}), (LOAD, {"row": -4}), (LOAD, {"cols": 29})],
)
def test_what_the_copy_engine_allows(tmp_path, access, changes):
    checked(tmp_path, CODE, quiet(text(access, **changes)))


def test_a_target_without_a_copy_engine_has_no_such_rules(tmp_path):
    checked(tmp_path, CODE, quiet(text(STORE, col=3)), target="sm_80")


def test_a_descriptor_that_triton_refuses_on_the_host(tmp_path):
    made = """
    from triton.tools.tensor_descriptor import TensorDescriptor
    TensorDescriptor.from_tensor(floats(16, 30), [16, 16])
    """
    report = report_of(write(tmp_path, text(STORE).partition("    touch[")[0] + made), (CODE,))
    assert [f.code for f in report.findings] == [CODE]
    assert "16-byte aligned" in headline(report)
