"""Gives an access a mask, or extends the one that it has."""

import ast
from collections.abc import Callable, Iterator
from functools import cache

from maskwright.fixes import calls, candidates, filler
from maskwright.fixes.address import Address
from maskwright.fixes.choice import Choice, Chooser
from maskwright.fixes.condition import Condition, conjunction
from maskwright.fixes.evidence import Evidence
from maskwright.fixes.probe import Probed, probe
from maskwright.fixes.proof import lost_only_faults, prove
from maskwright.fixes.scope import Scope
from maskwright.fixes.site import Site
from maskwright.fixes.trial import Trial
from maskwright.fixes.vocabulary import Vocabulary
from maskwright.report.model import Edit, Fix

# These bind less tightly than `&`, or are clearer in parentheses beside it.
_LOOSE = (ast.Compare, ast.BoolOp, ast.IfExp, ast.BinOp)


def add_mask(site: Site, only_authors: bool = False) -> Fix | None:
    """With `only_authors`, no mask is built that the author has not written somewhere."""
    pointer = calls.argument(site, "pointer")
    scope = Scope(site.function, site.call)
    if (
        not pointer
        or "mask" not in calls.parameters(site)
        or isinstance(scope.enclosing[-1], ast.While)
    ):
        return None
    words = Vocabulary(scope, pointer)
    accesses = probe(site, site.example.checked, words.everything)
    if not accesses:
        return None
    address = Address(accesses[site.example.index])
    evidence = Evidence(site, address, words, site.view)
    stated = list(candidates.stated(address, words))
    # Building conditions costs more than all else, and the author's own often do.
    fix = _search(site, accesses, [each for each in stated if evidence.is_authors(each)], evidence)
    if fix or only_authors or site.remark:
        return fix
    return _search(
        site, accesses, [*stated, *candidates.built(address, words, site.view)], evidence
    )


def _search(
    site: Site, accesses: dict[int, Probed], conditions: list[Condition], evidence: Evidence
) -> Fix | None:
    if not conditions:
        return None
    trial = Trial(accesses.values(), conditions, site.clock)
    x, y, z = (size - 1 for size in site.example.checked.launch.grid)
    trial.focus({(0, 0, 0), (x, y, z), site.fault.program})
    proven = cache(lambda mask: _prove(site, mask, trial))
    for choice in Chooser(trial, evidence).choices():
        if fix := proven(choice.conditions):
            return None if _is_ambiguous(site, choice, proven) else fix
    return None


def _is_ambiguous(
    site: Site, choice: Choice, proven: Callable[[tuple[Condition, ...]], Fix | None]
) -> bool:
    for meant, rival in choice.ties:
        if proven(tuple(rival if each is meant else each for each in choice.conditions)):
            first, second = (ast.unparse(each.spelled()) for each in (meant, rival))
            site.remark = (
                f"no fix is offered: `{first}` and `{second}` both fit every known launch, "
                "and nothing shows which is meant"
            )
            return True
    return False


def _prove(site: Site, conditions: tuple[Condition, ...], trial: Trial) -> Fix | None:
    written = _write(site, conditions)
    results = written and prove(site, written.edits)
    if not results:
        return None
    for result in results:
        here = site.indices.get(result.before, [])
        pairs = list(result.accesses())
        if all(lost_only_faults(*pairs[index]) for index in here):
            continue
        own = trial
        if result.before is not site.example.checked:
            accesses = probe(site, result.before, (text for c in conditions for text in c.probes))
            own = Trial(accesses.values(), conditions, site.clock)
            if not accesses or len(own.usable) < len(conditions):
                return None
        if not own.is_harmless(*conditions):
            return None
    return written


def _write(site: Site, conditions: tuple[Condition, ...]) -> Fix | None:
    tests = [each.spelled() for each in conditions]
    text, old = conjunction(tests), calls.argument(site, "mask")
    is_new = calls.is_absent(old)
    values = {"mask": text} if is_new else {}
    if "other" in calls.parameters(site) and calls.is_absent(calls.argument(site, "other")):
        needs = filler.fillers(site)
        if len(needs) > 1:
            site.remark = (
                f"the mask `{text}` fits, but no one `other=` is neutral for all that the value "
                "feeds; mask the load, and give each reduction its own `where`"
            )
            return None
        if needs or is_new:
            values["other"] = filler.spell(site, needs.pop() if needs else "zero")
    edits = calls.with_arguments(site, values)
    if is_new or not old:
        return Fix(f"Add `mask={text}`", tuple(edits))
    return Fix(f"Extend the mask with `{text}`", _merged([*_extension(site, old, tests), *edits]))


def _extension(site: Site, old: ast.expr, tests: list[ast.expr]) -> Iterator[Edit]:
    is_and = isinstance(old, ast.BinOp) and isinstance(old.op, ast.BitAnd)
    needs_parentheses = isinstance(old, _LOOSE) and not is_and
    if needs_parentheses:
        yield calls.insertion(site.source, old, "(", after=False)
    tail = conjunction([ast.Name(""), *tests])
    yield calls.insertion(site.source, old, ")" * needs_parentheses + tail)


def _merged(edits: list[Edit]) -> tuple[Edit, ...]:
    """Insertions at one place as one, so that their order is not left to the editor."""
    texts = dict.fromkeys((edit.span for edit in edits), "")
    for edit in edits:
        texts[edit.span] += edit.text
    return tuple(Edit(span, text) for span, text in texts.items())
