"""References that are written as `wrapper(x) == expression`, in a comment or by a test."""

import ast
import builtins
import copy
import inspect
import io
import re
import tokenize
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch

from maskwright.judging.outcomes import Side, Unfit
from maskwright.judging.references import Reference, defaults_of, require_defaults
from maskwright.model.call import Call
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import Span
from maskwright.recording.signatures import find, parameters_of
from maskwright.workspace.outline import Outline
from maskwright.workspace.text import SourceText

PREFIX = "# maskwright: reference "
_COMMENT = re.compile(r"#\s*maskwright:\s*reference\b:?\s*(.*?)\s*$")
_COMPARISON = re.compile(r"close|equal")
_CONVERSIONS = ("clone", "detach", "float", "double", "cpu", "to", "contiguous", "requires_grad_")
_USUAL = {"torch": torch, "F": torch.nn.functional}
Scope = Callable[[], Mapping[str, Any]]


class Equation(NamedTuple):
    left: ast.Call  # each argument is a name for it, or the literal that it must equal
    right: ast.expr

    @property
    def function(self) -> str:
        return ast.unparse(self.left.func)

    def reference(self, target: Any, scope: Scope, is_declared: bool, path: str = "") -> Reference:
        run = partial(self._run, parameters_of(target) or [], scope)
        side = Side(ast.unparse(self.right), run)
        equation = f"{ast.unparse(self.left)} == ({side.name})" * is_declared
        return Reference(side, is_declared, path=path, equation=equation)

    def patterns(self, parameters: list[inspect.Parameter]) -> dict[str, ast.expr]:
        by_position = zip((each.name for each in parameters), self.left.args, strict=False)
        return dict(by_position) | {each.arg or "": each.value for each in self.left.keywords}

    def _run(
        self, parameters: list[inspect.Parameter], scope: Scope, call: Call, values: dict[str, Any]
    ) -> Any:
        defaults, patterns = defaults_of(parameters), self.patterns(parameters)
        given = defaults | values
        used = {name: given[name] for name in _names(self.right) & given.keys()}
        require_defaults(call, defaults, {*patterns, *used})
        for name, pattern in patterns.items():
            if isinstance(pattern, ast.Name):
                used[pattern.id] = given[name]
            elif ast.literal_eval(pattern) != {**defaults, **call.arguments}[name]:
                raise Unfit(name)
        return eval(ast.unparse(self.right), {**_USUAL, **scope(), **used})


def comments_in(source: SourceText) -> Iterator[tuple[Span, str]]:
    lines = io.StringIO(source.text if "maskwright:" in source.text else "", newline=None)
    for token in tokenize.generate_tokens(lines.readline):
        if token.type == tokenize.COMMENT and (match := _COMMENT.match(token.string)):
            line, column = token.start
            yield Span(source.path, line, column + 1, line, column + match.end(1) + 1), match[1]


def declared(text: str, namespace: Mapping[str, Any]) -> Equation | Reason:
    """A comment's equation, or what is wrong with it."""
    try:
        parsed = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        return Why.REFERENCE_FORM()
    match parsed:
        case ast.Compare(left=ast.Call() as left, ops=[ast.Eq()], comparators=[right]):
            equation = Equation(left, right)
        case _:
            return Why.REFERENCE_FORM()
    if (target := find(namespace, equation.function)) is None:
        return Why.REFERENCE_UNDEFINED(equation.function)
    parameters = parameters_of(target) or []
    own, patterns = {each.name for each in parameters}, equation.patterns(parameters)
    if len(patterns) < len(left.args) + len(left.keywords) or not patterns.keys() <= own:
        return Why.REFERENCE_ARGUMENTS(equation.function)
    if not all(map(_is_pattern, patterns.values())):
        return Why.REFERENCE_FORM()
    unknown = _names(right) - _names(left) - own - {*namespace, *_USUAL, *vars(builtins)}
    return Why.REFERENCE_UNDEFINED(min(unknown)) if unknown else equation


def tested(outline: Outline, function: str) -> Iterator[Equation]:
    """From each comparison of a wrapper's result with something that its arguments give."""
    for scope in (each for each in ast.walk(outline.tree) if isinstance(each, ast.FunctionDef)):
        nodes = sorted(ast.walk(scope), key=lambda each: getattr(each, "lineno", 0))
        assigned: dict[str, ast.expr] = {}
        branches = [each for each in nodes if isinstance(each, ast.If | ast.Match)]
        for node in nodes:
            # Past a branch, what a name holds depends on the way that was taken.
            for branch in (b for b in branches if (b.end_lineno or 0) < getattr(node, "lineno", 0)):
                assigned |= {
                    name: ast.Name(name, ast.Load()) for name in _bound_in(branch) & assigned.keys()
                }
            branches = [b for b in branches if (b.end_lineno or 0) >= getattr(node, "lineno", 0)]
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    assigned[name] = value
                case ast.Assign(targets=[ast.Tuple(elts=parts)], value=ast.Call() as value):
                    assigned |= {each.id: value for each in parts if isinstance(each, ast.Name)}
                case ast.Call() if _COMPARISON.search(ast.unparse(node.func)):
                    sides = [a for a in node.args if not isinstance(a, ast.Constant)][:2]
                    for ours, theirs in zip(sides, sides[::-1], strict=True):
                        if found := _equation(ours, theirs, function, assigned, scope):
                            yield found


def _equation(
    ours: ast.expr,
    theirs: ast.expr,
    function: str,
    assigned: Mapping[str, ast.expr],
    scope: ast.FunctionDef,
) -> Equation | None:
    def source(node: ast.expr) -> ast.expr:
        """Before any copies and casts."""
        seen = set[str]()
        while True:
            match node:
                case ast.Call(func=ast.Attribute(value=inner, attr=name)) if name in _CONVERSIONS:
                    node = inner
                case ast.Name(id=name) if name not in seen and _is_copy(assigned.get(name)):
                    seen.add(name)
                    inner = source_of_copy(assigned[name])
                    node = inner if isinstance(inner, ast.Name) else node
                case _:
                    return node

    def source_of_copy(node: ast.expr) -> ast.expr:
        return source_of_copy(node.func.value) if _is_copy(node) else node  # type: ignore[attr-defined]

    left, right = (
        source_of_copy(assigned.get(getattr(n, "id", ""), n))
        for n in map(source_of_copy, (ours, theirs))
    )
    if not (isinstance(left, ast.Call) and f".{ast.unparse(left.func)}".endswith(f".{function}")):
        return None
    keywords = [ast.keyword(each.arg, source(each.value)) for each in left.keywords]
    left = ast.Call(ast.parse(function, mode="eval").body, list(map(source, left.args)), keywords)
    if not all(map(_is_pattern, (*left.args, *(each.value for each in keywords)))):
        return None
    given, opened = _names(left) - {function}, set[str]()

    class Inliner(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            if (origin := source(node)) is not node and getattr(origin, "id", "") in given:
                return origin
            if node.id in given or node.id in opened or node.id not in assigned:
                return node
            opened.add(node.id)
            found: ast.expr = self.visit(copy.deepcopy(assigned[node.id]))
            opened.remove(node.id)
            return found

    right = Inliner().visit(copy.deepcopy(right))
    local = {*assigned, *(each.arg for each in scope.args.args), function}
    is_closed = _names(right) & given and not _names(right) & local - given
    return Equation(left, right) if is_closed and not isinstance(right, ast.Name) else None


def free_names(equation: Equation) -> frozenset[str]:
    return frozenset(_names(equation.right) - _names(equation.left))


def _bound_in(node: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}


def _is_copy(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _CONVERSIONS


def _is_pattern(node: ast.expr) -> bool:
    try:
        return isinstance(node, ast.Name) or ast.literal_eval(node) is not NotImplemented
    except ValueError:
        return False


def _names(node: ast.AST) -> set[str]:
    """Without those that a comprehension or a lambda in it binds."""
    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    bound = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
    return names - bound - _bound_in(node)
