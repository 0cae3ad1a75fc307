import pytest

from support.advice import checked, headline, notes, quiet

CODE = "uncoalesced"
COLUMN = """
    @triton.jit
    def column(x, y, stride, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        value = tl.load(x + at * stride, at < n)  # expect: uncoalesced
        tl.store(y + at, value, at < n)

    x = floats(2048, 8)
    column[(triton.cdiv(len(x), 512),)](x, floats(len(x)), x.stride(0), len(x), BLOCK=512)
"""


def costs(report):
    return [text.partition(": ")[2] for text in notes(report) if "sectors" in text]


def test_a_strided_load(tmp_path):
    report = checked(tmp_path, CODE, COLUMN)
    assert headline(report).startswith("this load touches 8 times the memory that it uses")
    assert costs(report)[0].endswith(
        "2,048 sectors of 32 B touched, 256 needed; 8 KiB distinct of 8 KiB moved."
    )


def test_a_ragged_size_narrows_the_vectors_which_only_the_hover_tells(tmp_path):
    text = quiet(COLUMN).replace("2048, 8", "2048, 1")
    assert costs(checked(tmp_path, CODE, text))[0].startswith(
        "vectors of 4 elements (16 B); 256 sectors of 32 B touched, 256 needed"
    )
    assert costs(checked(tmp_path, CODE, text.replace("2048", "2040")))[0].startswith(
        "vectors of 1 element (4 B); 1,020 sectors of 32 B touched, 255 needed"
    )


def test_a_sampled_launch_is_marked_as_estimated(tmp_path):
    report = checked(tmp_path, CODE, COLUMN.replace("2048", "1 << 22"))
    assert "~4,194,304 sectors of 32 B touched, ~524,288 needed; at most" in costs(report)[0]


def test_elements_that_are_read_again_are_moved_again(tmp_path):
    report = checked(tmp_path, CODE, quiet(COLUMN).replace("at * stride", "at % 512"))
    assert costs(report)[0].endswith("2 KiB distinct of 8 KiB moved.")


def test_atomics_on_one_element_take_turns(tmp_path):
    text = quiet(COLUMN).replace("2048, 8", "2048, 1")
    text = text.replace("tl.store(y + at,", "tl.atomic_add(y + at // 4,")
    assert "256 sectors of 32 B touched, 64 needed" in costs(checked(tmp_path, CODE, text))[1]


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100", "gfx90a", "gfx942", "gfx1100"])
def test_targets(tmp_path, target):
    report = checked(tmp_path, CODE, COLUMN, target=target)
    assert [text.partition(",")[0] for text in notes(report)] == [f"On {target}"] * 2


def test_quiet_on_pairs_and_on_gathers(tmp_path):
    assert costs(checked(tmp_path, CODE, quiet(COLUMN).replace("2048, 8", "2048, 2")))
    text = """
        @triton.jit
        def gather(x, picks, y):
            at = tl.arange(0, 512)
            tl.store(y + at, tl.load(x + tl.load(picks + at)))

        gather[(1,)](floats(8192), torch.arange(512, device="cuda") * 16, floats(512))
    """
    assert any("512 sectors" in each for each in costs(checked(tmp_path, CODE, text)))
