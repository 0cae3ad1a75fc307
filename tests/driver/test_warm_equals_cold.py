"""After any edits, a check with all that earlier ones kept equals a first check."""

import re
import textwrap

from hypothesis import given, note, settings
from hypothesis import strategies as st

from support.judge import EXAMPLES
from support.sources import Project

FILES = {
    "ops.py": """
        from helpers import MODE, TILE, reach, width

        STEP = tl.constexpr(<step>)


        @triton.jit
        def kernel(x, n, TILE: tl.constexpr, MODE: tl.constexpr):
            at = tl.program_id(0) * 16 + tl.arange(0, width())
            tl.store(x + reach(at) * STEP + TILE.margin + MODE.shift, 1.0, mask=at <test> n)


        def fill(x):
            kernel[(triton.cdiv(len(x), 16) + <programs>,)](x, len(x), TILE, MODE)
    """,
    "helpers.py": """
        import enum
        import typing


        class Tile(typing.NamedTuple):
            size: int

            @property
            def margin(self):
                return <margin>


        class Mode(enum.Enum):
            PLAIN = 0

            @property
            def shift(self):
                return <shift>


        TILE, MODE = tl.constexpr(Tile(16)), Mode.PLAIN


        @triton.constexpr_function
        def width():
            import widths

            return widths.WIDTH


        @triton.jit
        def reach(at):
            return at + <reach>
    """,
    "widths.py": "WIDTH = <width>",
    "tests/sizes.py": "EXTRA = <extra>",
    "tests/conftest.py": """
        import pytest


        @pytest.fixture
        def size():
            return <size>
    """,
    "tests/test_ops.py": """
        from ops import fill
        from sizes import EXTRA


        def test_fill(size):
            fill(torch.ones(size * <factor> + EXTRA, device="cuda"))
    """,
}
CHOICES = {
    **dict.fromkeys(("programs", "margin", "shift", "reach", "extra"), (0, 1, 3)),
    **{"step": (1, 2), "test": ("<", "<="), "width": (16, 32), "size": (40, 64), "factor": (1, 2)},
}


def write(project, values):
    for name, text in FILES.items():
        text = re.sub(r"<(\w+)>", lambda hole: str(values[hole[1]]), textwrap.dedent(text))
        path = project.root / name
        if not path.exists() or not path.read_text().endswith(text):
            project.write(name, text)


def outcome(project):
    report = project.check("ops.py")
    assert [kernel.source for kernel in report.kernels] == ["test"], report
    return report.findings, report.sites, report.kernels


def test_warm_equals_cold(tmp_path_factory):
    @settings(max_examples=max(EXAMPLES // 30, 1))
    @given(st.permutations(sorted(CHOICES)), st.randoms(use_true_random=False))
    def holds(order, chance):
        folder = tmp_path_factory.mktemp("edits")
        warm, values = Project(folder), {name: each[0] for name, each in CHOICES.items()}
        write(warm, values)
        outcome(warm)
        for name in order:
            values[name] = chance.choice(CHOICES[name][1:])
            note(f"{name}: {values[name]}")
            write(warm, values)
            cold = Project(folder)
            cold.cache = tmp_path_factory.mktemp("cache")
            assert outcome(warm) == outcome(cold)

    holds()
