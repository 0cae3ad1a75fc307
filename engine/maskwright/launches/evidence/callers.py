"""Reads what the package's callers of a function allocate, unpack, pass and guard."""

import ast
import copy
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from maskwright.launches.evidence.bindings import CASTS, COPIES, Origin
from maskwright.launches.evidence.reader import Reader, Walk, conjuncts, functions_in
from maskwright.launches.evidence.usage import Reading, Usage
from maskwright.model.job import Job
from maskwright.workspace.files import Workspace
from maskwright.workspace.outline import Outline
from maskwright.workspace.walk import is_library_code, is_test_file

_MOST_FILES, _MOST_CALLERS = 4, 6
_FACTORY = re.compile(r"(new_)?(empty|zeros|ones|full|randn?)(_like)?|view|reshape")
_CAST_TYPES = {"long": "int64", "int": "int32", "half": "float16", "float": "float32"}


def users_of(names: list[str], job: Job, workspace: Workspace) -> Iterator[Outline]:
    """The other files of the same top package that call one of this file's names, nearest first."""
    folder, index = Path(job.path).parent, workspace.index
    around = (folder, *(each for each in folder.parents if each.is_relative_to(job.root)))
    tops = [str(each) for each in around if (each / "__init__.py").exists()][-1:]
    named = (
        (path, top)
        for top in tops
        for path in index.files_under(top)
        if any(name in index.module(path).text for name in names) and not is_test_file(path)
    )
    files = [p for p, top in named if Path(p).parent == folder or is_library_code(p, top)]
    files.sort(key=lambda p: (Path(p).parent != folder, -len(os.path.commonpath([p, folder]))))
    exported = {index.module(job.path): {name: {name} for name in names}}
    uses = re.compile(rf"\b({'|'.join(map(re.escape, names))})(\[|\(|\.apply\b)")
    for path in files:
        module = index.module(path)
        is_user = uses.search(module.text)
        outline = is_user and module.borrowed(exported) and workspace.outline(path)
        # It may have functions of its own by those names.
        if outline and set(names) - {getattr(node, "name", "") for node in outline.tree.body}:
            yield outline


def with_callers(
    reading: Reading, name: str, namespace: dict[str, Any], job: Job, reader: Reader
) -> Reading:
    """A copy with weaker evidence added, and with the tests that all callers make."""
    found = Reading(copy.deepcopy(reading.usages), reading.node, reading.grid_rank)
    own, short = reader.files.outline(job.path), name.removesuffix(".apply").rpartition(".")[2]
    others = zip(users_of([short], job, reader.files), range(_MOST_FILES), strict=False)
    called = re.compile(rf"\b{re.escape(short)}\b")
    guards: list[list[str]] = []
    for outline in filter(None, (own, *(each for each, _ in others))):
        for node in functions_in(outline.tree):
            text = "".join(outline.source.lines[node.body[0].lineno - 1 : node.end_lineno])
            if node is not reading.node and called.search(text) and len(guards) < _MOST_CALLERS:
                caller = _Caller(reader, node, namespace if outline is own else {})
                guards += caller.tell(found, name, outline)
    # A private function that is handed on, as to register an operator, is called through that.
    is_handed_on = own and short.startswith("_") and short in _names(own.tree)
    found.has_callers = bool(guards or is_handed_on)
    names = {*found.usages, *namespace, "len", "min", "max"}
    shared = (
        (each for each in guards[0] if all(each in g for g in guards))
        if guards and not reading.addresses
        else ()
    )
    found.preconditions = [each for each in shared if _names(ast.parse(each)) <= names]
    if found.preconditions:
        asserts = "".join(f"\n assert {each}" for each in found.preconditions)
        (stated,) = functions_in(ast.parse(f"def stated({', '.join(found.usages)}):{asserts}"))
        for name, usage in Walk(reader, stated, namespace).read(None).usages.items():
            found.usages[name].absorb(usage)
    return found


def fields_of(kind: type, usage: Usage, reader: Reader) -> None:
    """Add what a class declares of its fields, and what its constructor puts into them."""
    for base in kind.__mro__:
        for name, annotation in vars(base).get("__annotations__", {}).items():
            if f".{name}" in usage.members:
                usage.member(f".{name}").annotations.insert(0, str(annotation))
    made = reader.read(kind.__init__, kind)  # type: ignore[misc]
    if made and made.node:
        maker = _Caller(reader, made.node, {})
        for node in ast.walk(made.node):
            for target in getattr(node, "targets", [getattr(node, "target", None)]):
                key = ast.unparse(target).removeprefix("self") if target else ""
                if key in usage.members and (value := getattr(node, "value", None)):
                    usage.member(key).absorb(maker.usage_of(value))


class _Caller(Walk):
    """Also takes each tensor that a function allocates for a parameter of it."""

    _callee_name = ""

    def tell(self, callee: Reading, name: str, outline: Outline) -> list[list[str]]:
        """Add to the callee's evidence. Returns the tests that stand before each call of it."""
        self._callee_name = name.rpartition(".")[2] if not name.endswith(".apply") else name
        self._calls: list[tuple[dict[str, ast.expr], dict[str, Usage], ast.Call]] = []
        self._parameters = [each for each in callee.usages if each != "self"]
        self._declared = callee.node.args if callee.node else None
        self.read(outline.source)
        for _, usages, _ in self._calls:
            for parameter, usage in usages.items():
                callee.usages[parameter].absorb(_as_callers(usage))
        return [list(self._tests(call, passed)) for passed, _, call in self._calls]

    def visit_Call(self, node: ast.Call) -> None:
        called = ast.unparse(getattr(node.func, "value", node) if _is_launch(node) else node.func)
        if self._callee_name and f".{called}".endswith(f".{self._callee_name}"):
            passed = self.passed_in(node, self._parameters, node.args)
            if _is_launch(node) or self._binds(node, passed):
                self._calls.append((passed, {n: self.usage_of(v) for n, v in passed.items()}, node))
        super().visit_Call(node)

    def _binds(self, call: ast.Call, passed: dict[str, ast.expr]) -> bool:
        """A call that does not is out of date, or of another function by that name."""
        declared = self._declared
        if not declared or ast.Starred in map(type, call.args) or declared.vararg or declared.kwarg:
            return True
        given = [each.arg for each in (*declared.posonlyargs, *declared.args)]
        required = {*given[: len(given) - len(declared.defaults)]} & {*self._parameters}
        is_open = not all(each.arg for each in call.keywords)
        return is_open or (
            required <= passed.keys() and len(passed) == len([*call.args, *call.keywords])
        )

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        made = self.usage_of(value) if isinstance(value, ast.Call) else Usage()
        super().assign(target, value)
        if isinstance(target, ast.Name) and (made.tensor or target.id not in self.scope.origins):
            self.scope.origins[target.id] = Origin(made)

    def usage_of(self, node: ast.expr) -> Usage:
        scope = self.scope
        match node:
            case ast.Constant(value=None):
                return Usage(optional=True)
            case ast.Call(func=ast.Attribute() as method):
                return self._made_by(method, node)
            case ast.Tuple(elts=items) | ast.List(elts=items) if items:
                is_counted = ast.Starred not in map(type, items)
                listed = ["list[Tensor]"] * any(self.usage_of(each).tensor for each in items)
                return Usage(items=len(items) * is_counted, annotations=listed)
        constant = scope.constant(scope.resolved(node))
        if isinstance(constant, bool | int | float | str):
            return Usage(passed=[constant])
        if scope.axis(node):
            return Usage(counts=True)
        origin = scope.origin(node)
        return origin.usage if origin and origin.same_shape else Usage()

    def _made_by(self, method: ast.Attribute, call: ast.Call) -> Usage:
        name, args = method.attr, call.args
        given = map(self.scope.constant, [*args, *(each.value for each in call.keywords)])
        dtypes = [str(each).removeprefix("torch.") for each in given if type(each) is torch.dtype]
        found = Usage(tensor=True, dtypes=[_CAST_TYPES[name]] if name in _CAST_TYPES else dtypes)
        if name in CASTS | COPIES or (args and name.endswith(("_like", "Parameter"))):
            source = method.value if name in CASTS | COPIES else args[0]
            found.absorb(self.usage_of(source), same_type=not found.dtypes)
        elif _FACTORY.fullmatch(name) and args:
            sizes = getattr(args[0], "elts", [] if "full" in name or len(args) < 2 else args)
            if sizes and ast.Starred not in map(type, sizes):
                found.shapes.append(tuple(map(_axis, sizes)))
        else:
            return Usage(counts=bool(self.scope.axis(call)))
        return found

    def _tests(self, call: ast.Call, passed: dict[str, ast.expr]) -> Iterator[str]:
        """Those that speak only of what is passed, in the callee's names."""
        renamer = _Renamer({ast.unparse(value): name for name, value in passed.items()})
        local = {*self.scope.values, *self.reading.usages}
        for test in tests_before(self._node.body, call.lineno):
            for part in conjuncts(test):
                renamer.left = set()
                renamed = renamer.visit(copy.deepcopy(part))
                if local.isdisjoint(renamer.left) and _names(renamed) & passed.keys():
                    yield ast.unparse(renamed)


class _Renamer(ast.NodeTransformer):
    def __init__(self, names: dict[str, str]) -> None:
        self._names = {text: name for text, name in names.items() if not text[0].isdigit()}
        self.left: set[str] = set()  # the names that were not replaced

    def visit(self, node: ast.AST) -> Any:
        is_value = isinstance(node, ast.expr) and not isinstance(node, ast.Constant)
        if is_value and (name := self._names.get(ast.unparse(node))):
            return ast.Name(name, ast.Load())
        self.left |= {node.id} if isinstance(node, ast.Name) else set()
        return self.generic_visit(node)


def tests_before(body: list[ast.stmt], line: int) -> Iterator[ast.expr]:
    """What is true whenever a block gets to a line."""
    for node in (each for each in body if each.lineno <= line):
        is_inside = line <= (node.end_lineno or 0)
        if isinstance(node, ast.Assert) and not is_inside:
            yield node.test
        elif isinstance(node, ast.If):
            is_in_body = is_inside and line <= (node.body[-1].end_lineno or 0)
            if is_in_body:
                yield node.test
            elif is_inside or isinstance(node.body[-1], ast.Return | ast.Raise | ast.Continue):
                yield _negated(node.test)
        for name in ("body", "orelse") if is_inside else ():
            if (block := getattr(node, name, [])) and line <= block[-1].end_lineno:
                yield from tests_before(block, line)
                break


def _negated(test: ast.expr) -> ast.expr:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        return ast.BoolOp(ast.And(), list(map(_negated, test.values)))
    is_not = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
    return test.operand if is_not else ast.UnaryOp(ast.Not(), test)  # type: ignore[attr-defined]


def _is_launch(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Subscript)


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _axis(size: ast.expr) -> str:
    """A number stays. The caller's names mean nothing in the callee."""
    text = ast.unparse(size)
    return text if text.isdigit() else "_"


def _as_callers(usage: Usage) -> Usage:
    """Without what only the caller's own branches, or its other callees, care about."""
    return Usage(
        tensor=usage.tensor,
        counts=usage.counts,
        integers=usage.integers,
        items=usage.items,
        annotations=usage.annotations,
        passed=usage.passed,
        dtypes=usage.dtypes,
        likely_ranks=[*usage.likely_ranks, *filter(None, [usage.least_rank])],
        shapes=[*usage.shapes, *(("_",) * rank for rank in usage.ranks)],
    )
