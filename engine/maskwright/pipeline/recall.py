"""Analyses a launch, or recalls the facts of one that was equal in all that analysis read."""

import hashlib
import pickle
from collections.abc import Iterable
from typing import NamedTuple

from maskwright.analysis import analyse
from maskwright.analysis.facts import LaunchFacts
from maskwright.ir.locations import code_digest
from maskwright.launch import Descriptor, Launch, Unavailable, View
from maskwright.memo import Memo


class Recalled(NamedTuple):
    facts: LaunchFacts
    key: str  # equal for launches with equal facts
    fresh: bool


def facts_of(launch: Launch, memo: Memo, budget_s: float) -> Recalled:
    form = "facts:" + _form_digest(launch, budget_s)
    # Which contents matter is known only after an analysis, so the form remembers that.
    if (read := memo.get(form)) is not None:
        key = form + _contents_digest(launch, pickle.loads(read))
        if (stored := memo.get(key)) is not None:
            return Recalled(pickle.loads(stored), key, fresh=False)
    facts = analyse(launch, budget_s)
    key = form + _contents_digest(launch, facts.read)
    memo.put(form, pickle.dumps(facts.read))
    memo.put(key, pickle.dumps(facts))
    return Recalled(facts, key, fresh=True)


def _form_digest(launch: Launch, budget_s: float) -> str:
    """Covers everything in a launch but the tensors' contents."""
    sees_addresses = launch.exposed or "tt.ptr_to_int" in launch.ir
    aliases: dict[int, int] = {}

    def layout(view: View) -> tuple[object, ...]:
        alias = aliases.setdefault(id(view.buffer), len(aliases))
        where = view.address if sees_addresses else view.start
        return (view.name, view.dtype, view.shape, view.strides, where, view.buffer.nbytes, alias)

    parts: list[object] = [code_digest(launch.ir), launch.grid, budget_s]
    for argument in (*launch.arguments, *launch.exposed):
        if isinstance(argument, Descriptor):
            parts.append((layout(argument.base), argument.shape, argument.strides))
        else:
            parts.append(layout(argument) if isinstance(argument, View) else argument.value)
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _contents_digest(launch: Launch, read: Iterable[int]) -> str:
    digest = hashlib.sha256()
    views = launch.views
    for index in sorted(read):
        contents = views[index].buffer.contents()
        digest.update(f"|{index}|".encode())
        digest.update(
            contents.reason.encode() if isinstance(contents, Unavailable) else contents.digest
        )
    return digest.hexdigest()
