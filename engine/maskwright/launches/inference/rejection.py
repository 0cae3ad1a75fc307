"""Reads from a failed call how far it got, and what the failing statement wanted."""

import ast
import itertools
import re
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from maskwright.launches.inference.sizes import tensors_of
from maskwright.model.launch import CompileFailure
from maskwright.model.reasons import Why
from maskwright.model.results import CallAttempt
from maskwright.recording.rebuild import StaleCall
from maskwright.recording.watch import is_users
from maskwright.runtime.capture.time_limit import Interrupted
from maskwright.runtime.compat import launch_spy
from maskwright.runtime.errors import UnknownValue
from maskwright.workspace.files import Workspace
from maskwright.workspace.outline import Outline

# Calls that are safe to make again while looking at a frame.
_HARMLESS = {"size", "dim", "numel", "stride", "len", "tuple", "list", "int", "isinstance"}
_HARMLESS |= {"is_contiguous", "element_size", "keys", "values", "is_floating_point", "ndimension"}
_HOPELESS = re.compile(
    r"NameError|ImportError|ModuleNotFoundError|is not defined|unexpected keyword argument"
    r"|module '[\w.]+' has no attribute|unsupported AST|SyntaxError"
)
_MISTAKES = re.compile(r"rank mismatch|[Cc]annot (broadcast|make_shape_compatible)|cannot be block")
_UNDEFINED = re.compile(r"(\w+) is not defined")
_UNKNOWN = object()


@dataclass
class Rejection:
    message: str  # Python's, torch's or Triton's, or the wrapper's own
    position: tuple[int, ...] = ()  # the larger, the farther the call got
    names: list[str] = field(default_factory=list)  # in the failing statements, innermost first
    objects: list[Any] = field(default_factory=list)  # the values in the innermost one
    unequal: list[tuple[Any, Any]] = field(default_factory=list)  # sides that had to agree
    is_conditional: bool = False  # a name is missing that another branch would have defined
    error: BaseException | None = None

    @property
    def is_hopeless(self) -> bool:
        """Whether no other arguments could avoid it."""
        is_ours = isinstance(self.error, StaleCall | Interrupted)
        return is_ours or (bool(_HOPELESS.search(self.message)) and not self.is_conditional)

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
        stated = [int(text) for text in re.findall(r"(?<![\w.])\d{1,9}(?![\w.])", self.message)]
        found = (each for each in _flat(self.objects) if type(each) is int)
        return [number for number in dict.fromkeys((*stated, *found)) if number > 0]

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
        return _refused(attempt.kernels.index(kernel), refusal, files)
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
        failure.names += [each.id for each in _names(node)]
    lines = [line for _, line in steps]
    if gradient := re.search(r"invalid gradient at index (\d+)", failure.message):
        lines, passed = [sys.maxsize], int(gradient[1])  # `backward` has run to its end
        failure.names += list(tensors_of(attempt.call))[passed : passed + 1]
    failure.unequal += _stated_by_torch(failure)
    failure.position = (len(attempt.kernels), in_backward, *lines, passed)
    return failure


def _refused(kernel_at: int, refusal: CompileFailure, files: Workspace) -> Rejection:
    path, line = refusal.place.path, refusal.place.line
    text = files.text(path)
    names = re.findall(r"[A-Za-z_]\w*", text.line(line)) if text else []
    failure = Rejection(refusal.message, (kernel_at, *refusal.lines), names)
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


def _stated_by_torch(failure: Rejection) -> list[tuple[Any, Any]]:
    if found := re.search(r"got (\[[\d, ]*\]) but expected .* (\[[\d, ]*\])", failure.message):
        return [(ast.literal_eval(found[2]), ast.literal_eval(found[1]))]
    if not re.search(r"must match|broadcast", failure.message):
        return []
    shapes = {tuple(each.shape) for each in failure.objects if isinstance(each, torch.Tensor)}
    return list(itertools.combinations(sorted(shapes, key=lambda s: (-len(s), s))[:3], 2))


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
                listed = isinstance(op, ast.In | ast.NotIn) and isinstance(
                    right, tuple | list | set
                )
                pairs = [(left, each) for each in (right if listed else [right])]
                failure.unequal += [
                    pair for pair in pairs if all(map(_is_size, pair)) and pair[0] != pair[1]
                ]


def _is_size(value: Any) -> bool:
    return type(value) is int or (
        isinstance(value, tuple | list) and all(type(v) is int for v in value)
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
        if isinstance(value, tuple | list | set | frozenset | dict):
            yield from sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        else:
            yield from value.shape if isinstance(value, torch.Tensor) else [value]
