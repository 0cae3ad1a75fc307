"""Reads how a function, its callees and its kernels use their parameters."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from maskwright.launches.evidence.bindings import CASTS, COPIES, RESHAPES, Origin, Scope
from maskwright.launches.evidence.prose import read_prose, stated_in
from maskwright.launches.evidence.usage import Reading, Term, Usage
from maskwright.recording.signatures import is_autograd_function, takes_context
from maskwright.runtime.compat import launch_spy
from maskwright.workspace.files import Workspace
from maskwright.workspace.text import SourceText

_OF_TENSORS = {
    *(*COPIES, *CASTS, *RESHAPES, "shape", "stride", "dtype", "device", "numel", "dim", "ndim"),
    *("is_contiguous", "is_cuda", "new_empty", "new_zeros", "element_size", "data_ptr", "sum"),
    *("requires_grad", "mean", "item", "size"),
}
_OF_INTEGERS = ("range", "static_range", "arange", "cdiv", "next_power_of_2")
_OF_BLOCKS = ("make_block_ptr", "make_tensor_descriptor")
_BY_WIDTH = {1: "int8", 2: "bfloat16", 4: "float32"}
_DEEPEST = 5


class Reader:
    def __init__(self, files: Workspace) -> None:
        self.files = files
        self._readings: dict[object, Reading | None] = {}

    def read(self, target: Any, owner: type | None = None, depth: int = 0) -> Reading | None:
        """Without `ctx`. `owner` is the class of a method. None if the function has no source."""
        bound = getattr(target, "__self__", None)
        applies = is_autograd_function(bound)
        written = launch_spy.python_function(bound.forward if applies else target)  # type: ignore[union-attr]
        is_wrapper = inspect.getattr_static(written, "__wrapped__", None)
        function = inspect.unwrap(written) if is_wrapper else written
        if not inspect.isfunction(function) or depth > _DEEPEST:
            return None
        if function not in self._readings:
            self._readings[function] = None  # stops recursion
            is_users = function.__module__.partition(".")[0] not in ("torch", "triton", "einops")
            outline = self.files.outline(function.__code__.co_filename) if is_users else None
            for node in functions_in(outline.tree) if outline else ():
                first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
                if outline and first <= function.__code__.co_firstlineno <= node.lineno:
                    skipped = int(applies and takes_context(bound))
                    walk = Walk(self, node, function.__globals__, skipped, depth, owner)
                    self._readings[function] = walk.read(outline.source)
        return self._readings[function]


def functions_in(scope: ast.AST) -> Iterator[ast.FunctionDef]:
    """Methods too, but no functions inside functions."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef):
            yield node
        elif isinstance(node, ast.stmt | ast.ExceptHandler):
            yield from functions_in(node)


class Walk(ast.NodeVisitor):
    def __init__(
        self,
        reader: Reader,
        node: ast.FunctionDef,
        module: dict[str, Any],
        skipped: int = 0,
        depth: int = 0,
        owner: type | None = None,
    ) -> None:
        self._reader, self._node, self._depth, self._owner = reader, node, depth, owner
        declared = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs][skipped:]
        self.reading = Reading({each.arg: Usage(aliases=[each.arg]) for each in declared}, node)
        for each in (each for each in declared if each.annotation):
            usage, annotation = self.reading.usages[each.arg], ast.unparse(each.annotation)  # type: ignore[arg-type]
            usage.annotations += [annotation] * ("constexpr" not in annotation)
            usage.dtypes += stated_in(annotation).dtypes if "Tensor" in annotation else []
        in_kernel = any("jit" in ast.unparse(each) for each in node.decorator_list)
        # `triton.jit` may also be applied later, by an assignment.
        in_kernel |= any(getattr(each, "attr", "") == "program_id" for each in ast.walk(node))
        self.scope = Scope(self.reading.usages, module, in_kernel)
        self._alike: list[tuple[Usage, Usage, bool]] = []  # in their shape, or else their type
        self._branches = 0  # around the statement that is being read
        self._required = set(_requirements(node.body))
        tests = (each.test for each in ast.walk(node) if isinstance(each, ast.Assert))
        self._asserted = {part for test in tests for part in conjuncts(test)}
        self._optional = Reading({name: Usage(aliases=[name]) for name in self.reading.usages})
        defaults = zip(node.args.args[::-1], node.args.defaults[::-1], strict=False)
        self._off = {each.arg for each, value in defaults if ast.unparse(value) == "False"}

    def read(self, source: SourceText | None) -> Reading:
        for statement in self._node.body:
            self.visit(statement)
        if source:
            read_prose(self._node, source, self.reading.usages)
        for one, other, in_shape in self._alike:
            for a, b in ((one, other), (other, one)):
                a.absorb(Usage(dtypes=b.dtypes), same_type=not in_shape)
                a.absorb(Usage(ranks=b.ranks, least_rank=b.least_rank, shapes=b.shapes), in_shape)
        for name, usage in self.reading.usages.items():
            if usage.rank is None and not usage.least_rank:
                usage.absorb(self._optional.usages[name])
        return self.reading

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        if node.value:
            self.visit(node.value)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self.assign(target, node.value)

    visit_AnnAssign = visit_Assign

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if self.scope.in_kernel and isinstance(node.target, ast.Name):
            self.visit_Assign(
                ast.Assign([node.target], ast.BinOp(node.target, node.op, node.value))
            )
        else:
            self.generic_visit(node)

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        scope = self.scope
        if isinstance(target, ast.Tuple | ast.List):
            self._unpack(list(target.elts), value)
        elif isinstance(target, ast.Name):
            name = target.id
            if measured := scope.axis(value):
                measured[0].axes.setdefault(measured[1], name)
            if scope.in_kernel:
                scope.loaded[name], scope.sums[name] = scope.loaded_from(value), scope.terms(value)
            if origin := scope.origin(value):
                scope.origins[name] = origin
            elif name in scope.origins:  # most likely something made from it
                scope.origins[name] = Origin(scope.origins[name].usage, False, False)
            scope.values[name] = value

    def _unpack(self, targets: list[ast.expr], value: ast.expr) -> None:
        strided = self.scope.asked(value, "stride")
        if isinstance(value, ast.Tuple):
            starred = [at for at, each in enumerate(value.elts) if isinstance(each, ast.Starred)]
            if not starred:
                for target, part in zip(targets, value.elts, strict=False):
                    self.assign(target, part)
            elif len(starred) == 1:
                start, end = starred[0], len(targets) - len(value.elts) + starred[0] + 1
                self._unpack(targets[start:end], value.elts[start].value)  # type: ignore[attr-defined]
                others = [*value.elts[:start], *value.elts[start + 1 :]]
                self._unpack([*targets[:start], *targets[end:]], ast.Tuple(others))
        elif usage := self.scope.shape_of(value):
            self._name_axes(usage, targets)
        elif strided and strided.same_shape:
            blank = [each if type(each) is ast.Starred else ast.Name("_") for each in targets]
            self._name_axes(strided.usage, blank)
        elif isinstance(value, ast.Subscript) and (usage := self.scope.shape_of(value.value)):
            usage.has_axis(len(targets) - 1)
        else:
            if origin := self.scope.origin(value):
                origin.usage.items = max(origin.usage.items, len(targets))
            for target in targets:
                self.assign(target, ast.Constant(None))

    def _name_axes(self, usage: Usage, axes: Sequence[ast.expr]) -> None:
        star = next((at for at, each in enumerate(axes) if isinstance(each, ast.Starred)), None)
        usage.ranks += [len(axes)] * (star is None)
        usage.least_rank = max(usage.least_rank, len(axes) - 1 if star is not None else 0)
        for at, name in enumerate(map(ast.unparse, axes)):
            if name != "_" and name.isalnum() | name.isidentifier():
                usage.axes.setdefault(at if star is None or at < star else at - len(axes), name)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        # In a kernel, scalars have the same attributes.
        is_tensors = not (self.scope.origin(node) or self.scope.in_kernel)
        if is_tensors and node.attr in _OF_TENSORS and (origin := self.scope.origin(node.value)):
            origin.usage.tensor = True
        self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        scope = self.scope
        if measured := scope.axis(node):
            measured[0].has_axis(measured[1])
        if not (scope.origin(node) or scope.in_kernel) and (whole := scope.origin(node.value)):
            index = scope.constant(node.slice)
            whole.usage.items = max(whole.usage.items, index + 1 if type(index) is int else 0)
            whole.usage.tensor |= isinstance(node.slice, ast.Tuple)
        if isinstance(table := scope.global_value(node.value), dict):
            self._compared(node.slice, list(table), True)
        self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> None:
        is_masked = isinstance(node.op, ast.BitAnd) and isinstance(node.right, ast.Constant)
        if is_masked or isinstance(node.op, ast.FloorDiv | ast.Mod | ast.LShift | ast.RShift):
            self._counted([node.left, node.right])
        self.generic_visit(node)

    def visit_For(self, node: ast.For | ast.comprehension) -> None:
        if origin := self.scope.origin(node.iter):
            origin.usage.iterated = True
        self.scope.sums[ast.unparse(node.target)] = [Term(frozenset(), True)]
        self.generic_visit(node)

    visit_comprehension = visit_For

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        test = node.test.operand if isinstance(node.test, ast.UnaryOp) else node.test
        for part in test.values if isinstance(test, ast.BoolOp) else [test]:
            if not isinstance(part, ast.Call) and (origin := self.scope.origin(part)):
                origin.usage.flag = True
                origin.usage.promises |= self.scope.in_kernel and _only_drops_masks(node)
        before = dict(self.scope.origins)
        if isinstance(node, ast.If) and getattr(node.test, "id", "") in self._off:
            # Code that is off by default speaks only of a tensor that nothing else does.
            self.scope.origins |= {n: Origin(u) for n, u in self._optional.usages.items()}
            self.generic_visit(ast.Module(node.body, []))
            for name, usage in self._optional.usages.items():
                self.reading.usages[name].absorb(usage, same_shape=False, same_type=False)
            self.scope.origins |= before
            self.generic_visit(ast.Module(node.orelse, []))
        else:
            is_choice = bool(node.orelse) or isinstance(node.test, ast.Compare | ast.BoolOp)
            is_choice = is_choice and not self.scope.in_kernel and "None" not in ast.unparse(test)
            self._branches += is_choice
            self.generic_visit(node)
            self._branches -= is_choice
        if not node.orelse:  # a call that skips the body leaves the parameters as they were
            self.scope.origins |= before

    visit_IfExp = visit_If

    def visit_Compare(self, node: ast.Compare) -> None:
        scope, sides = self.scope, [node.left, *node.comparators]
        for op, *pair in zip(node.ops, sides, sides[1:], strict=False):
            is_equality = isinstance(op, ast.Eq | ast.NotEq | ast.Is | ast.IsNot)
            for one, other in (pair, pair[::-1]):
                constant = scope.constant(other)
                is_index = scope.is_counter(other) or (is_equality and constant == -1)
                for loaded in scope.loaded_from(one) if is_index else ():
                    loaded.integers = True
                if isinstance(other, ast.Constant) and constant is None:
                    is_refused = node in self._asserted and isinstance(op, ast.IsNot)
                    if not is_refused and (origin := scope.origin(one)):
                        origin.usage.optional = True
                elif is_equality:
                    self._equated(one, other)
                    self._compared(one, [constant], node in self._required)
                elif isinstance(constant, tuple | list | set | frozenset | dict):
                    is_set = isinstance(constant, set | frozenset)
                    listed = sorted(constant, key=repr) if is_set else list(constant)
                    self._compared(one, listed, node in self._required)
                elif (origin := scope.origin(one)) and type(constant) in (int, float):
                    origin.usage.absorb(Usage(choices=[constant]))
        self.generic_visit(node)

    def _equated(self, one: ast.expr, other: ast.expr) -> None:
        scope = self.scope
        typed = [scope.asked(each, "dtype") for each in (one, other)]
        if (usage := scope.shape_of(one)) and isinstance(other, ast.Tuple):
            self._name_axes(usage, list(other.elts))
        elif isinstance(one, ast.Subscript) and isinstance(other, ast.Tuple):
            start = isinstance(one.slice, ast.Slice) and not one.slice.upper and one.slice.lower
            if (usage := scope.shape_of(one.value)) and isinstance(start, ast.Constant):
                self._name_axes(usage, [ast.Name("_")] * int(start.value) + other.elts)  # type: ignore[arg-type]
        elif usage and (twin := scope.shape_of(other)):
            self._alike.append((usage, twin, True))
        elif (measured := scope.axis(one)) and isinstance(other, ast.Name):
            measured[0].axes.setdefault(measured[1], other.id)
        elif typed[0] and typed[1]:
            self._alike.append((typed[0].usage, typed[1].usage, False))

    def _compared(self, node: ast.expr, constants: list[Any], is_required: bool) -> None:
        """Note the values that code insists on, or tells from the others."""
        scope, numbers = self.scope, [each for each in constants if type(each) is int]
        dtypes = [str(c).removeprefix("torch.") for c in constants if isinstance(c, torch.dtype)]
        counted = node.args[0] if isinstance(node, ast.Call) and node.args else node
        is_length = counted is not node and ast.unparse(node).startswith("len(")
        found, origin = Usage(), scope.asked(node, "dtype", "element_size")
        if origin:
            dtypes += (_BY_WIDTH[each] for each in numbers if each in _BY_WIDTH)
            (found.dtypes if is_required else found.other_dtypes).extend(dtypes)
        elif origin := scope.asked(*(counted, "shape") if is_length else (node, "dim", "ndim")):
            (found.ranks if is_required else found.other_ranks).extend(numbers)
        elif is_length and (origin := scope.origin(counted)):
            found.items = max(numbers, default=0)
        elif origin := scope.origin(node):
            found.choices = [c for c in constants if isinstance(c, bool | int | float | str)]
            found.dtypes = dtypes
        if origin:
            origin.usage.absorb(found, *origin[1:])

    def visit_Call(self, node: ast.Call) -> None:
        scope, name = self.scope, getattr(node.func, "attr", getattr(node.func, "id", ""))
        given = [*node.args, *(each.value for each in node.keywords)]
        for measured in filter(None, (scope.axis(node), scope.axis(node, "stride"))):
            measured[0].has_axis(measured[1])
        if name in _OF_INTEGERS or (name in ("view", "reshape") and not scope.in_kernel):
            self._counted(node.args)
        if name == "arange" and scope.in_kernel and (origin := scope.origin(given[-1])):
            origin.usage.is_tile = True
        if name == "program_id" and given:
            rank = 1 + (scope.constant(given[0]) or 0)
            self.reading.grid_rank = max(self.reading.grid_rank, rank)
        if name in ("view", "reshape") and (viewed := scope.origin(node)) and len(node.args) > 1:
            viewed.usage.likely_ranks += [len(node.args)]
        if given and (name in ("load", "store", *_OF_BLOCKS) or name.startswith("atomic_")):
            self._addressed(given[0], is_whole=name not in _OF_BLOCKS)
        if callee := self._callee(node):
            self.pass_on(node, *callee)
        is_method = isinstance(node.func, ast.Attribute) and node.func.attr not in _OF_TENSORS
        for part in ast.iter_child_nodes(node):
            self.visit(node.func.value if is_method and part is node.func else part)  # type: ignore[attr-defined]

    def _callee(self, call: ast.Call) -> tuple[Reading, list[ast.expr]] | None:
        """Its reading, and the arguments that it gets by position."""
        named = call.func.value if isinstance(call.func, ast.Subscript) else call.func
        match named := self.scope.resolved(named):
            case ast.Attribute(ast.Name(id="self") as own, method) if self._owner:
                function = inspect.getattr_static(self._owner, method, None)
                found = self._reader.read(function, self._owner, self._depth + 1)
                return (found, [own, *call.args]) if found else None
            case ast.Call(args=[inner]) | ast.IfExp(body=inner):  # as in `wrap_triton(kernel)`
                named = inner
        found = self._reader.read(self.scope.global_value(named), depth=self._depth + 1)
        return (found, call.args) if found else None

    def passed_in(self, call: ast.Call, names: list[str], args: list[ast.expr]) -> dict[str, Any]:
        """The expression that a call gives for each parameter, as far as that is plain."""
        passed: dict[str, Any] = {}
        for keyword in call.keywords:
            inner = getattr(self.scope.resolved(keyword.value), "keywords", ())
            passed |= {each.arg: each.value for each in ([keyword] if keyword.arg else inner)}  # type: ignore[misc]
        left = [name for name in names if name not in passed]
        stars = [at for at, each in enumerate(args) if isinstance(each, ast.Starred)]
        passed |= zip(left, args[: min(stars, default=None)], strict=False)
        passed |= zip(left[::-1], args[: stars[-1] : -1] if stars else (), strict=False)
        return {name: value for name, value in passed.items() if name in names}

    def pass_on(self, call: ast.Call, callee: Reading, args: list[ast.expr]) -> None:
        passed, scope = self.passed_in(call, list(callee.usages), args), self.scope
        strides = {n: axis for n, each in passed.items() if (axis := scope.axis(each, "stride"))}
        for name, argument in passed.items():
            if origin := scope.origin(argument):
                known = callee.usages[name]
                origin.usage.absorb(_optional(known) if self._branches else known, *origin[1:])
            elif measured := scope.axis(argument):
                measured[0].axes.setdefault(measured[1], name)
            for loaded in scope.loaded_from(argument):
                loaded.integers |= callee.usages[name].counts
            if (usage := scope.whole(argument)) and (terms := callee.addresses.get(name)):
                own = [axis for each, axis in strides.values() if each is usage]
                # What moves an address without a stride runs along one more axis.
                has_more = any(t.moves and t.factors.isdisjoint(strides) for t in terms)
                if own and min(own) >= 0:
                    usage.likely_ranks.insert(0, max(own) + 1 + has_more)

    def _addressed(self, pointer: ast.expr, is_whole: bool) -> None:
        if self.scope.in_kernel and (origin := self.scope.origin(pointer)):
            origin.usage.tensor = origin.usage.is_addressed = True
            terms = self.scope.terms(pointer) if is_whole else []
            for name in origin.usage.aliases[:1]:
                self.reading.addresses.setdefault(name, []).extend(terms)
        self._counted([pointer], is_address=True)

    def _counted(self, operands: list[ast.expr], is_address: bool = False) -> None:
        for operand in operands:
            if not is_address and (origin := self.scope.origin(operand)):
                origin.usage.counts = True
            for usage in self.scope.loaded_from(operand):
                usage.integers = True


def _optional(usage: Usage) -> Usage:
    """What one of several callees insists on is only an option for their caller."""
    ranks = [*usage.ranks, *map(len, usage.shapes)]
    return replace(
        usage,
        dtypes=[each for each in usage.dtypes if each in ("int32", "int64")],
        other_dtypes=[*usage.dtypes, *usage.other_dtypes],
        ranks=[],
        other_ranks=[],
        likely_ranks=[*ranks, *usage.likely_ranks, *filter(None, [usage.least_rank])],
        shapes=[],
        least_rank=0,
    )


def _requirements(block: list[ast.stmt]) -> Iterator[ast.expr]:
    """The comparisons whose sides must be equal for a function to go on, or to answer yes."""
    for node in block:
        if isinstance(node, ast.Assert) or (isinstance(node, ast.Return) and node.value):
            yield from _equalities(getattr(node, "test", None) or node.value, True)  # type: ignore[union-attr, arg-type]
        elif isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise | ast.Return):
            yield from _equalities(node.test, False)
        elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("is not None"):
            yield from _requirements(node.body)


def conjuncts(test: ast.expr) -> list[ast.expr]:
    return test.values if isinstance(test, ast.BoolOp) and type(test.op) is ast.And else [test]


def _equalities(test: ast.expr, holds: bool) -> Iterator[ast.expr]:
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=inner):
            yield from _equalities(inner, not holds)
        case ast.BoolOp(values=parts) | ast.Call(func=ast.Name(id="bool"), args=parts):
            yield from (each for part in parts for each in _equalities(part, holds))
        case ast.Compare(ops=[op, *_]) if isinstance(op, ast.Eq | ast.In | ast.Is) == holds:
            yield test


def _only_drops_masks(node: ast.If | ast.IfExp) -> bool:
    """Whether the branches make the same accesses, and only one of them has masks."""
    sides = []
    for side in (node.body, node.orelse):
        parts = ast.walk(ast.Module(side, []) if isinstance(side, list) else side)
        calls = [n for n in parts if isinstance(n, ast.Call) and n.args]
        calls = [call for call in calls if getattr(call.func, "attr", "") in ("load", "store")]
        sides.append({ast.unparse(c.args[0]): len(c.args) + len(c.keywords) for c in calls})
    return bool(sides[0]) and sides[0].keys() == sides[1].keys() and sides[0] != sides[1]
