"""Lists the conditions that are about an access's own indices."""

import ast
from collections.abc import Iterator
from itertools import combinations
from math import prod
from typing import NamedTuple

from maskwright.analysis.symbolic.polynomials import Atom, Motion, Polynomial, plus, step_of
from maskwright.ir.ops import Op
from maskwright.model.launch import View
from maskwright.repair.address import Address, Limit
from maskwright.repair.condition import Condition, Placed
from maskwright.repair.scope import names_in, parse
from maskwright.repair.vocabulary import Vocabulary

_PLAIN = {Op.MAKE_RANGE, Op.ITERATION, Op.PROGRAM_ID, Op.LOAD, Op.DIVSI, Op.REMSI}


class _Index(NamedTuple):
    subject: Placed
    shift: str
    value: Polynomial


def stated(address: Address, words: Vocabulary) -> Iterator[Condition]:
    """The masks in scope and the comparisons elsewhere in the function, in each way that fits."""
    values = address.probed.values
    for text in dict.fromkeys([*words.names, *words.tests]):
        if text in values and values[text].type.bits == 1:
            test = parse(text)
            bound = isinstance(test, ast.Compare) and values.get(ast.unparse(test.comparators[0]))
            on_left = bool(bound and not bound.type.shape)
            for placed in _placements(address, text):
                condition = Condition(placed._replace(on_left=on_left), is_stated=True)
                if any(map(address.is_about, _limits(address, condition))):
                    yield condition


def built(address: Address, words: Vocabulary, view: View) -> Iterator[Condition]:
    """Each index against zero, and against each size that has a name."""
    bounds = list(_bounds(address, words, view))
    for subject, shift, value in _indices(address, words):
        if _has_memory_stride(address, words, view, f"{shift or 0} + ({subject.text})"):
            continue
        counts_down = shift in words.strides_done
        # A scatter to `position - 1` lacks the test that selects its lanes, not one for a sign.
        is_scatter = address.probed.access.kind == "store" and Op.LOAD in address.algebra.ops(value)
        if not (is_scatter and () in value):
            yield Condition(subject, shift=shift)
        if address.algebra.ops(address.algebra.varying(value)) - {Op.PARAM} == {Op.LOAD}:
            continue  # an index that is too large is bad data, and a mask would hide it
        own = {subject.text, shift, *words.ranges_behind(parse(subject.text))}
        for factors in bounds:
            condition = Condition(subject, False, shift, factors, counts_down)
            if own.isdisjoint(factors) and _is_plausible(address, words, view, condition):
                yield condition


def _is_plausible(address: Address, words: Vocabulary, view: View, condition: Condition) -> bool:
    [limit] = _limits(address, condition)
    if not limit or not address.is_about(limit) or not address.may_be_edge(limit, view):
        return False
    # A tile size that equals a tensor's size mostly does so by chance.
    is_tile = len(condition.factors) == 1 and condition.factors[0] in words.tiles
    return not is_tile or address.is_stated(limit) or address.is_pitch(limit)


def _limits(address: Address, condition: Condition) -> list[Limit | None]:
    return address.limits(condition.nodes(address.probed)[-1])


def _placements(address: Address, text: str) -> Iterator[Placed]:
    shape, tile = address.probed.values[text].type.shape, address.shape
    for axes in combinations(range(len(tile)), len(shape)):
        fits = (1,) if len(shape) == len(tile) else ()
        if all(size in (tile[axis], *fits) for size, axis in zip(shape, axes, strict=True)):
            yield Placed(text, axes, len(tile))


def _numbers(address: Address, texts: list[str]) -> list[str]:
    values = address.probed.values
    return [text for text in dict.fromkeys(texts) if text in values and values[text].type.bits > 1]


def _indices(address: Address, words: Vocabulary) -> list[_Index]:
    """The expressions that the address is linear in, each in its shortest spelling."""
    algebra, values = address.algebra, address.probed.values
    texts = _numbers(address, [*words.pieces, *words.names, *words.strides_done])
    texts.sort(
        key=lambda t: (
            not words.in_address.issuperset(names_in(parse(t))),
            not t.isidentifier(),
            len(t),
        )
    )
    scalars = [text for text in texts if not values[text].type.shape]
    alone = [
        _Index(placed, "", algebra.of(values[text], placed.axes))
        for text in texts
        for placed in _placements(address, text)
    ]
    alone = [index for index in alone if _is_index(address, index.value)]
    shifted = [
        _Index(subject, shift, plus(value, algebra.of(values[shift])))
        for subject, _, value in alone
        for shift in (scalars if subject.axes else ["1"] * (subject.text in words.counters))
        if shift in values and _is_shift(address, value, shift, words)
    ]
    distinct: dict[frozenset[object], _Index] = {}
    for index in (*alone, *shifted):
        if _is_index(address, index.value):
            distinct.setdefault(frozenset(index.value.items()), index)
    return list(distinct.values())


def _is_shift(address: Address, index: Polynomial, shift: str, words: Vocabulary) -> bool:
    value = address.algebra.of(address.probed.values[shift])
    is_own = shift in (*words.pieces, *words.strides_done, "1") or address.algebra.varying(value)
    return bool(is_own and value and index.keys().isdisjoint(value.keys() - {()}))


def _is_index(address: Address, value: Polynomial) -> bool:
    algebra = address.algebra
    lanes = {atom for term in value for atom in term if algebra.atoms[atom].op is Op.MAKE_RANGE}
    varying = algebra.varying(value)
    # One tile axis with its stride left off: a bound on a sum of several would miss a row's end.
    is_bare = not lanes or any(term == (*lanes,) and value[term] > 0 for term in value)
    atoms = (algebra.atoms[atom] for term in varying for atom in term)
    # Where a tile starts may be worked out in any way, as in a swizzle.
    is_plain = all(
        (lanes and Op.MAKE_RANGE not in atom.within) or _is_plain(atom)
        for atom in atoms
        if atom.motion == Motion.MOVING
    )
    return bool(varying and is_bare and is_plain and step_of(address.whole, value))


def _is_plain(atom: Atom) -> bool:
    """Whether an index is not clamped, searched for or rounded, and so may be masked."""
    return atom.op in _PLAIN and atom.within.isdisjoint(
        (Op.CARRIED, Op.RESULT, Op.FPTOSI, Op.FPTOUI)
    )


def _bounds(address: Address, words: Vocabulary, view: View) -> Iterator[tuple[str, ...]]:
    """Single sizes, and the products of sizes that make up some axes of the tensor."""
    algebra, values = address.algebra, address.probed.values
    texts = [
        text
        for text in _numbers(address, [*words.names, *words.bounds])
        if not values[text].type.shape and names_in(parse(text)) and "stride" not in text.lower()
    ]
    yield from ((text,) for text in texts if not _is_loaded_index(address, text))
    named = [text for text in texts if text.isidentifier()]
    numbers = _numbers(address, named + words.literals)
    sizes = {text: algebra.number(algebra.of(values[text])) or 0 for text in numbers}
    shape = [size for size in view.shape if size > 1]
    axes = [sorted(shape[a:b]) for a, b in combinations(range(len(shape) + 1), 2)]
    for count in (2, 3):
        for factors in combinations([text for text, size in sizes.items() if size > 1], count):
            parts = sorted(sizes[text] for text in factors)
            is_everything = factors[-1] in named and prod(parts) == prod(shape)
            if factors[0] in named and (parts in axes or is_everything):
                yield factors


def _is_loaded_index(address: Address, text: str) -> bool:
    value = address.algebra.of(address.probed.values[text])
    is_loaded = any(address.algebra.motion(term) == Motion.DATA for term in value)
    return is_loaded and step_of(address.whole, value) is not None


def _has_memory_stride(address: Address, words: Vocabulary, view: View, text: str) -> bool:
    """Whether an expression multiplies by a stride of the tensor, and so is no index."""
    names = [name for name in words.scope.names_behind(parse(text)) if "stride" in name.lower()]
    values = (address.algebra.of(address.probed.values[name]) for name in _numbers(address, names))
    return any(1 < (address.algebra.number(value) or 0) in view.strides for value in values)
