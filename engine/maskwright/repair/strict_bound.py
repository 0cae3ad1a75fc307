"""Turns `<=` into `<`, or `>=` into `>`, where a mask lets one lane too many through."""

import ast
from collections.abc import Iterator

from maskwright.model.report import Edit, Fix, Span
from maskwright.repair import access_call
from maskwright.repair.proof import keeps_work, prove
from maskwright.repair.scope import Scope
from maskwright.repair.site import FaultySite

_INCLUSIVE = {ast.LtE: "<=", ast.GtE: ">="}


def strict_bound(site: FaultySite) -> Fix | None:
    tests = list(_inclusive_tests(site))
    # Each alone; then all the upper bounds, as when the same slip is made on every axis.
    uppers = [each for each in tests if each[1].text == "<"]
    for chosen in [*([each] for each in tests), *[uppers] * (len(uppers) > 1)]:
        edits = tuple(edit for _, edit in chosen)
        results = prove(site, edits).results
        if results and all(keeps_work(site, result) for result in results):
            where = " and ".join(f"`{ast.unparse(test)}`" for test, _ in chosen)
            return Fix(f"Use `{edits[0].text}` in {where}", edits)
    return None


def _inclusive_tests(site: FaultySite) -> Iterator[tuple[ast.Compare, Edit]]:
    scope = Scope(site.function, site.call)
    mask = access_call.argument(site, "mask")
    # A branch around the access bounds it as a mask does.
    branches = [each.test for each in scope.enclosing if isinstance(each, ast.If | ast.While)]
    sources = (source for root in (mask, *branches) if root for source in scope.sources(root))
    for node in dict.fromkeys(node for source in sources for node in ast.walk(source)):
        symbol = _INCLUSIVE.get(type(node.ops[0])) if isinstance(node, ast.Compare) else None
        if isinstance(node, ast.Compare) and symbol and (span := _operator(site, node, symbol)):
            yield node, Edit(span, symbol[0])


def _operator(site: FaultySite, test: ast.Compare, symbol: str) -> Span | None:
    left, right = site.source.span(test.left), site.source.span(test.comparators[0])
    for line in range(left.end_line, right.line + 1):
        start = left.end_column - 1 if line == left.end_line else 0
        at = site.source.line(line)[start:].partition("#")[0].find(symbol)
        if at >= 0:
            return Span(left.path, line, start + at + 1, line, start + at + 1 + len(symbol))
    return None
