"""Writes conditions into an access as its mask."""

import ast
from collections.abc import Iterator, Sequence

from maskwright.model.report import Edit, Fix
from maskwright.repair import access_call, padding
from maskwright.repair.condition import Condition, conjunction
from maskwright.repair.site import FaultySite

# These bind less tightly than `&`, or are clearer in parentheses beside it.
_LOOSE = (ast.Compare, ast.BoolOp, ast.IfExp, ast.BinOp)


def write_mask(site: FaultySite, conditions: Sequence[Condition]) -> Fix:
    old = access_call.argument(site, "mask")
    present = set(map(ast.dump, _conjuncts(old))) if old else set()
    tests = [each.spelled() for each in conditions]
    tests = [test for test in tests if ast.dump(test) not in present] or tests
    text = conjunction(tests)
    is_new = access_call.is_absent(old)
    values = {"mask": text} if is_new else {}
    needs = needs_of_other(site)
    if needs or (is_new and lacks_other(site)):
        values["other"] = padding.spell(site, min(needs, default="zero"))
    edits = access_call.with_arguments(site, values)
    added = ", ".join(map("=".join, values.items()))
    if is_new or not old:
        return Fix(f"Add `{added}`", tuple(edits))
    title = f"Extend the mask with `{text}`" + (f" and add `{added}`" if added else "")
    return Fix(title, _merged([*_extension(site, old, tests), *edits]))


def _conjuncts(mask: ast.expr) -> list[ast.expr]:
    if isinstance(mask, ast.BinOp) and isinstance(mask.op, ast.BitAnd):
        return [*_conjuncts(mask.left), *_conjuncts(mask.right)]
    return [mask]


def needs_of_other(site: FaultySite) -> set[padding.Padding]:
    """What `other=` must be for each use of the load; empty if there is none to choose."""
    return padding.paddings(site) if site.faults and lacks_other(site) else set()


def lacks_other(site: FaultySite) -> bool:
    return "other" in access_call.parameters(site) and access_call.is_absent(
        access_call.argument(site, "other")
    )


def _extension(site: FaultySite, old: ast.expr, tests: list[ast.expr]) -> Iterator[Edit]:
    is_and = isinstance(old, ast.BinOp) and isinstance(old.op, ast.BitAnd)
    needs_parentheses = isinstance(old, _LOOSE) and not is_and
    if needs_parentheses:
        yield access_call.insertion(site.source, old, "(", after=False)
    tail = conjunction([ast.Name(""), *tests])
    yield access_call.insertion(site.source, old, ")" * needs_parentheses + tail)


def _merged(edits: list[Edit]) -> tuple[Edit, ...]:
    """Insertions at one place as one, so that their order is not left to the editor."""
    texts = dict.fromkeys((edit.span for edit in edits), "")
    for edit in edits:
        texts[edit.span] += edit.text
    return tuple(Edit(span, text) for span, text in texts.items())
