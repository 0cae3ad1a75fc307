"""What a function's text, and that of the functions and kernels that it calls, asks of its
parameters."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from maskwright.adapter import launch_spy
from maskwright.recording.signatures import find, is_autograd_function, takes_context
from maskwright.source.files import Files

_KEEPS_SHAPE = {"contiguous", "to", "float", "half", "bfloat16", "clone", "detach", "long", "int"}
_RESHAPES = {"view", "reshape", "flatten", "transpose", "permute", "squeeze", "unsqueeze", "t"}
_OF_TENSORS = {
    *_KEEPS_SHAPE,
    *_RESHAPES,
    *("shape", "stride", "dtype", "device", "numel", "dim", "ndim", "is_contiguous", "is_cuda"),
    *("new_empty", "new_zeros", "element_size", "data_ptr", "requires_grad", "sum", "mean"),
}
_DEEPEST = 5


@dataclass
class Usage:
    tensor: bool = False
    holds_indices: bool = False
    rank: int | None = None
    least_rank: int = 0
    viewed_rank: int = 0  # of a view that the function takes of it
    items: int = 0  # it is indexed with constants below this
    axis_names: dict[int, str] = field(default_factory=dict)  # negative axes count from the end
    optional: bool = False  # it is compared with None
    flag: bool = False  # its truth is tested
    counts: bool = False  # it is used as only an integer can be
    choices: list[Any] = field(default_factory=list)  # the constants that it is compared with
    aliases: list[str] = field(default_factory=list)  # its names in callees

    def absorb(self, other: Usage, same_shape: bool) -> None:
        self.tensor |= other.tensor
        self.holds_indices |= other.holds_indices
        self.optional |= other.optional
        self.flag |= other.flag
        self.counts |= other.counts
        self.items = max(self.items, other.items)
        self.choices += [choice for choice in other.choices if choice not in self.choices]
        self.aliases += other.aliases
        if same_shape:
            self.rank = other.rank if self.rank is None else self.rank
            self.least_rank = max(self.least_rank, other.least_rank)
            self.viewed_rank = self.viewed_rank or other.viewed_rank
            self.axis_names = {**other.axis_names, **self.axis_names}

    def has_axis(self, axis: int) -> None:
        self.least_rank = max(self.least_rank, axis + 1 if axis >= 0 else -axis)


@dataclass
class Reading:
    """Of one function and its callees."""

    usages: dict[str, Usage]
    prose: str  # its docstring
    thresholds: set[int] = field(default_factory=set)  # large constants in its comparisons


class Reader:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._readings: dict[object, Reading | None] = {}

    def read(self, target: Any, depth: int = 0) -> Reading | None:
        """None where there is no text to read. Leaves out an autograd function's `ctx`."""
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


class _Walk(ast.NodeVisitor):
    def __init__(
        self, reader: Reader, node: ast.FunctionDef, scope: dict[str, Any], skipped: int, depth: int
    ) -> None:
        self._reader, self._scope, self._depth = reader, scope, depth
        self._is_kernel = any("jit" in ast.unparse(each) for each in node.decorator_list)
        parameters = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs][skipped:]
        usages = {each.arg: Usage(aliases=[each.arg]) for each in parameters}
        self.reading = Reading(usages, ast.get_docstring(node) or "")
        # What each local name stands for, and whether it has that parameter's shape.
        self._names = {name: (usage, True) for name, usage in usages.items()}
        self._shapes: dict[str, Usage] = {}
        self._loaded: dict[str, list[Usage]] = {}  # the tensors that a kernel's value came from
        for statement in node.body:
            self.visit(statement)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        for target in node.targets:
            self._assign(target, node.value)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            self._unpack(list(target.elts), value)
        elif isinstance(target, ast.Name):
            if measured := self._axis(value):
                measured[0].axis_names.setdefault(measured[1], target.id)
            if usage := self._shape_of(value):
                self._shapes[target.id] = usage
            if self._is_kernel:
                self._loaded[target.id] = self._loaded_from(value)
            if origin := self._origin(value):
                self._names[target.id] = origin
            elif target.id in self._names:  # most likely something made from it
                self._names[target.id] = (self._names[target.id][0], False)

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
        elif usage := self._shape_of(value):
            self._name_axes(usage, targets)
        elif isinstance(value, ast.Subscript) and (usage := self._shape_of(value.value)):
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
        # In a kernel, scalars have the same attributes.
        if (
            node.attr in _OF_TENSORS
            and not self._is_kernel
            and (origin := self._origin(node.value))
        ):
            origin[0].tensor = True
        self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        self._axis(node)
        if (whole := self._origin(node.value)) and not self._is_kernel:
            index = self._constant(node.slice)
            whole[0].items = max(whole[0].items, index + 1 if type(index) is int else 0)
            whole[0].tensor |= isinstance(node.slice, ast.Tuple)
        table = self._global(node.value)
        if isinstance(table, dict) and (origin := self._origin(node.slice)):
            self._offer(origin[0], table)
        self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> None:
        if isinstance(node.op, ast.FloorDiv | ast.Mod | ast.LShift | ast.RShift):
            self._counted([node.left, node.right])
        self.generic_visit(node)

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        test = node.test.operand if isinstance(node.test, ast.UnaryOp) else node.test
        for part in test.values if isinstance(test, ast.BoolOp) else [test]:
            if isinstance(part, ast.Name) and part.id in self._names:
                self._names[part.id][0].flag = True
        self.generic_visit(node)

    visit_IfExp = visit_If

    def visit_Compare(self, node: ast.Compare) -> None:
        sides = [node.left, node.comparators[0]]
        for one, other in (sides, sides[::-1]):
            constant = self._constant(other)
            if (usage := self._shape_of(one)) and isinstance(other, ast.Tuple):
                if not isinstance(node.ops[0], ast.In | ast.NotIn):
                    self._name_axes(usage, list(other.elts))
            elif (measured := self._axis(one)) and isinstance(other, ast.Name):
                if isinstance(node.ops[0], ast.Eq | ast.NotEq):
                    measured[0].axis_names.setdefault(measured[1], other.id)
            elif isinstance(one, ast.Name) and one.id in self._names:
                self._compared(self._names[one.id][0], other, constant)
            if type(constant) is int and constant >= 64:
                self.reading.thresholds.add(constant)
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
        self._axis(node)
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
        if name in ("view", "reshape") and (viewed := self._origin(node)):
            viewed[0].viewed_rank = viewed[0].viewed_rank or len(node.args)
        if name in ("load", "store", "make_block_ptr") or name.startswith("atomic_"):
            self._addressed(next(iter([*node.args, *(each.value for each in node.keywords)]), node))
        callee = self._global(
            node.func.value if isinstance(node.func, ast.Subscript) else node.func
        )
        if callee is not None and (reading := self._reader.read(callee, self._depth + 1)):
            self._pass_on(node, reading)
        self.generic_visit(node)

    def _pass_on(self, node: ast.Call, callee: Reading) -> None:
        self.reading.thresholds |= callee.thresholds
        passed = {each.arg or "": each.value for each in node.keywords}
        for name, argument in zip(callee.usages, node.args, strict=False):
            if isinstance(argument, ast.Starred):
                break
            passed[name] = argument
        for name, argument in passed.items():
            if name in callee.usages and (origin := self._origin(argument)):
                origin[0].absorb(callee.usages[name], origin[1])
            elif name in callee.usages and (measured := self._axis(argument)):
                measured[0].axis_names.setdefault(measured[1], name)

    def _addressed(self, pointer: ast.expr) -> None:
        if origin := self._origin(pointer):
            origin[0].tensor = True
        for usage in self._loaded_from(pointer):
            usage.holds_indices = True

    def _counted(self, operands: list[ast.expr]) -> None:
        for operand in operands:
            if isinstance(operand, ast.Name) and operand.id in self._names:
                self._names[operand.id][0].counts = True
            for usage in self._loaded_from(operand):
                usage.holds_indices = True

    def _loaded_from(self, node: ast.expr) -> list[Usage]:
        """The tensors whose values reach an expression by integer arithmetic alone."""
        match node:
            case ast.Name(id=name):
                return self._loaded.get(name, [])
            case ast.Call(func=ast.Attribute(attr="load"), args=[pointer, *_]):
                origin = self._origin(pointer)
                return [origin[0]] if origin else []
            case ast.Call(func=ast.Attribute(attr="to", value=inner), args=[kind]):
                return self._loaded_from(inner) if "int" in ast.unparse(kind) else []
            case ast.Call(func=ast.Attribute(attr="where" | "minimum" | "maximum"), args=parts):
                return [usage for part in parts[-2:] for usage in self._loaded_from(part)][:8]
            case ast.Subscript(value=inner):
                return self._loaded_from(inner)
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv() | ast.Mod()):
                return [*self._loaded_from(node.left), *self._loaded_from(node.right)][:8]
        return []

    def _origin(self, node: ast.expr) -> tuple[Usage, bool] | None:
        """The parameter that an expression is, or is a view of, or points into."""
        match node:
            case ast.Name(id=name):
                return self._names.get(name)
            case ast.Call(func=ast.Attribute(attr=method, value=inner)):
                origin = self._origin(inner) if method in _KEEPS_SHAPE | _RESHAPES else None
                return origin and (origin[0], origin[1] and method in _KEEPS_SHAPE)
            case ast.Call(func=ast.Name(id="float" | "int" | "bool"), args=[ast.Name() as inner]):
                return self._origin(inner)
            case ast.IfExp(body=body, orelse=otherwise):
                return self._origin(body) or self._origin(otherwise)
            case ast.BinOp(op=ast.Add(), left=left) if self._is_kernel:
                origin = self._origin(left)
                return origin and (origin[0], False)
        return None

    def _shape_of(self, node: ast.expr) -> Usage | None:
        match node:
            case ast.Name(id=name):
                return self._shapes.get(name)
            case (
                ast.Attribute(attr="shape", value=owner)
                | ast.Call(func=ast.Attribute(attr="size", value=owner), args=[])
            ):
                origin = self._origin(owner)
                return origin[0] if origin and origin[1] else None
        return None

    def _axis(self, node: ast.expr) -> tuple[Usage, int] | None:
        """The axis whose size an expression is. Asking for a stride also shows that it exists."""
        match node:
            case ast.Subscript(value=shape, slice=index):
                usage, is_size = self._shape_of(shape), True
            case ast.Call(
                func=ast.Attribute(attr="size" | "stride" as what, value=owner), args=[index]
            ):
                origin = self._origin(owner)
                usage, is_size = origin[0] if origin and origin[1] else None, what == "size"
            case _:
                return None
        axis = self._constant(index)
        if usage is None or type(axis) is not int:
            return None
        usage.tensor = True
        usage.has_axis(axis)
        return (usage, axis) if is_size else None

    def _global(self, node: ast.expr) -> Any:
        dotted = ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute) else ""
        plain = re.fullmatch(r"[\w.]+", dotted) and dotted.partition(".")[0] not in self._names
        try:
            return find(self._scope, dotted) if plain else None
        except Exception:  # a lazy module or a property of the user's
            return None

    def _constant(self, node: ast.expr) -> Any:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            left, right = self._constant(node.left), self._constant(node.right)
            return left * right if type(left) is type(right) is int else None
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            return launch_spy.unwrap_constant(self._global(node))
