"""A Hypothesis strategy for kernels with their launches. Simple choices stand first."""

import re
from dataclasses import dataclass

from hypothesis import strategies as st

from support.engine import HAS_BLOCK_POINTERS

SCALAR, ROWS, COLUMNS, TILE = (), (4,), (8,), (4, 8)
TABLE_SIZE = 32
OWN_CELLS = 8  # of `own`, for each program

HELPER = """\
@triton.jit
def fetch(table, at, limit):
    if at >= limit:
        return at - limit
    return tl.load(table + at)
"""
FORMS = [
    *["({a} + {b})", "({scalar} * {k} + {a})"] * 4,
    *(f"({{a}} {op} {{b}})" for op in "-*&|^"),
    *(f"({{a}} {op} {{k}})" for op in ("//", "%", "&", "+", "-", "*")),
    *("({a} // {size})", "({a} % {size})", "({a} >> {bits})", "({a} << {bits})"),
    *("tl.minimum({a}, {b})", "tl.maximum({a}, {b})", "tl.abs({a})", "tl.where({test}, {a}, {b})"),
    "({a} * {huge} + {b})",
    "({a}.to(tl.int64) * {b}).to(tl.int32)",
    "({a} * 37).to(tl.int8).to(tl.int32)",
    "({a}.to(tl.uint32) % ({k} + 20)).to(tl.int32)",
    "(({a} % 999).to(tl.float32) * 0.75).to(tl.int32)",
    "tl.maximum(2.5 - ({a} & 15).to(tl.float32) * -0.5, 4.0).to(tl.int32)",
    "{a}.to(tl.int16).to(tl.uint8).to(tl.int32)",
    "(({a} % 5000).to(tl.float16).to(tl.int32) % 64)",
    "(({a} % 99).to(tl.float32) * -1.5).to(tl.int64).to(tl.int32)",
    "{test}.to(tl.int32)",
    "{moved}",
]
PREPARE = """\
@triton.jit
def prepare(table, n, m):
    c = tl.program_id(0) * 8 + tl.arange(0, 8)
    tl.store(table + c, {} % 23, mask=c < m)
"""
TUNED = (
    "@triton.autotune([triton.Config({{'K': k}}, num_warps=1) for k in {}], [], "
    "reset_to_zero=['own'])\n"
)
WIDE = (5, 12)  # the tensor for descriptors, whose rows are whole 16-byte units
SHIFT = 4  # `mirror` starts this many cells before `own`


@dataclass
class Case:
    source: str
    grid: tuple
    scalars: tuple
    table: list
    storage: int
    view: tuple  # shape, strides and start of `data`
    configs: tuple  # the values of `K`; with several, the autotuner chooses

    @property
    def is_chained(self):
        return "def prepare" in self.source

    @property
    def cells(self):
        """Of `own`, which lies after `table` in one storage."""
        return self.grid[0] * self.grid[1] * OWN_CELLS

    def tensors(self):
        return (
            f"data = torch.zeros({self.storage}, dtype=torch.int32, device='cuda')\n"
            f"data = data.as_strided(*{self.view})\n"
            f"both = torch.tensor({self.table} + [0] * {self.cells}, device='cuda').int()\n"
            f"table, own = both[:{TABLE_SIZE}], both[{TABLE_SIZE}:]\n"
            f"mirror = both[{TABLE_SIZE - SHIFT}:]\n"
            f"wide = torch.zeros({WIDE}, dtype=torch.int32, device='cuda')\n"
            + f"prepare[({TABLE_SIZE // 8},)](table, *{self.scalars})\n"
            * self.is_chained
        )

    def driver(self):
        given = self.scalars + self.configs * (len(self.configs) == 1)
        return self.tensors() + f"kernel[{self.grid}](data, table, own, mirror, wide, *{given})\n"


@st.composite
def cases(draw):
    writer = _Writer(draw)
    is_flat = writer.chance(6)
    rows, columns = writer.between(2, 9), writer.between(4, 16)
    view = writer.choice(
        [((rows * columns,), (1,), 0)] * 4
        + [
            ((rows, columns), (1, rows), 3),
            ((rows, columns), (columns + 3, 1), 2),
            ((rows, columns), (2 * columns, 2), 0),
            ((rows, columns), (0, 1), 1),
            ((rows, 2, 2), (5, 3, 2), 0),
            ((rows, 2, 3), (1, 4 * rows, rows), 1),
        ]
    )
    configs = writer.choice([(2,)] * 4 + [(1, 4), (3, 8)])
    source = HELPER + (writer.preparation() if writer.chance(4) else "")
    source += TUNED.format(configs) if len(configs) > 1 else ""
    return Case(
        source=source + (writer.flat_kernel() if is_flat else writer.kernel()),
        configs=configs,
        grid=(writer.between(1, 6) * (5 if is_flat else 1), writer.between(1, 3)),
        scalars=(writer.between(2, 9), writer.between(2, rows * columns)),
        table=[writer.between(-1, 20) for _ in range(TABLE_SIZE)],
        storage=2 * rows * (columns + 3) + 8,
        view=view,
    )


class _Writer:
    def __init__(self, draw):
        self.draw = draw
        self.lines = []
        self.names = {SCALAR: ["x", "y", "n", "m"], ROWS: ["r"], COLUMNS: ["c"], TILE: []}
        self.indent = 1
        self.count = 0
        self.is_flat = False

    def choice(self, options):
        return self.draw(st.sampled_from(options))

    def between(self, low, high):
        return self.choice(range(low, high + 1))

    def chance(self, one_in):
        return self.between(1, one_in) == one_in

    def kernel(self):
        self.emit("x = tl.program_id(0)", "y = tl.program_id(1)")
        self.emit("r = tl.arange(0, 4)", "c = tl.arange(0, 8)")
        self.emit(f"first = (y * tl.num_programs(0) + x) * {OWN_CELLS}", "mine = own + first")
        self.define(SCALAR, "x * K + y")
        for _ in range(self.between(3, 6)):
            self.statement()
        self.access()
        return self.text()

    def preparation(self):
        """A kernel that writes some of the table, before the other reads it."""
        other = _Writer(self.draw)
        other.is_flat, other.names = True, {SCALAR: ["n", "m"], COLUMNS: ["c"]}
        return PREPARE.format(other.number(COLUMNS))

    def flat_kernel(self):
        """One that uses its program and lane only in their sum."""
        self.is_flat = True
        self.emit("y = tl.program_id(1)", "i = tl.program_id(0) * 8 + tl.arange(0, 8)")
        self.emit("row = i // n", f"column = i % {self.choice(['n', '3', '(2 * n)'])}")
        self.names = {SCALAR: ["y", "n", "m"], COLUMNS: ["i", "row", "column"]}
        for step in (self.access, self.load_index, self.access, self.access):
            step()
        return self.text()

    def text(self):
        return (
            "@triton.jit\ndef kernel(data, table, own, mirror, wide, n, m, K: tl.constexpr):\n"
            + "\n".join(self.lines)
            + "\n"
        )

    def emit(self, *lines):
        self.lines += ["    " * self.indent + line for line in lines]

    def define(self, shape, text):
        self.count += 1
        self.emit(f"v{self.count} = {text}")
        self.names[shape].append(f"v{self.count}")
        return f"v{self.count}"

    def shape(self):
        return COLUMNS if self.is_flat else self.choice([SCALAR, ROWS, COLUMNS, COLUMNS, TILE])

    def number(self, shape, depth=2):
        """An int32 expression of just this shape."""
        if depth <= 0 or self.between(1, 5) == 1:
            if shape == TILE and (not self.names[TILE] or self.between(1, 5) > 2):
                row, column = self.number(ROWS, depth - 1), self.number(COLUMNS, depth - 1)
                return f"({row}[:, None] * {self.choice('n8m')} + {column}[None, :])"
            return self.choice(self.names[shape][-5:])
        parts = {
            "a": lambda: self.number(shape, depth - 1),
            "b": lambda: self.number(self.choice([shape, SCALAR]), depth - 1),
            "scalar": lambda: self.number(SCALAR, depth - 1),
            "k": lambda: self.choice([1, 2, 3, 4, 8, 16]),
            "size": lambda: self.choice("nm"),
            "bits": lambda: self.between(1, 3),
            "huge": lambda: self.choice([1 << 28, 1 << 30, 715827883]),
            "test": lambda: self.condition(shape, depth - 1),
            "moved": lambda: (self.number if self.is_flat else self.across_lanes)(shape, depth - 1),
        }
        return re.sub(r"\{(\w+)\}", lambda name: str(parts[name[1]]()), self.choice(FORMS))

    def across_lanes(self, shape, depth):
        reduce = self.choice(["sum", "max", "argmax"])
        if shape == TILE:
            tile = self.number(TILE, depth)
            moved = f"tl.trans(tl.reshape({tile}, (8, 4)))"
            return self.choice([moved, f"tl.cumsum({tile}, {self.between(0, 1)})"])
        if shape == SCALAR:
            return f"tl.{reduce}({self.number(COLUMNS, depth)}, 0)"
        row = self.number(shape, depth)
        reduced = f"tl.{reduce}({self.number(TILE, depth)}, {int(shape == ROWS)})"
        return self.choice([reduced, f"tl.cumsum({row}, 0)", f"tl.flip({row}, 0)"])

    def condition(self, shape, depth=1):
        op = self.choice(["<", "<", "<", "<=", ">", ">=", "==", "!="])
        test = f"({self.number(shape, depth)} {op} {self.number(SCALAR, depth)})"
        if depth > 0 and self.between(1, 5) > 3:
            return f"({test} {self.choice(['&', '&', '|', '& ~'])} {self.condition(shape, 0)})"
        return test

    def access(self, base="data"):
        shape = self.shape()
        at = self.define(shape, self.number(shape))
        inside = f"({at} >= 0) & ({at} < m)"
        mask = self.choice([None, self.condition(shape), f"{at} < m", inside, inside])
        call = self.choice(["load({}", "store({}, 1", "atomic_add({}, 1"])
        self.emit(f"tl.{call.format(f'{base} + {at}')}{f', mask={mask}' if mask else ''})")

    def load_index(self):
        shape = self.shape()
        at = self.define(shape, self.number(shape, 1))
        inside = f", mask=({at} >= 0) & ({at} < {TABLE_SIZE}), other={self.between(0, 3)}"
        self.define(shape, f"tl.load(table + {at}{self.choice(['', inside, inside])})")

    def block(self, head, *tail, bound=()):
        """`tail` makes the block's last lines, with its own names in scope."""
        outer = {shape: list(names) for shape, names in self.names.items()}
        self.emit(head)
        self.names[SCALAR] += bound
        self.indent += 1
        for _ in range(self.between(1, 2)):
            self.statement()
        for finish in tail:
            finish()
        self.indent -= 1
        self.names = outer

    def variable(self):
        """A new variable, and a function that writes an update of it."""
        shape = self.choice([SCALAR, COLUMNS])
        name = self.define(shape, f"{self.number(shape, 1)} + x")
        updates = ["{0} += {1}", "{0} += {1}", "{0} -= {1}", "{0} = ({0} * 3 + {1}) % m"]
        update = self.choice(updates)
        return lambda: self.emit(update.format(name, self.number(SCALAR, 1)))

    def for_loop(self):
        update = self.variable()
        self.count += 1
        pointer, index = f"p{self.count}", f"i{self.count}"
        self.emit(f"{pointer} = data + {self.number(SCALAR, 0)}")
        stop = self.choice(["3", "n", "x + 1", f"{self.number(SCALAR, 1)} % 7"])
        bounds = self.choice([stop, f"y, {stop}, 2", f"{stop}, 0, -1", f"x, {stop}, y + 1"])

        def advance():
            self.access(pointer)
            self.emit(f"{pointer} += {self.choice(['2', 'n', index, self.number(SCALAR, 1)])}")

        self.block(f"for {index} in range({bounds}):", update, advance, bound=[index])
        self.access(pointer)

    def while_loop(self):
        update, left = self.variable(), self.define(SCALAR, f"{self.number(SCALAR, 1)} % 9 + y")
        self.block(f"while {left} > 0:", update, lambda: self.emit(f"{left} = {left} // 2"))

    def counting_loop(self):
        update, at = self.variable(), self.define(SCALAR, f"{self.number(SCALAR, 1)} % 5 + y")
        step = self.choice(["2", "n", "tl.num_programs(0) * 2", "y + 1"])
        self.block(f"while {at} < n + 3:", update, lambda: self.emit(f"{at} += {step}"))

    def branch(self):
        update = self.variable()
        self.block(f"if {self.condition(SCALAR)}:", update)
        if self.chance(2):
            self.block("else:", update)

    def write_then_read(self):
        self.emit(f"tl.store(mine + c, {self.number(COLUMNS, 1)})", "tl.debug_barrier()")
        start = self.choice(["mine", f"mirror + {SHIFT} + first"])
        self.define(COLUMNS, f"tl.load({start} + (c + {self.between(0, 7)}) % {OWN_CELLS})")
        self.emit("tl.debug_barrier()")

    def swap(self):
        cell, values = self.between(0, 7), (self.number(SCALAR, 1) for _ in range(2))
        self.define(SCALAR, "tl.atomic_cas(mine + {}, {} % 2, {})".format(cell, *values))
        self.emit("tl.debug_barrier()")

    def product(self):
        """Past 2048, tf32 drops the last bits of the factors."""
        s, start = "tl.arange(0, 16)", f"{self.number(SCALAR, 1)} % 9 + {self.choice([0, 4090])}"
        left, right = f"({s}[:, None] // 4 + {s}[None, :] + {start})", f"({s}[:, None] == {s})"
        dot = f"tl.dot({left}.to(tl.float32), {right}.to(tl.float32))"
        self.define(SCALAR, f"tl.max(tl.max({dot}, 1), 0).to(tl.int32) % 32")

    def corner(self):
        return [f"{self.number(SCALAR, 1)} % 12" for _ in range(2)]

    def block_pointer(self):
        if not HAS_BLOCK_POINTERS:
            return self.access()
        layout = self.choice(["(n, 8), (8, 1)", "(2, n), (n, 1)", "(n, 3), (1, n)"])
        corner = "({}, {})".format(*self.corner())
        pointer = f"tl.make_block_ptr(data, {layout}, {corner}, {TILE}, (1, 0))"
        pointer = self.choice([pointer, f"tl.advance({pointer}, (y, -x))"])
        call = self.choice(["load({}", f"store({{}}, tl.zeros({TILE}, tl.int32)"]).format(pointer)
        self.emit(f"tl.{call}, boundary_check={self.choice([(0, 1), (0, 1), (0,), (1,), ()])})")

    def descriptor(self):
        shape = f"[{self.choice(['n', *[WIDE[0]] * 2])}, {self.choice([8, 12, 16])}]"
        row, column = self.corner()
        made = f"tl.make_tensor_descriptor(wide, {shape}, [{WIDE[1]}, 1], {list(TILE)})"
        self.emit(f"{made}.load([{row}, {column} // 4 * 4])")

    def call(self):
        self.define(SCALAR, f"fetch(table, {self.number(SCALAR, 1)} + x, n)")

    def leave(self):
        self.emit(f"if {self.condition(SCALAR)} & (x > 0):", "    return")

    def statement(self):
        choices = [self.access] * 4 + [self.load_index] * 2 + [self.write_then_read, self.call]
        choices += [self.swap, self.product, self.block_pointer, self.descriptor]
        if self.indent < 3:
            choices += [
                self.for_loop,
                self.for_loop,
                self.while_loop,
                self.counting_loop,
                self.branch,
            ]
        if self.indent == 1:
            choices.append(self.leave)
        self.choice(choices)()
