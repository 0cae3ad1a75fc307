"""What each size of a traced call stands for, and how large such sizes get in production."""

import re
from functools import cached_property
from typing import Literal

from maskwright.analysis.proofs.equalities import replacements
from maskwright.launches.evidence.names import preferred
from maskwright.model.launch import View
from maskwright.model.results import AnalysedLaunch
from maskwright.model.sizes import Atom, Condition, Size
from maskwright.model.traces import SymbolicLayout, is_free

# `rows` is an outermost axis whose name tells nothing, and `inner` such an axis in the middle.
Kind = Literal[
    "inner", "batch", "length", "rows", "heads", "experts", "head size", "width", "vocabulary"
]
VARYING: tuple[Kind, ...] = ("inner", "batch", "length", "rows")  # a model fixes the others
# For each kind, a size that is common, and the largest that is not absurd.
SIZES: dict[Kind, tuple[int, int]] = {
    "inner": (64, 1 << 14),
    "batch": (32, 1 << 14),
    "length": (8192, 1 << 20),
    "rows": (8192, 1 << 22),
    "heads": (32, 128),
    "experts": (256, 512),
    "head size": (128, 512),
    "width": (4096, 1 << 16),
    "vocabulary": (1 << 17, 1 << 18),
}
_NAMED: dict[str, Kind | None] = {
    r"(block|chunk|tile|page|group)_?(size|len|[a-z])$|^block|^page$|per_|top_?k|rank": None,
    r"(head|rot\w*|rope|nope)_?(dim|size)|^(d_?head|hd|d_?[kv]|d_?state)$": "head size",
    r"^[tls](_?(q|k|kv))?$|^n_?(q|k|kv|ctx)$": "length",
    r"rows$|^m$": "rows",
    r"vocab|classes": "vocabulary",
    r"^(n_?|num_)?experts$|^e$": "experts",
}
_LIMITS = re.compile(r"max|cache|pool|state|table|slot|window|buf|capacity", re.IGNORECASE)


class CallSizes:
    """The sizes of the call behind a traced launch, with those that are equal spelled alike."""

    def __init__(self, checked: AnalysedLaunch) -> None:
        origins, premises = checked.launch.origins, checked.premises
        assert origins and premises
        self.launch, self.origins, self.roles = checked.launch, origins, premises.roles
        self.values = {**premises.values, **origins.values}
        given = [*premises.conditions, *origins.path]
        self._given = set(self.values)
        self.equal = replacements(given, self.values)
        own = (each.substituted(self.equal) for each in given)
        self.conditions: list[Condition] = [c for c in dict.fromkeys(own) if c.symbols]

    def own(self, size: Size) -> Size:
        return size.substituted(self.equal)

    @cached_property
    def layouts(self) -> list[tuple[View, SymbolicLayout]]:
        found = ((view, self.origins.layouts.get(view.name)) for view in self.launch.passed)
        return [
            (
                view,
                layout._replace(
                    shape=(*map(self.own, layout.shape),), strides=(*map(self.own, layout.strides),)
                ),
            )
            for view, layout in found
            if layout
        ]

    @cached_property
    def names(self) -> list[tuple[str, Size]]:
        """The host code's names for sizes, then the kernel's."""
        named = (*self.origins.names, *self.origins.integers.items())
        return [(name, self.own(size)) for name, size in named]

    @cached_property
    def named(self) -> dict[Size, Kind | None]:
        """The sizes whose names tell their kind, or that they are of none."""
        found: dict[Size, Kind | None] = {}
        for name, size in self.names:
            for kind in _kinds_named(name)[:1] if "stride" not in name.lower() else ():
                first = found.setdefault(size, kind)
                # A made-up tensor of too low a rank gives one axis the names of two.
                is_clash = first in VARYING and kind and kind not in VARYING
                found[size] = None if is_clash else first
        return found

    @cached_property
    def kinds(self) -> dict[Atom, Kind]:
        """By name, or else by the axes that a symbol is the size of."""
        found = {self.symbol_of(size): kind for size, kind in self.named.items()}
        shapes = [layout.shape for view, layout in self.layouts if not _is_table(view)]
        heads = {s for size, kind in self.named.items() if kind == "heads" for s in size.symbols}
        for shape in (each for each in shapes if len(each) > 1):
            last = self.symbol_of(shape[-1])
            is_head = len(shape) > 3 or any(size.symbols & heads for size in shape[:-1])
            if found.setdefault(last, "width") == "width" and is_head:
                found[last] = "head size"
        for _, layout in self.layouts:
            if (role := self.roles.get(layout.source)) and role.kind in ("offsets", "lengths"):
                found |= dict.fromkeys(layout.shape[0].symbols - found.keys(), "batch")
        for _, layout in self.layouts:
            for symbol in sorted(layout.shape[0].symbols) if layout.shape else ():
                if ".shape[0]" in symbol:
                    found.setdefault(symbol, "rows")
        integers = self.origins.integers.items()
        compiled = (self.own(size) for name, size in integers if name in self.origins.constexprs)
        pinned = {symbol for size in compiled for symbol in size.symbols}
        for symbol in sorted({s for shape in shapes for size in shape for s in size.symbols}):
            found.setdefault(
                symbol, "inner" if ".shape[" in symbol and symbol not in pinned else None
            )
        if heads:  # among heads, a width that no tensor shows to be the model's is a head's
            rows = (s[-1] for s in shapes if len(s) == 2 and self.named.get(s[-1]) == "width")
            wide = set(map(self.symbol_of, rows))
            found |= {s: "head size" for s, k in found.items() if k == "width" and s not in wide}
        return {
            s: k
            for s, k in found.items()
            if s and k and self.symbol_of(self.wholes.get(s, Size.of(s)))
        }

    @cached_property
    def wholes(self) -> dict[Atom, Size]:
        """For a symbol that is the quotient of a size by what must divide it, that size."""
        return {
            s: size
            for size in self.equal.values()
            for s in size.factors
            if not s.op and s not in self._given
        }

    def symbol_of(self, size: Size) -> Atom | None:
        """The one symbol that sets a size, where an argument sets that."""
        if size.atom:
            return None if size.atom.op or is_free(size) else size.atom
        return next((symbol for symbol, whole in self.wholes.items() if whole == size), None)

    @cached_property
    def per_call(self) -> set[Atom]:
        """The symbols that are named as a batch size, a count of tokens or a length.

        Largest lengths are left out, as a model or a server fixes those.
        """
        limits = {size for name, size in self.names if _LIMITS.search(name)}
        named = (
            size for size, kind in self.named.items() if kind in VARYING and size not in limits
        )
        symbols = {symbol for size in named for symbol in size.symbols}
        return {each for each in symbols if self.kinds.get(each) in VARYING and ".shape[" in each}


def _is_table(view: View) -> bool:
    return view.dtype in ("int32", "int64")


def _kinds_named(name: str) -> list[Kind | None]:
    """The likeliest first."""
    found = [kind for words, kind in _NAMED.items() if re.search(words, name, re.IGNORECASE)]
    return [*found, *filter(None, [preferred("axis", name)])]
