import pytest

from support.advice import checked, headline, notes, quiet

CODE = "layout-conversion"
POOL = """
    @triton.jit
    def pool(x, y, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        value = tl.load(x + at)
        tl.atomic_add(y + at // 3, value * 0.5)  # expect: layout-conversion

    pool[(2,)](floats(2048), floats(683), BLOCK=1024)
"""


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_vector_widths_that_differ(tmp_path, target):
    assert headline(checked(tmp_path, CODE, POOL, target=target)) == (
        "the compiler sends the value through shared memory before this atomic: "
        "a thread holds 4 neighbouring elements in one layout and 1 in the next"
    )


def test_a_transposing_copy_needs_it_and_gets_only_a_note(tmp_path):
    text = """
        @triton.jit
        def transpose(x, y, SIDE: tl.constexpr):
            rows, cols = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :]
            tile = tl.load(x + rows * SIDE + cols)
            tl.store(y + cols * SIDE + rows, tile)

        transpose[(1,)](floats(64, 64), floats(64, 64), SIDE=64)
    """
    assert "axis 1 in one layout and axis 0" in "".join(notes(checked(tmp_path, CODE, text)))


@pytest.mark.parametrize(
    "text",
    [
        POOL.replace("at // 3", "at").replace("683", "2048"),
        POOL.replace("BLOCK=1024", "BLOCK=1024, num_warps=1"),
        """
        @triton.jit
        def row_sums(x, y, SIDE: tl.constexpr):
            at = tl.arange(0, SIDE)
            tl.store(y + at, tl.sum(tl.load(x + at[:, None] * SIDE + at), 1))

        row_sums[(1,)](floats(128, 128), floats(128), SIDE=128)
        """,
        """
        @triton.jit
        def states(a, history, steps, SIDE: tl.constexpr):
            at = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)
            state = tl.zeros((SIDE, SIDE), tl.float32)
            for step in range(steps):
                tl.store(history + step * SIDE * SIDE + at, state)
                tile = tl.load(a + step * SIDE * SIDE + at)
                state += tl.dot(tile, tile, input_precision="ieee")

        states[(1,)](floats(2, 64, 64), floats(2, 64, 64), 2, SIDE=64)
        """,
        *(
            f"""
            @triton.jit
            def product(a, b, c, SIDE: tl.constexpr):
                at = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)
                total = tl.dot(tl.load(a + at), tl.load(b + at), input_precision="ieee")
                tl.store(c + at, total + tl.load(c + at))

            product[(1,)](*(floats(64, 64, dtype=torch.{dtype}) for _ in "abc"), SIDE=64)
            """
            for dtype in ("float16", "float32")
        ),
    ],
    ids=[
        "one layout",
        "within a warp",
        "reduction",
        "carried from a dot",
        "dot on tensor cores",
        "dot by multiply-add",
    ],
)
def test_quiet(tmp_path, text):
    assert not checked(tmp_path, CODE, quiet(text)).findings
