"""Describes the variables of a file's kernels, each in its largest launch."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from maskwright.analysis.ranges import Range, ranges_of
from maskwright.display.phrases import launch_phrase, listed, tensor_phrase
from maskwright.driver.state import CheckState
from maskwright.ir.flatten import kernel_of
from maskwright.ir.locations import positions, variable_names
from maskwright.ir.nodes import Node
from maskwright.ir.ops import Op
from maskwright.ir.types import Type
from maskwright.model.budget import Budget
from maskwright.model.launch import Descriptor, Launch, Place, Scalar, View
from maskwright.model.report import Span, Variable
from maskwright.rules.context import typical_launches
from maskwright.workspace.outline import JitFunction
from maskwright.workspace.text import SourceText

_TYPES = {"i1": "bool", "f8E4M3FN": "float8_e4m3", "f8E5M2": "float8_e5m2"}
_KINDS = {"i": "int", "f": "float", "bf": "bfloat"}
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.IfExp, ast.Name, ast.Constant)


def variables_of(state: CheckState, budget: Budget) -> Iterator[Variable]:
    told = set[JitFunction]()
    for checked in typical_launches(state.results, 1):
        launch, kernel = checked.launch, kernel_of(checked.launch.ir)
        names, places = variable_names(launch.ir), positions(launch.ir)
        nodes = {
            (places[label], names[label]): node
            for label, node in kernel.results.items()
            if label in names and label in places and places[label].path == state.job.path
            if node.op is not Op.OPAQUE
        }
        nodes |= {
            (places[each.label], ""): each.index
            for each in kernel.loops
            if each.index and each.label in places
        }
        found = ranges_of(launch, nodes.values(), budget.left) if budget.left else {}
        for function in state.workspace.functions_in(launch, state.outline) - told:
            told.add(function)
            yield from _Describer(state.outline.source, function, launch, nodes, found).variables()


class _Describer:
    def __init__(
        self,
        source: SourceText,
        function: JitFunction,
        launch: Launch,
        nodes: Mapping[tuple[Place, str], Node],
        ranges: Mapping[Node, Range],
    ) -> None:
        self._source, self._function, self._launch = source, function.node, launch
        self._nodes, self._ranges = nodes, ranges
        self._is_entry = launch.kernel.place == Place(source.path, function.node.lineno)
        self._constants: dict[str, Any] = dict(launch.constants) if self._is_entry else {}

    def variables(self) -> Iterator[Variable]:
        """A use goes with the last assignment above it."""
        latest: dict[str, list[Span]] = {}
        found: list[tuple[ast.Name | ast.arg, str, tuple[str, str] | None, list[Span]]] = [
            (arg, arg.arg, self._parameter(arg.arg), latest.setdefault(arg.arg, []))
            for arg in self._function.args.args
        ]
        statements = (n for n in ast.walk(self._function) if isinstance(n, ast.stmt))
        for statement in sorted(statements, key=lambda n: (n.lineno, n.col_offset))[1:]:
            parts = (part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr))
            names = [n for part in parts for n in ast.walk(part) if isinstance(n, ast.Name)]
            for name in sorted(names, key=lambda each: isinstance(each.ctx, ast.Store)):
                if isinstance(name.ctx, ast.Store):
                    latest[name.id] = []
                    found.append(
                        (name, name.id, self._assigned(statement, name.id), latest[name.id])
                    )
                elif name.id in latest:
                    latest[name.id].append(self._source.span(name))
        for node, name_text, described, uses in found:
            if described:
                span = self._source.span(node)
                span = replace(span, end_line=span.line, end_column=span.column + len(name_text))
                yield Variable(
                    span, name_text, *described, launch_phrase(self._launch), tuple(uses)
                )

    def _parameter(self, name: str) -> tuple[str, str] | None:
        if name in self._constants:
            return "constexpr", repr(self._constants[name])
        parameters = kernel_of(self._launch.ir).parameters if self._is_entry else []
        for node, given in zip(parameters, self._launch.arguments, strict=False):
            argument = given.base if isinstance(given, Descriptor) else given
            if argument.name == name and isinstance(argument, View):
                return "descriptor" if argument is not given else _type(node.type), _tensor(
                    argument
                )
            if argument.name == name and isinstance(argument, Scalar):
                return _type(node.type), f"{argument.value:,}"
        return None

    def _assigned(self, statement: ast.stmt, name: str) -> tuple[str, str] | None:
        is_loop = isinstance(statement, ast.For)
        last = statement.lineno if is_loop else statement.end_lineno or 0
        if (value := self._constant(statement)) is not None:
            self._constants[name] = value
            return "constexpr", repr(value)
        self._constants.pop(name, None)
        own = [
            node
            for (place, named), node in self._nodes.items()
            if named == ("" if is_loop else name) and statement.lineno <= place.line <= last
        ]
        if not own:
            return None
        node = max(own, key=lambda each: each.serial)
        return _type(node.type), self._range(node)

    def _constant(self, statement: ast.stmt) -> object:
        """The value of arithmetic on constexprs, which leaves nothing in the IR."""
        if not (isinstance(statement, ast.AnnAssign) and statement.value):
            return None
        if all(
            isinstance(n, _ARITHMETIC) for n in ast.walk(statement.value) if isinstance(n, ast.expr)
        ):
            with suppress(NameError, TypeError, ArithmeticError):
                code = compile(ast.Expression(statement.value), "", "eval")
                return eval(code, {"__builtins__": {}}, self._constants)
        return None

    def _range(self, node: Node) -> str:
        if not (found := self._ranges.get(node)) or node.type.is_bool:
            return ""
        view = None if found.view is None else self._launch.views[found.view]
        low, high = (each // (view.itemsize if view else 1) for each in (found.low, found.high))
        text = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        return f"element{'s' * (low != high)} {text} of {_tensor(view)}" if view else text


def _type(type_: Type) -> str:
    element = re.sub(
        r"^(i|bf|f)(?=\d+$)", lambda kind: _KINDS[kind[0]], _TYPES.get(type_.element, type_.element)
    )
    return "*" * type_.pointer + element + (f"[{listed(type_.shape)}]" if type_.shape else "")


def _tensor(view: View) -> str:
    return f"{tensor_phrase(view)}, strides {view.strides}"
