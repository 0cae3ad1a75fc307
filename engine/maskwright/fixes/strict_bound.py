"""Turns `<=` into `<`, or `>=` into `>`, where a mask lets one lane too many through."""

import ast
from collections.abc import Iterator

from maskwright.analysis.masks import FALSE
from maskwright.fixes import calls
from maskwright.fixes.lanes import lanes_of, loses_work
from maskwright.fixes.proof import Recheck, attempt, lost_only_faults
from maskwright.fixes.scope import Scope
from maskwright.fixes.site import Site
from maskwright.ir.flatten import kernel_of
from maskwright.report.model import Edit, Fix, Span

_INCLUSIVE = {ast.LtE: "<=", ast.GtE: ">="}


def strict_bound(site: Site) -> Fix | None:
    tests = list(_inclusive_tests(site))
    # Each alone; then all the upper bounds, as when the same slip is made on every axis.
    uppers = [each for each in tests if each[1].text == "<"]
    for chosen in [*([each] for each in tests), *[uppers] * (len(uppers) > 1)]:
        edits = tuple(edit for _, edit in chosen)
        results = attempt(site, edits).results
        if results and all(_keeps_work(site, result) for result in results):
            where = " and ".join(f"`{ast.unparse(test)}`" for test, _ in chosen)
            return Fix(f"Use `{edits[0].text}` in {where}", edits)
    return None


def _inclusive_tests(site: Site) -> Iterator[tuple[ast.Compare, Edit]]:
    scope = Scope(site.function, site.call)
    mask = calls.argument(site, "mask")
    # A branch around the access bounds it as a mask does.
    branches = [each.test for each in scope.enclosing if isinstance(each, ast.If | ast.While)]
    sources = (source for root in (mask, *branches) if root for source in scope.sources(root))
    for node in dict.fromkeys(node for source in sources for node in ast.walk(source)):
        symbol = _INCLUSIVE.get(type(node.ops[0])) if isinstance(node, ast.Compare) else None
        if isinstance(node, ast.Compare) and symbol and (span := _operator(site, node, symbol)):
            yield node, Edit(span, symbol[0])


def _operator(site: Site, test: ast.Compare, symbol: str) -> Span | None:
    left, right = site.source.span(test.left), site.source.span(test.comparators[0])
    for line in range(left.end_line, right.line + 1):
        start = left.end_column - 1 if line == left.end_line else 0
        at = site.source.line(line)[start:].partition("#")[0].find(symbol)
        if at >= 0:
            return Span(left.path, line, start + at + 1, line, start + at + 1 + len(symbol))
    return None


def _keeps_work(site: Site, result: Recheck) -> bool:
    """Other accesses may share the mask, so each one that changed is looked at."""
    for index, pair in enumerate(result.accesses()):
        if lost_only_faults(*pair):
            continue
        before, after = (
            lanes_of(launch, kernel_of(launch.ir).accesses[index], site.clock)
            for launch in (result.before.launch, result.launch)
        )
        kept = {(lanes.when, lanes.view): lanes.active for lanes in after}
        if loses_work([(lanes, kept.get((lanes.when, lanes.view), FALSE)) for lanes in before]):
            return False
    return True
