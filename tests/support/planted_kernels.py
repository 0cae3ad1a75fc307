"""A Hypothesis strategy for a correct kernel, and the same kernel with slips in its masks."""

from dataclasses import dataclass

from hypothesis import strategies as st

ROWS, COLUMNS = "(r < M)[:, None]", "(c < N)[None, :]"
TILE = "r[:, None] * N + c[None, :]"
_HEAD = """\
@triton.jit
def kernel(x, w, ids, out, M, N):
    r = tl.program_id(0) * 4 + tl.arange(0, 4)
"""
# The statements that fold a tile `v` into a total for each row, and what that starts from.
_FOLDS = [
    ("total += tl.sum(v, 1)", "0.0"),
    ("total += tl.sum(v * v, 1)", "0.0"),
    ("total = tl.maximum(total, tl.max(v, 1))", "float('-inf')"),
    (f"total += tl.sum(tl.where({COLUMNS}, v - 2.0, 0.0), 1)", "0.0"),
]


@dataclass
class Planted:
    correct: str
    faulty: str
    rows: int
    columns: int
    grid: tuple
    outputs: int
    ids: list

    def driver(self):
        shape = self.rows, self.columns
        out = shape if self.outputs > self.rows else self.rows
        tensors = f"torch.ones({shape}), torch.ones({shape[1]}), torch.tensor({self.ids})"
        return f"kernel[{self.grid}]({tensors}, torch.zeros({out}), *{shape})\n"


@st.composite
def planted(draw):
    def choice(*options):
        return draw(st.sampled_from(options))

    def access(call, tests, other=None):
        """The call as it should be, and perhaps with a slip."""

        def spelled(tests, has_other=True):
            padding = f", other={other}" if other and has_other else ""
            return f"{call}, mask={' & '.join(tests)}{padding})" if tests else f"{call})"

        loose = [tests[0].replace("<", "<="), *tests[1:]]
        swapped = [t.replace("N)", "m)").replace("M)", "N)").replace("m)", "M)") for t in tests]
        slips = spelled([]), spelled(tests[1:]), spelled(tests[:-1]), spelled(loose)
        return spelled(tests), choice(*[spelled(tests)] * 5, *slips, spelled(swapped))

    rows, columns = choice(5, 3, 6, 9), choice(7, 10, 13, 19)
    reduces, (fold, start) = choice(False, True), choice(*_FOLDS)
    lines = [access("row = tl.load(ids + r", ["(r < M)"], "0")]
    row = choice("r", "row")
    if reduces:
        lines += [f"total = tl.zeros((4,), tl.float32) + {start}", "for k in range(0, N, 8):"]
    body = [f"c = {'k' if reduces else 'tl.program_id(1) * 8'} + tl.arange(0, 8)"]
    body += [access(f"v = tl.load(x + {row}[:, None] * N + c[None, :]", [ROWS, COLUMNS], start)]
    if choice(False, True):
        body += [access("u = tl.load(w + c", ["(c < N)"], "0.0"), "v = v + u[None, :]"]
    write = choice("store", "atomic_add")
    if reduces:
        lines += [_indented(each) for each in (*body, fold)]
        lines += [access(f"tl.{write}(out + {choice('r', 'row')}, total", ["(r < M)"])]
    else:
        lines += [*body, access(f"tl.{write}(out + {TILE}, v + 1.0", [ROWS, COLUMNS])]
    pairs = [each if isinstance(each, tuple) else (each, each) for each in map(_indented, lines)]
    correct, faulty = (_HEAD + "".join(f"{pair[side]}\n" for pair in pairs) for side in (0, 1))
    grid = -(-rows // 4), 1 if reduces else -(-columns // 8)
    ids = draw(st.permutations(range(rows)))
    return Planted(correct, faulty, rows, columns, grid, rows * (1 if reduces else columns), ids)


def _indented(line):
    return tuple(map(_indented, line)) if isinstance(line, tuple) else f"    {line}"
