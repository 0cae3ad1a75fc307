"""The large calls that a wrapper accepts, that fit a GPU, and that somebody might make."""

from collections.abc import Iterator, Mapping, Sequence

from maskwright.analysis.wraps import Calls, span_of
from maskwright.model.call import GRID
from maskwright.model.launch import Launch, Scalar
from maskwright.model.sizes import Atom, Condition, Size, product, total
from maskwright.model.traces import end_of, largest_of
from maskwright.rules.size_kinds import SIZES, VARYING, CallSizes

NEAR = 1024  # times a size that the user has launched
_MOST_ROWS = 1 << 24  # of one tensor, over its batch and its lengths
_MOST_LANES = 1 << 16  # of a tile that spans a whole axis
_SLICES = 4  # a view is taken to be cut from a tensor this many times as wide, or as it was


def large_calls(
    sizes: CallSizes, real: Launch | None, memory: int, grid: Sequence[int]
) -> Iterator[Calls]:
    """First with the model's sizes of a real launch, and then with those of a large model."""
    kinds, values = sizes.kinds, {**sizes.values, **(dict(_launched(sizes, real)) if real else {})}
    symbols = [symbol for symbol in values if symbol not in sizes.equal]
    varying = [s for kind in VARYING for s in symbols if kinds.get(s) == kind]
    following = [s for s in symbols if s not in kinds and _follows(s)]
    fixed = {s: values[s] for s in symbols if s not in (*varying, *following)}
    conditions = [*sizes.conditions, *_gaps(sizes, values)]
    conditions += (
        sizes.own(n).at_most(most) for n, most in zip(sizes.origins.grid, grid, strict=True)
    )
    for name, size in sizes.origins.integers.items():
        tile = sizes.own(size).atom
        is_tile = name in sizes.origins.constexprs and tile and tile.op == "next_power_of_2"
        if tile and is_tile and tile.args[0].symbols.isdisjoint(fixed):
            conditions.append(tile.args[0].at_most(_MOST_LANES))
    spans = {view.buffer: span_of(layout) * view.itemsize for view, layout in sizes.layouts}
    conditions.append(total(spans.values()).at_most(memory))
    for symbol in varying:
        most = max(SIZES[kinds[symbol]][1], values[symbol] * NEAR if real else 0)
        conditions.append(sizes.wholes.get(symbol, Size.of(symbol)).at_most(most))
    for _, layout in sizes.layouts:
        rows = product(Size.of(s) for s in varying if s in product(layout.shape).symbols)
        conditions.append(rows.at_most(max(_MOST_ROWS, rows.value(values) * NEAR if real else 0)))
    for name, role in sizes.roles.items():
        most = SIZES["rows" if role.kind == "indices" else "length"][1]
        for size, limit in ((largest_of(name, role), most), (end_of(name, role), SIZES["rows"][1])):
            if size.atom in values:
                conditions.append(size.at_most(max(limit, size.value(values) * NEAR)))
    strides = {s: values[s] for s in following if ".stride(" in s}
    if real:
        yield Calls(fixed, strides | {s: values[s] for s in varying}, conditions)
    common = {s: max(values[s], SIZES[kinds[s]][0]) for s in varying}
    yield Calls(_large_model(sizes, fixed), common | strides, conditions)


def _follows(symbol: Atom) -> bool:
    """Whether it is a stride, a grid or the contents of an index tensor, which go with sizes."""
    return symbol.startswith(GRID) or symbol.endswith((".max()", "[-1]")) or ".stride(" in symbol


def _launched(sizes: CallSizes, real: Launch) -> Iterator[tuple[Atom, int]]:
    """The values that a real launch gives to the symbols."""
    numbers = {a.name: a.value for a in real.arguments if type(a) is Scalar} | dict(real.constants)
    pairs = [(sizes.own(size), numbers.get(n)) for n, size in sizes.origins.integers.items()]
    shapes = {view.name: view.shape for view in real.passed}
    for view, layout in sizes.layouts:
        if len(shape := shapes.get(view.name, ())) == len(layout.shape):
            pairs += zip(layout.shape, shape, strict=True)
    for size, number in pairs:
        if size.atom and not size.atom.op and type(number) is int and number > 0:
            yield size.atom, number


def _gaps(sizes: CallSizes, values: Mapping[Atom, int]) -> Iterator[Condition]:
    """That a stride which is a symbol stays in proportion to the axes inside it."""
    for view, layout in sizes.layouts:
        inner = Size.of(1)
        for axis in sorted(range(len(view.shape)), key=lambda at: (view.strides[at], -at)):
            stride = layout.strides[axis]
            if stride.atom and ".stride(" in stride.atom:
                times = max(-(-stride.value(values) // max(inner.value(values), 1)), _SLICES)
                yield from (stride.at_least(inner), stride.at_most(inner * times))
            inner = stride * layout.shape[axis] if stride.terms else inner


def _large_model(sizes: CallSizes, fixed: Mapping[Atom, int]) -> dict[Atom, int]:
    """Each size is raised towards a common one, as far as the wrapper allows."""
    found = dict(fixed)
    named = ((size, kind) for size, kind in sizes.named.items() if kind and kind not in VARYING)
    limits = [size.at_most(SIZES[kind][0]) for size, kind in named]
    wholes = ((size, sizes.kinds.get(symbol)) for symbol, size in sizes.wholes.items())
    limits += (size.at_most(SIZES[kind][0]) for size, kind in wholes if kind)
    tests = [
        c for c in (*sizes.conditions, *limits) if c.symbols <= found.keys() and c.holds(found)
    ]
    for symbol in (each for each in fixed if each in sizes.kinds):
        larger = (SIZES[sizes.kinds[symbol]][0] >> halvings for halvings in range(12))
        allowed = (n for n in larger if all(c.holds({**found, symbol: n}) for c in tests))
        found[symbol] = max(found[symbol], next(allowed, 0))
    return found
