"""Only long loops that repeat themselves are ended early."""

import pytest

from support.capture import run

START = "x = torch.zeros(4, dtype=torch.int32, device='cuda')\nn = 0\n"


def test_a_timing_loop_ends_early_and_the_script_goes_on(tmp_path):
    heard = run(tmp_path, START + "for _ in range(100_000):\n    copied(x)\nlook[(1,)](x)")
    assert [bool(launch.doubt) for launch in heard.launches] == [False] * 3 + [True] * 2
    [(message, place)] = heard.cuts
    assert "after 4 of its 100,000 passes" in message
    assert place.line == heard.line_of("for _")


@pytest.mark.parametrize(
    ("loop", "launches"),
    [
        ("for _ in range(50):\n    n += 1; copied(x)", 50),
        ("for _ in range(9000):\n    n += 1; look[(n,)](x)", 60),
        ("for _ in range(9000):\n    n += 1; look[(1,)](x + n)", 60),
        ("for _ in range(9000):\n    n = _ + 1; copied(x)", 60),
        ("for _ in range(9000):\n    n += 1", 0),
    ],
)
def test_other_loops_run_on(tmp_path, loop, launches):
    heard = run(tmp_path, f"{START}{loop}\n    if n == 60:\n        break")
    assert (len(heard.launches), heard.cuts) == (launches, [])
    assert heard.names["n"] >= 50


def test_a_counter_with_a_name_is_no_obstacle_unless_it_is_read(tmp_path):
    heard = run(tmp_path, START + "for step in range(100_000):\n    copied(x)")
    assert (len(heard.launches), len(heard.cuts)) == (4, 1)
