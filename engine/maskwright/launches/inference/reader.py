"""Reads how a function, its callees and its kernels use their parameters."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from typing import Any

from maskwright.launches.inference.bindings import KEEPS_SHAPE, RESHAPES, Scope
from maskwright.launches.inference.usage import Reading, Usage
from maskwright.recording.signatures import is_autograd_function, takes_context
from maskwright.runtime.compat import launch_spy
from maskwright.workspace.files import Workspace

_OF_TENSORS = {
    *KEEPS_SHAPE,
    *RESHAPES,
    *("shape", "stride", "dtype", "device", "numel", "dim", "ndim", "is_contiguous", "is_cuda"),
    *("new_empty", "new_zeros", "element_size", "data_ptr", "requires_grad", "sum", "mean"),
}
_DEEPEST = 5


class Reader:
    def __init__(self, files: Workspace) -> None:
        self._files = files
        self._readings: dict[object, Reading | None] = {}

    def read(self, target: Any, depth: int = 0) -> Reading | None:
        """How a function uses its parameters, but for `ctx`; None if it has no source."""
        owner = getattr(target, "__self__", None)
        applies = is_autograd_function(owner)
        written = launch_spy.python_function(owner.forward if applies else target)  # type: ignore[union-attr]
        function = inspect.unwrap(written) if inspect.isfunction(written) else None
        if function is None or not inspect.isfunction(function) or depth > _DEEPEST:
            return None
        if function not in self._readings:
            self._readings[function] = None  # stops recursion
            if node := self._definition(function):
                skipped = int(applies and takes_context(owner))
                self._readings[function] = _Walk(
                    self, node, function.__globals__, skipped, depth
                ).reading
        return self._readings[function]

    def _definition(self, function: Any) -> ast.FunctionDef | None:
        code = function.__code__
        if str(function.__module__).partition(".")[0] in ("torch", "triton", "math", "einops"):
            return None
        outline = self._files.outline(code.co_filename)
        for node in _functions(outline.tree) if outline else ():
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            if node.name == code.co_name and first <= code.co_firstlineno <= node.lineno:
                return node
        return None


def _functions(scope: ast.AST) -> Iterator[ast.FunctionDef]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef):
            yield node
        elif isinstance(node, ast.stmt | ast.ExceptHandler):
            yield from _functions(node)


def _callee_in(call: ast.Call) -> ast.expr:
    match call.func:
        case ast.Subscript(ast.Call(args=[kernel])):  # as in `wrap_triton(kernel)[grid](...)`
            return kernel
        case ast.Subscript(kernel):
            return kernel
    return call.func


def _ranks(usage: Usage) -> tuple[int | None, int]:
    return usage.rank, usage.least_rank


class _Walk(ast.NodeVisitor):
    def __init__(
        self,
        reader: Reader,
        node: ast.FunctionDef,
        module: dict[str, Any],
        skipped: int,
        depth: int,
    ) -> None:
        self._reader, self._depth = reader, depth
        parameters = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs][skipped:]
        usages = {each.arg: Usage(aliases=[each.arg]) for each in parameters}
        self.reading = Reading(usages, ast.get_docstring(node) or "")
        in_kernel = any("jit" in ast.unparse(each) for each in node.decorator_list)
        # `triton.jit` may also be applied later, by an assignment.
        in_kernel |= any(getattr(each, "attr", "") == "program_id" for each in ast.walk(node))
        self._scope = Scope(usages, module, in_kernel)
        defaults = zip(node.args.args[::-1], node.args.defaults[::-1], strict=False)
        self._off = {each.arg for each, value in defaults if ast.unparse(value) == "False"}
        self._optional_ranks: dict[str, tuple[int | None, int]] = {}
        for statement in node.body:
            self.visit(statement)
        for name, ranks in self._optional_ranks.items():
            if _ranks(usages[name]) == (None, 0):
                usages[name].rank, usages[name].least_rank = ranks

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        for target in node.targets:
            self._assign(target, node.value)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            self._unpack(list(target.elts), value)
        elif isinstance(target, ast.Name):
            if measured := self._scope.axis(value):
                measured[0].axis_names.setdefault(measured[1], target.id)
            if usage := self._scope.shape_of(value):
                self._scope.shapes[target.id] = usage
            if self._scope.in_kernel:
                self._scope.loaded[target.id] = self._scope.loaded_from(value)
                self._scope.counters.update([target.id] * self._scope.is_counter(value))
            if origin := self._scope.origin(value):
                self._scope.parameters[target.id] = origin
            elif target.id in self._scope.parameters:  # most likely something made from it
                self._scope.parameters[target.id] = (self._scope.parameters[target.id][0], False)

    def _unpack(self, targets: list[ast.expr], value: ast.expr) -> None:
        if isinstance(value, ast.Tuple):
            starred = [at for at, each in enumerate(value.elts) if isinstance(each, ast.Starred)]
            if not starred:
                for target, part in zip(targets, value.elts, strict=False):
                    self._assign(target, part)
            elif len(starred) == 1:
                start, rest = starred[0], len(value.elts) - starred[0] - 1
                end = len(targets) - rest
                self._unpack(targets[start:end], value.elts[start].value)  # type: ignore[attr-defined]
                others = [*value.elts[:start], *value.elts[start + 1 :]]
                self._unpack([*targets[:start], *targets[end:]], ast.Tuple(others))
        elif usage := self._scope.shape_of(value):
            self._name_axes(usage, targets)
        elif usage := self._scope.strides_of(value):
            self._name_axes(
                usage, [t if type(t) is ast.Starred else ast.Name("_") for t in targets]
            )
        elif isinstance(value, ast.Subscript) and (usage := self._scope.shape_of(value.value)):
            usage.has_axis(len(targets) - 1)
        else:
            for target in targets:
                self._assign(target, ast.Constant(None))

    def _name_axes(self, usage: Usage, names: list[ast.expr]) -> None:
        star = next((at for at, each in enumerate(names) if isinstance(each, ast.Starred)), None)
        if star is None and usage.rank is None:
            usage.rank = len(names)
        usage.least_rank = max(usage.least_rank, len(names) - (star is not None))
        for at, name in enumerate(names):
            if isinstance(name, ast.Name) and name.id != "_":
                axis = at if star is None or at < star else at - len(names)
                usage.axis_names.setdefault(axis, name.id)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        self._scope.origin(node)
        # In a kernel, scalars have the same attributes.
        if (
            node.attr in _OF_TENSORS
            and not self._scope.in_kernel
            and (origin := self._scope.origin(node.value))
        ):
            origin[0].tensor = True
        self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        self._scope.axis(node)
        if (whole := self._scope.origin(node.value)) and not self._scope.in_kernel:
            index = self._scope.constant(node.slice)
            whole[0].items = max(whole[0].items, index + 1 if type(index) is int else 0)
            whole[0].tensor |= isinstance(node.slice, ast.Tuple)
        table = self._scope.global_value(node.value)
        if isinstance(table, dict) and (origin := self._scope.origin(node.slice)):
            self._offer(origin[0], table)
        self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> None:
        if isinstance(node.op, ast.FloorDiv | ast.Mod | ast.LShift | ast.RShift):
            self._counted([node.left, node.right])
        self.generic_visit(node)

    def visit_For(self, node: ast.For | ast.comprehension) -> None:
        if isinstance(node.iter, ast.Name) and node.iter.id in self._scope.parameters:
            self._scope.parameters[node.iter.id][0].iterated = True
        self.generic_visit(node)

    visit_comprehension = visit_For

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        test = node.test.operand if isinstance(node.test, ast.UnaryOp) else node.test
        for part in test.values if isinstance(test, ast.BoolOp) else [test]:
            if isinstance(part, ast.Name) and part.id in self._scope.parameters:
                self._scope.parameters[part.id][0].flag = True
        before = dict(self._scope.parameters)
        if isinstance(node, ast.If) and getattr(node.test, "id", "") in self._off:
            self._visit_option(node.body)
            for statement in node.orelse:
                self.visit(statement)
        else:
            self.generic_visit(node)
        if not node.orelse:  # a call that skips the body leaves the parameters as they were
            self._scope.parameters |= before

    def _visit_option(self, body: list[ast.stmt]) -> None:
        """Code that is off by default tells the rank only of a tensor that nothing else does."""
        before = {name: _ranks(usage) for name, usage in self.reading.usages.items()}
        for statement in body:
            self.visit(statement)
        for name, usage in self.reading.usages.items():
            if _ranks(usage) != before[name]:
                self._optional_ranks.setdefault(name, _ranks(usage))
                usage.rank, usage.least_rank = before[name]

    visit_IfExp = visit_If

    def visit_Compare(self, node: ast.Compare) -> None:
        sides = [node.left, node.comparators[0]]
        for one, other in (sides, sides[::-1]):
            constant = self._scope.constant(other)
            for loaded in self._scope.loaded_from(one) if self._scope.is_counter(other) else ():
                loaded.holds_indices = True
            if (usage := self._scope.shape_of(one)) and isinstance(other, ast.Tuple):
                if not isinstance(node.ops[0], ast.In | ast.NotIn):
                    self._name_axes(usage, list(other.elts))
            elif (measured := self._scope.axis(one)) and isinstance(other, ast.Name):
                if isinstance(node.ops[0], ast.Eq | ast.NotEq):
                    measured[0].axis_names.setdefault(measured[1], other.id)
            elif isinstance(one, ast.Name) and one.id in self._scope.parameters:
                self._compared(self._scope.parameters[one.id][0], other, constant)
        self.generic_visit(node)

    def _compared(self, usage: Usage, other: ast.expr, constant: Any) -> None:
        if isinstance(other, ast.Constant) and other.value is None:
            usage.optional = True
        else:
            self._offer(
                usage, constant if isinstance(constant, tuple | list | set | dict) else [constant]
            )

    def _offer(self, usage: Usage, values: Any) -> None:
        for value in sorted(values, key=repr) if isinstance(values, set) else values:
            if isinstance(value, bool | int | float | str) and value not in usage.choices:
                usage.choices.append(value)

    def visit_Call(self, node: ast.Call) -> None:
        self._scope.axis(node)
        name = (
            ast.unparse(node.func).rpartition(".")[2]
            if not isinstance(node.func, ast.Subscript)
            else ""
        )
        if name in (
            "range",
            "static_range",
            "arange",
            "cdiv",
            "next_power_of_2",
            "view",
            "reshape",
        ):
            self._counted(node.args)
        for axis in (*node.args, *(k.value for k in node.keywords)) if name == "program_id" else ():
            rank = 1 + (self._scope.constant(axis) or 0)
            self.reading.grid_rank = max(self.reading.grid_rank, rank)
        if name in ("view", "reshape") and (viewed := self._scope.origin(node)):
            viewed[0].viewed_rank = viewed[0].viewed_rank or len(node.args)
        if name in ("load", "store", "make_block_ptr") or name.startswith("atomic_"):
            self._addressed(next(iter([*node.args, *(each.value for each in node.keywords)]), node))
        callee = self._scope.global_value(_callee_in(node))
        if callee is not None and (reading := self._reader.read(callee, self._depth + 1)):
            self._pass_on(node, reading)
        is_method = isinstance(node.func, ast.Attribute) and node.func.attr not in _OF_TENSORS
        for part in ast.iter_child_nodes(node):
            self.visit(node.func.value if is_method and part is node.func else part)  # type: ignore[attr-defined]

    def _pass_on(self, node: ast.Call, callee: Reading) -> None:
        passed = {each.arg or "": each.value for each in node.keywords}
        for name, argument in zip(callee.usages, node.args, strict=False):
            if isinstance(argument, ast.Starred):
                break
            passed[name] = argument
        for name, argument in passed.items():
            if name in callee.usages and (origin := self._scope.origin(argument)):
                origin[0].absorb(callee.usages[name], origin[1])
            elif name in callee.usages and (measured := self._scope.axis(argument)):
                measured[0].axis_names.setdefault(measured[1], name)

    def _addressed(self, pointer: ast.expr) -> None:
        if origin := self._scope.origin(pointer):
            origin[0].tensor = True
        for usage in self._scope.loaded_from(pointer):
            usage.holds_indices = True

    def _counted(self, operands: list[ast.expr]) -> None:
        for operand in operands:
            if isinstance(operand, ast.Name) and operand.id in self._scope.parameters:
                self._scope.parameters[operand.id][0].counts = True
            for usage in self._scope.loaded_from(operand):
                usage.holds_indices = True
