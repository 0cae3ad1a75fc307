"""Slips planted at random: safe fixes must lead back to the correct kernel's results."""

from collections import Counter

import numpy as np
from hypothesis import assume, given, note, settings

from support import brute_force, fixes
from support.fixes import in_rounds
from support.judge import EXAMPLES
from support.planted_kernels import planted


def output(case, source):
    """What a kernel writes inside its output, and whether it stays in bounds."""

    def pointer(values):
        return brute_force.pointer_to(values, values.shape, (1,), 0)

    x, w = (
        -1 - np.arange(n, dtype=np.float32) % 11 for n in (case.rows * case.columns, case.columns)
    )
    out = np.zeros(case.outputs, np.float32)
    tensors = map(pointer, (x, w, np.array(case.ids), out))
    counts = brute_force.run(source, case.grid, [*tensors, case.rows, case.columns])
    return out, not any(count.outside for count in counts.values())


def test_no_safe_fix_spoils_a_result_or_hides_a_wrong_one(tmp_path):
    outcomes = Counter()

    @settings(max_examples=EXAMPLES // 2)
    @given(planted())
    def holds(case):
        (right, _), (before, was_inside) = output(case, case.correct), output(case, case.faulty)
        assume(not was_inside)
        path = fixes.write(tmp_path, case.faulty + case.driver())
        text, report = in_rounds(path, fixes.check(path))
        note(f"{case.faulty}{text}")
        after, is_inside = output(case, text.removeprefix(fixes.HEADER).removesuffix(case.driver()))
        assert is_inside == (not report.findings)
        assert np.all(after == right, where=(before == right) & (before != 0))
        if is_inside and not np.array_equal(after, right):
            # A slip that never left its tensor has no finding, and so no fix.
            assert set(text.splitlines()) & set(case.faulty.splitlines()) - set(
                case.correct.splitlines()
            )
        outcomes[is_inside and np.array_equal(after, right)] += 1

    holds()
    assert outcomes[True] > outcomes.total() / 3
