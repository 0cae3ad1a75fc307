"""Reads from a failed call how far it got, and what the failing statement wanted."""

import ast
import inspect
import itertools
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from maskwright.model.launch import CompileFailure
from maskwright.model.reasons import Why
from maskwright.model.results import CallAttempt
from maskwright.model.sizes import Condition, Size
from maskwright.model.traces import Guard
from maskwright.recording.rebuild import StaleCall
from maskwright.recording.watch import is_users
from maskwright.runtime.capture.time_limit import Interrupted
from maskwright.runtime.compat import launch_spy
from maskwright.runtime.errors import UnknownValue
from maskwright.runtime.tensors.tracing.numbers import TracedInt, plain
from maskwright.workspace.files import Workspace
from maskwright.workspace.outline import Outline

# Calls that are safe to make again while looking at a frame.
_HARMLESS = {"size", "dim", "numel", "stride", "len", "tuple", "list", "int", "isinstance"}
_HARMLESS |= {"is_contiguous", "element_size", "keys", "values", "is_floating_point", "ndimension"}
# Triton's compile errors have no types of their own.
_HOPELESS = re.compile(
    r"is not defined|unexpected keyword argument|module '[\w.]+' has no attribute|unsupported AST"
)
_MISTAKES = re.compile(r"rank mismatch|[Cc]annot (broadcast|make_shape_compatible)|cannot be block")
_UNDEFINED = re.compile(r"(\w+) is not defined")
_UNKNOWN = object()
_MOST_TESTS = 4
_USUAL = (32, 64)
_COLLECTIONS = (tuple, list, set, frozenset, dict)


@dataclass
class Rejection:
    message: str  # Python's, torch's or Triton's, or the wrapper's own
    position: tuple[int, ...] = ()  # the larger, the farther the call got
    names: list[str] = field(default_factory=list)  # in the failing statements, innermost first
    objects: list[Any] = field(default_factory=list)  # the values in the innermost one
    unequal: list[tuple[Any, Any]] = field(default_factory=list)  # sides that had to agree
    wanted: list[Condition] = field(default_factory=list)  # what its tests of sizes asked for
    sizes: list[Size] = field(default_factory=list)  # those that it names
    other_sizes: list[Size] = field(default_factory=list)  # the other constexprs of its kernel
    is_conditional: bool = False  # a name is missing that another branch would have defined
    error: BaseException | None = None

    @property
    def is_hopeless(self) -> bool:
        """Whether no other arguments could avoid it."""
        is_fixed = isinstance(self.error, StaleCall | Interrupted | ImportError)
        is_fixed |= type(self.error) is NameError
        return is_fixed or (bool(_HOPELESS.search(self.message)) and not self.is_conditional)

    @property
    def needs_uncompiled(self) -> bool:
        """Whether host code needed the results of a kernel that does not compile."""
        return isinstance(self.error, UnknownValue) and self.error.reason.why is Why.FROM_UNCOMPILED

    @property
    def is_the_kernels(self) -> bool:
        """Whether a compile error that no repair got past is surely a mistake in the kernel."""
        return self.is_hopeless or bool(_MISTAKES.search(self.message))

    @property
    def numbers(self) -> list[int]:
        return list(dict.fromkeys(n for n in _flat(self.objects) if type(n) is int and n > 0))

    @property
    def is_about_types(self) -> bool:
        is_of_tensors = self.error is None or isinstance(self.error, RuntimeError | IndexError)
        said = self.message.lower() if is_of_tensors else ""
        words = ("type", "fp8", "fp16", "fp32", "float", "int8", "int32", "long", "pointer")
        return bool(self.dtypes) or self._asks_for("element_size") or any(w in said for w in words)

    @property
    def is_about_rank(self) -> bool:
        return isinstance(self.error, ValueError | IndexError | TypeError) or self._asks_for("dim")

    @property
    def is_about_none(self) -> bool:
        return "None" in self.message

    @property
    def is_about_strides(self) -> bool:
        return self._asks_for("stride") or self._asks_for("is_contiguous")

    def _asks_for(self, method: str) -> bool:
        return any(inspect.isroutine(each) and each.__name__ == method for each in self.objects)

    @property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(each for each in _flat(self.objects) if isinstance(each, str)))

    @property
    def dtypes(self) -> list[str]:
        found = (each for each in _flat(self.objects) if isinstance(each, torch.dtype))
        return list(dict.fromkeys(str(each).removeprefix("torch.") for each in found))


def rejection_of(attempt: CallAttempt, files: Workspace) -> Rejection | None:
    if attempt.refused:
        kernel, refusal = attempt.refused[0]
        failure = _refused(attempt.kernels.index(kernel), refusal, files)
        pinned = (guard.condition.size for guard in attempt.guards if guard.is_pin)
        failure.other_sizes += (size - size.terms.get((), 0) for size in pinned)
        return failure
    if attempt.error is None:
        return None
    failure = Rejection(f"{type(attempt.error).__name__}: {attempt.error}", error=attempt.error)
    trace = list(traceback.walk_tb(attempt.error.__traceback__))
    in_backward = any(frame.f_code.co_name == "backward" for frame, _ in trace)
    steps = [(frame, line) for frame, line in trace if is_users(frame)]
    passed = 0
    for depth, (frame, line) in enumerate(reversed(steps)):
        outline = files.outline(frame.f_code.co_filename)
        node = _failing_part(outline.tree, line) if outline else None
        if node is None:
            continue
        if depth == 0:
            node, passed = _false_conjunct(node, frame)
            _look_at(node, frame, failure)
            failure.wanted += _asked_for(node, frame, attempt.guards)
        failure.names += [each.id for each in _names(node)]
    lines = [line for _, line in steps]
    if not steps and attempt.outputs:
        failure.wanted = [~guard.condition for guard in attempt.guards[-1:]]
        in_backward, lines = True, [sys.maxsize]  # `backward` has run to its end
    failure.position = (len(attempt.kernels), in_backward, *lines, passed)
    return failure


def _refused(kernel_at: int, refusal: CompileFailure, files: Workspace) -> Rejection:
    path, line = refusal.place.path, refusal.place.line
    text = files.text(path)
    names = re.findall(r"\w+", text.line(line)) if text else []
    failure = Rejection(refusal.message, (kernel_at, *refusal.lines), names)
    failure.objects = [int(name) for name in names if name.isdecimal()]
    for name, size in refusal.constants.items():
        (failure.sizes if name in names else failure.other_sizes).append(size)
    if (missing := _UNDEFINED.search(refusal.message)) and (outline := files.outline(path)):
        guards = list(_guards_of(missing[1], outline, line))
        failure.names = guards + names
        failure.is_conditional = bool(guards) or _is_optional_import(missing[1], outline)
    return failure


def _guards_of(missing: str, outline: Outline, line: int) -> Iterator[str]:
    """The names in the tests of those branches that would have defined a name above a line."""
    function = outline.function_at(line)
    for node in ast.walk(function.node) if function else ():
        if isinstance(node, ast.If) and any(
            name.id == missing and isinstance(name.ctx, ast.Store) and name.lineno < line
            for name in _names(node)
        ):
            yield from (name.id for name in _names(node.test))


def _is_optional_import(name: str, outline: Outline) -> bool:
    """Whether a name is imported under `try` or `if`, and so only on some set-ups."""
    optional = (node for node in outline.tree.body if isinstance(node, ast.Try | ast.If))
    aliases = (each for node in optional for each in ast.walk(node) if isinstance(each, ast.alias))
    return any((alias.asname or alias.name) == name for alias in aliases)


def _names(node: ast.AST) -> Iterator[ast.Name]:
    return (each for each in ast.walk(node) if isinstance(each, ast.Name))


def _asked_for(node: ast.AST, frame: FrameType, guards: Sequence[Guard]) -> list[Condition]:
    """The opposite of the tests of sizes that a statement made, the last one first."""
    lines = range(getattr(node, "lineno", 0), getattr(node, "end_lineno", 0) + 1)
    here = (frame.f_code.co_filename, True)
    own = itertools.takewhile(lambda g: (g.path, g.line in lines) == here, reversed(guards))
    # A test may have been made in a helper, or kept in a variable.
    tests = [guard for guard in list(own) or guards[-1:] if not guard.is_pin]
    return [~guard.condition for guard in tests[:_MOST_TESTS]]


def _failing_part(scope: ast.AST, line: int, condition: ast.expr | None = None) -> ast.AST | None:
    """The statement at a line; for an assert or a raise, the condition that led to it."""
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, ast.stmt | ast.ExceptHandler):
            continue
        if node.lineno <= line <= (node.end_lineno or 0):
            if isinstance(node, ast.Raise) and condition is not None:
                return condition
            if inner := _failing_part(node, line, node.test if isinstance(node, ast.If) else None):
                return inner
            return node.test if isinstance(node, ast.Assert | ast.If) else node
    return None


def _false_conjunct(node: ast.AST, frame: FrameType) -> tuple[ast.AST, int]:
    """The part of a condition that decided it, and the number of parts before it."""
    if isinstance(node, ast.BoolOp):
        goes_on = isinstance(node.op, ast.And)
        for passed, part in enumerate(node.values):
            value = _evaluated(part, frame)
            if type(value) is bool and value != goes_on:
                return (part if goes_on else node), passed
    return node, 0


def _look_at(node: ast.AST, frame: FrameType, failure: Rejection) -> None:
    for part in ast.walk(node):
        if isinstance(part, ast.expr) and (value := _evaluated(part, frame)) is not _UNKNOWN:
            failure.objects.append(value)
        if isinstance(part, ast.Compare):
            sides = [_evaluated(side, frame) for side in (part.left, *part.comparators)]
            for left, op, right in zip(sides, part.ops, sides[1:], strict=False):
                is_listed = isinstance(op, ast.In | ast.NotIn) and isinstance(right, _COLLECTIONS)
                for other in _flat([right]) if is_listed else [right]:
                    _compare(left, other, failure, is_listed)
    traced = (each for each in _flat(failure.objects) if type(each) is TracedInt)
    failure.sizes = list(dict.fromkeys(each.size for each in traced))


def _compare(left: Any, right: Any, failure: Rejection, is_listed: bool) -> None:
    """A set is searched by hash, and so leaves no test of sizes behind."""
    if is_listed and type(left) is TracedInt and type(right) is int:
        failure.wanted.insert(
            0 if right in _USUAL else len(failure.wanted), left.size.equals(right)
        )
    elif _is_size(left) and _is_size(right) and TracedInt not in (type(left), type(right)):
        pair = [each if type(each) is int else tuple(plain(tuple(each))) for each in (left, right)]
        failure.unequal += [(pair[0], pair[1])] * (pair[0] != pair[1])


def _is_size(value: Any) -> bool:
    return type(value) is int or (
        isinstance(value, tuple | list) and all(isinstance(v, int) for v in value)
    )


def _evaluated(node: ast.expr, frame: FrameType) -> Any:
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
    if any(ast.unparse(call.func).rpartition(".")[2] not in _HARMLESS for call in calls):
        return _UNKNOWN
    try:
        code = compile(ast.Expression(node), "<guess>", "eval")
        return launch_spy.unwrap_constant(eval(code, frame.f_globals, dict(frame.f_locals)))
    except Exception:
        return _UNKNOWN


def _flat(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, _COLLECTIONS):
            yield from sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        else:
            yield from value.shape if isinstance(value, torch.Tensor) else [value]
