"""The kernels and memory accesses that a file's syntax shows."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from maskwright.model.facts import AccessKind
from maskwright.model.report import Span
from maskwright.workspace.text import SourceText

_OPS: dict[str, AccessKind] = {
    "load": "load",
    "load_tensor_descriptor": "load",
    "store": "store",
    "store_tensor_descriptor": "store",
    "scatter": "store",
}
_ATOMICS = {
    f"atomic_{op}"
    for op in ("add", "and", "cas", "load", "max", "min", "or", "poll", "store", "xchg", "xor")
}


@dataclass(frozen=True)
class AccessCall:
    node: ast.Call
    span: Span
    op: AccessKind
    certain: bool  # a method such as `.load` may instead be the user's own, or on shared memory


@dataclass(frozen=True, eq=False)
class JitFunction:
    """A kernel or a helper."""

    node: ast.FunctionDef
    span: Span  # its name
    accesses: tuple[AccessCall, ...]

    @property
    def name(self) -> str:
        return self.node.name


class Outline:
    def __init__(self, source: SourceText) -> None:
        """Raises SyntaxError."""
        self.source = source
        self.tree = ast.parse(source.text, source.path)
        self._trees = [self.tree, *embedded_modules(self.tree, source)]
        self._statements = [s for tree in self._trees for s in _statements(tree.body)]
        self.imports = dict(_imported_names(self._statements))

    @cached_property
    def functions(self) -> list[JitFunction]:
        """The functions that Triton compiles, in source order."""
        defined = (s for s in self._statements if isinstance(s, ast.FunctionDef))
        found = [self._describe(node) for node in defined if self._is_jit(node)]
        return sorted(found, key=lambda function: function.span)

    @cached_property
    def helpers(self) -> set[JitFunction]:
        """The compiled functions that this file's others refer to, or that only compute a value."""
        mentioned = {
            node.id
            for function in self.functions
            for statement in function.node.body
            for node in ast.walk(statement)
            if isinstance(node, ast.Name) and node.id != function.name
        }
        return {
            function
            for function in self.functions
            if (function.name in mentioned or _only_computes(function))
            and f"{function.name}[" not in self.source.text
        }

    def function_at(self, line: int) -> JitFunction | None:
        """The innermost compiled function around a line, its decorators included."""
        around = [f for f in self.functions if _covers(f.node, line)]
        return around[-1] if around else None

    def adopt(self, line: int) -> JitFunction | None:
        """Like `function_at`, for a line that Triton is known to have compiled."""
        if known := self.function_at(line):
            return known
        defined = (s for s in self._statements if isinstance(s, ast.FunctionDef))
        around = [node for node in defined if _covers(node, line)]
        if not around:
            return None
        function = self._describe(around[-1])
        self.functions.append(function)
        self.functions.sort(key=lambda each: each.span)
        return function

    def qualified(self, node: ast.expr) -> str:
        """A dotted name with import aliases undone: `L.load` is "triton.language.load"."""
        if isinstance(node, ast.Attribute):
            return f"{self.qualified(node.value)}.{node.attr}"
        return self.imports.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def _is_jit(self, node: ast.FunctionDef) -> bool:
        for decorator in node.decorator_list:
            name = self.qualified(decorator.func if isinstance(decorator, ast.Call) else decorator)
            if name.endswith(".jit") and "triton" in name:
                return True
        if not any(name.startswith("triton") for name in self.imports.values()):
            return False
        # A custom decorator or a later `triton.jit(f)` shows only in what the body calls.
        return any(self._is_device_call(call) for call in _own_calls(node))

    def _is_device_call(self, call: ast.Call) -> bool:
        module, _, name = self.qualified(call.func).rpartition(".")
        in_triton = module.startswith("triton") and module.endswith("language")
        return in_triton and (name in _OPS or name in _ATOMICS or name == "program_id")

    def _is_tritons(self, call: ast.Call) -> bool:
        parts = self.qualified(call.func).split(".")
        return parts[0] == "triton" or parts[-2:-1] == ["tl"]

    def _describe(self, node: ast.FunctionDef) -> JitFunction:
        line = self.source.line(node.lineno)
        start = self.source.column(node.lineno, node.col_offset) - 1
        column = max(line.find(node.name, start + len("def")), start) + 1
        span = Span(self.source.path, node.lineno, column, node.lineno, column + len(node.name))
        accesses = [
            AccessCall(call, self.source.span(call), op, self._is_tritons(call))
            for call in _own_calls(node)
            if (op := self._access_op(call))
        ]
        return JitFunction(node, span, tuple(sorted(accesses, key=lambda access: access.span)))

    def _access_op(self, call: ast.Call) -> AccessKind | None:
        name = self.qualified(call.func).rpartition(".")[2]
        if not call.args and not call.keywords:
            return None
        return "atomic" if name in _ATOMICS else _OPS.get(name)


def _only_computes(function: JitFunction) -> bool:
    returns = (s for s in _statements(function.node.body) if isinstance(s, ast.Return))
    return not function.accesses and any(statement.value for statement in returns)


def _covers(node: ast.FunctionDef, line: int) -> bool:
    first = (node.decorator_list[0] if node.decorator_list else node).lineno
    return first <= line <= (node.end_lineno or node.lineno)


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from _statements(getattr(statement, part, []))


def _own_calls(function: ast.FunctionDef) -> Iterator[ast.Call]:
    """The calls in a function's body, without those of the functions nested in it."""
    pending: list[ast.AST] = list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Call):
            yield node
        if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Name | ast.Constant):
            pending.extend(ast.iter_child_nodes(node))


def _imported_names(statements: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    for statement in statements:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                root = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (root, root)
        elif isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                yield alias.asname or alias.name, f"{statement.module or ''}.{alias.name}"


def embedded_modules(tree: ast.Module, source: SourceText) -> Iterator[ast.Module]:
    """Parse each string passed to `async_compile.triton`, numbered by the lines of the file."""
    if "async_compile" not in source.text:
        return
    for node in ast.walk(tree):
        match node:
            case ast.Call(
                func=ast.Attribute(attr="triton"), args=[_, ast.Constant(str(code)) as text, *_]
            ):
                try:
                    yield ast.parse("\n" * (text.lineno - 1) + code, source.path)
                except SyntaxError:
                    continue  # running the module reports it at its line
