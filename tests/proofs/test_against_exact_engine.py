"""Generated wrappers and kernels: no access that is proved fails at any drawn size."""

from collections import Counter
from random import Random

import pytest
from hypothesis import assume, given, note, settings
from hypothesis import strategies as st

from maskwright.analysis.proofs.prover import Prover, pins
from maskwright.model.sizes import Size
from support.judge import EXAMPLES
from support.tracing import floats, traced

SIZES = 50
TEXT = """
    @triton.jit(do_not_specialize=["m", "n", "s0", "s1"])
    def kernel(t, m, n, s0, s1, B: tl.constexpr):
        row, tile = {program}
        for start in range({loop}):
            at = start + tile * B + tl.arange(0, B)
{accesses}

    def run(x):
        {check}
        t = {view}
        m, n = t.shape
        B = {block}
        kernel[{grid}](t, m, {count}, t.stride(0), t.stride(1), B)
"""
PARTS = {
    "program": [
        *["tl.program_id(0), tl.program_id(1)"] * 3,
        "tl.program_id(0) % m, tl.program_id(0) // m",
    ],
    "loop": ["1", "1", "0, n, B", "row % 2", "n - B, n"],
    "check": ["pass", "pass", "assert x.shape[1] % 8 == 0", "assert len(x) < x.shape[1]"],
    "view": [
        "x",
        "x",
        "x.T",
        "x[:, ::2]",
        "x[1:]",
        "x.T.contiguous()",
        "x[:1].expand(len(x), -1)",
        "x.new_empty(len(x) + 1, x.shape[1] * 2)",
    ],
    "block": ["8", "8", "triton.next_power_of_2(n)", "4 if n < 30 else 16"],
    "grid": [
        "m, triton.cdiv(n, B)",
        "m, triton.cdiv(n, B)",
        "m, n // B",
        "m, 1",
        "m * 2, 1",
        "m + 1, n // B + 1",
    ],
    "count": ["n", "n", "n", "n + n % 2", "max(n, 12)"],
}
ROWS = [
    "row",
    "row",
    "row % m",
    "(row - 1) % m",
    "m - 1 - row",
    "tl.minimum(row, m - 1)",
    "row // 2",
]
COLUMNS = [
    *("at", "at", "at % n", "(at - 1) % n", "n - 1 - at", "at // 2", "at >> 1", "at + 1", "at & 7"),
    *("tl.where(at < n, at, 0)", "tl.maximum(at - 2, 0)", "tl.abs(at - 3)", "at.to(tl.int8)"),
    *("at * 2**27 // 2**27", "(at * 2**26).to(tl.int64) >> 26", "at * 2**30 * 4 + at"),
]
OFFSETS = ["({r}) * s0 + ({c}) * s1", "({r}) * s0 + ({c}) * s1", "({r}) * n + ({c})", "({c}) * s1"]
MASKS = [
    "None",
    "at < n",
    "(at < n) & (row < m)",
    "(at <= n) & (row < m)",
    "(({c}) < n) & (({c}) >= 0) & (row < m)",
]


@st.composite
def cases(draw):
    def choose(options):
        return draw(st.sampled_from(options))

    lines = []
    for _ in range(6):
        named = {"r": choose(ROWS), "c": choose(COLUMNS)}
        lines.append(
            f"            tl.load(t + ({choose(OFFSETS)}), {choose(MASKS)})".format(**named)
        )
    return TEXT.format(
        accesses="\n".join(lines), **{name: choose(each) for name, each in PARTS.items()}
    )


def proved_in(trials, demands):
    (checked,) = demands.attempt.checked
    prover = Prover(checked.launch, checked.facts.written, demands.premises, trials.solver)
    return [access.index for access in prover.kernel.accesses if prover.proves(access)]


def test_no_proved_access_fails_at_other_sizes(tmp_path):
    tally = Counter()

    @settings(max_examples=EXAMPLES // 2)
    @given(cases())
    def holds(text):
        note(text)
        random = Random(text)
        with traced(tmp_path, text, x=floats(5, 24)) as (trials, family):
            first = trials.accepted(family)
            assume(first)
            proved, launch = proved_in(trials, first), first.attempt.checked[0].launch
            tally.update(proved=len(proved), accesses=6)
            given = [*first.premises.conditions, *pins(launch)]
            for _ in range(SIZES if proved else 0):
                drawn = [
                    Size.of(s).equals(random.randint(1, random.choice([9, 200])))
                    for s in family.values
                ]
                small = [Size.of(symbol).at_most(300) for symbol in family.values]
                other = trials.accepted(family.at(trials.solver.solve([*given, *small], drawn)))
                for checked in other.attempt.checked if other else ():
                    note(other.family.call)
                    assert not any(checked.facts.accesses[at].fault for at in proved)
                    tally.update(runs=1)

    holds()
    assert tally["proved"] > tally["accesses"] / 6 and tally["runs"] > EXAMPLES * 5


@pytest.mark.parametrize(
    ("offset", "mask", "is_proved"),
    [
        ("row * s0 + at", "at < n", True),
        ("row * s0 + (at + n - 1) % n", "at < n", True),
        ("row * s0 + (at - 1) % n", "at < n", False),
        ("row * s0 + at * 2**20 // 2**20", "at < n", False),
        ("row * n + at", "at < n", False),
        ("row * s0 + tl.load(t).to(tl.int32) % n", "None", False),
    ],
    ids=["plain", "rotated", "negative dividend", "wrap", "sliced view", "loaded"],
)
def test_the_traps(tmp_path, offset, mask, is_proved):
    parts = {name: each[0] for name, each in PARTS.items()} | {"view": "x[:, 1:]"}
    text = TEXT.format(accesses=f"            tl.store(t + ({offset}), 0, {mask})", **parts)
    with traced(tmp_path, text, x=floats(5, 25)) as (trials, family):
        demands = trials.accepted(family)
        last = len(demands.attempt.checked[0].facts.accesses) - 1
        assert (last in proved_in(trials, demands)) == is_proved
