"""What a function's syntax says of the names that are visible at one place in it."""

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property

_PURE_CALLS = {"arange", "program_id", "num_programs", "cdiv", "to", "cast", "minimum", "min"}


class Scope:
    def __init__(self, function: ast.FunctionDef, place: ast.expr | ast.stmt) -> None:
        self.function = function
        self.parameters = [n.arg for n in ast.walk(function.args) if isinstance(n, ast.arg)]
        self.enclosing: list[ast.stmt] = []  # outermost first; the last is the place's statement
        self._earlier: list[ast.stmt] = []  # those that run before it, outside the enclosing ones
        block = function.body
        while statement := next((s for s in block if _contains(s, place)), None):
            self._earlier += block[: block.index(statement)]
            self.enclosing.append(statement)
            blocks = (getattr(statement, part, []) for part in ("body", "orelse"))
            block = next((b for b in blocks if any(_contains(s, place) for s in b)), [])

    @property
    def loops(self) -> list[ast.For]:
        return [each for each in self.enclosing[:-1] if isinstance(each, ast.For)]

    @cached_property
    def names(self) -> list[str]:
        """The names that are certain to have a value here."""
        held = {
            ast.dump(outer.test)
            for outer, inner in zip(self.enclosing, self.enclosing[1:], strict=False)
            if isinstance(outer, ast.If) and inner in outer.body
        }
        counters = [name for loop in self.loops for name in _stored(loop.target)]
        return list(dict.fromkeys([*self.parameters, *counters, *_bound(self._earlier, held)]))

    @cached_property
    def globals(self) -> list[str]:
        """The names from outside the function that it computes with."""
        own = {*self.parameters, *_stored(self.function)}
        operands = (
            operand
            for statement in self.function.body
            for node in ast.walk(statement)
            if isinstance(node, ast.BinOp | ast.Compare)
            for operand in ast.iter_child_nodes(node)
        )
        names = (each.id for each in operands if isinstance(each, ast.Name))
        return list(dict.fromkeys(name for name in names if name not in own))

    def definitions(self, name: str) -> list[ast.expr]:
        """The expressions that may give a name its value here, the last to run first."""
        return self._definitions.get(name, [])

    def sources(self, expression: ast.expr) -> list[ast.expr]:
        """An expression, then the definitions of the names in it, and so on."""
        found, seen = [expression], set()
        for each in found:
            for name in names_in(each):
                if name not in seen:
                    seen.add(name)
                    found += self.definitions(name)
        return found

    def names_behind(self, expression: ast.expr) -> set[str]:
        return {name for each in self.sources(expression) for name in names_in(each)}

    def can_repeat(self, expression: ast.expr) -> bool:
        """Whether an expression from elsewhere in the function may be written here too."""
        for node in ast.walk(expression):
            if isinstance(node, ast.Call) and called_name(node) not in _PURE_CALLS:
                return False
        return self._out_of_reach.isdisjoint(names_in(expression))

    def written_out(self, expression: ast.expr) -> ast.expr:
        """The expression, with names that are assigned further down replaced by their values."""
        return _Inliner(self._to_come).visit(parse(ast.unparse(expression)))  # type: ignore[no-any-return]

    @cached_property
    def _definitions(self) -> dict[str, list[ast.expr]]:
        found: dict[str, list[ast.expr]] = {}
        for statement in (*self._earlier, *self.loops[:1]):
            for name, value in _assignments(statement):
                replaces = isinstance(statement, ast.Assign) and name not in names_in(value)
                kept = [] if replaces else found.get(name, [])
                found[name] = kept if value in kept else [value, *kept]
        return found

    @cached_property
    def _out_of_reach(self) -> set[str]:
        return set(_stored(self.function)) - set(self.names)

    @cached_property
    def _to_come(self) -> dict[str, ast.expr]:
        pairs = list(_assignments(self.function))
        names = list(_stored(self.function))
        return {n: value for n, value in pairs if n in self._out_of_reach and names.count(n) == 1}


class _Inliner(ast.NodeTransformer):
    def __init__(self, values: dict[str, ast.expr]) -> None:
        self._values = values

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self._values:
            return node
        rest = {name: value for name, value in self._values.items() if name != node.id}
        inlined: ast.AST = _Inliner(rest).visit(parse(ast.unparse(self._values[node.id])))
        return inlined


def parse(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def names_in(node: ast.AST) -> list[str]:
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]


def called_name(call: ast.Call) -> str:
    function = call.func
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def _contains(statement: ast.stmt, place: ast.expr | ast.stmt) -> bool:
    if not statement.lineno <= place.lineno <= (statement.end_lineno or 0):
        return False
    return any(node is place for node in ast.walk(statement))


def _stored(node: ast.AST) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
            yield each.id


def _bound(statements: Iterable[ast.stmt], held: set[str]) -> list[str]:
    """The names that the statements always assign, given some conditions that hold."""
    names: list[str] = []
    for statement in statements:
        if isinstance(statement, ast.If):
            taken, other = _bound(statement.body, held), _bound(statement.orelse, held)
            names += [name for name in taken if name in other or ast.dump(statement.test) in held]
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            names += _stored(statement)
    return names


def _assignments(within: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    for node in ast.walk(within):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                pairs = list(zip(target.elts, node.value.elts, strict=False))
            else:
                pairs = [(target, node.value)]
            yield from ((name, value) for part, value in pairs for name in _stored(part))
