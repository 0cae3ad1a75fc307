"""Why a made-up call failed: how far it got, and which names and sizes led to the failure."""

import ast
import inspect
import itertools
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from types import FrameType, ModuleType
from typing import Any

from maskwright.launches.replay import brief
from maskwright.model.launch import CompileFailure, Place
from maskwright.model.reasons import Why
from maskwright.model.results import CallAttempt
from maskwright.model.sizes import Condition, Size
from maskwright.model.traces import is_free
from maskwright.recording.rebuild import StaleCall
from maskwright.recording.signatures import find
from maskwright.recording.watch import is_users
from maskwright.runtime.capture.time_limit import Interrupted
from maskwright.runtime.errors import BadArguments, UnknownValue
from maskwright.workspace.files import Workspace
from maskwright.workspace.origins import is_project_file
from maskwright.workspace.slicing import Slice, slice_at

_MOST_TESTS = 4


class Stage(IntEnum):
    IDLE, HOST, KERNEL = range(3)  # where a call stopped


@dataclass
class Rejection:
    stage: Stage
    message: str = ""
    position: tuple[int, ...] = ()  # the larger, the farther the call got
    kind: type[BaseException] | None = None  # of the exception at the root of it
    place: Place | None = None
    names: dict[str, int] = field(default_factory=dict)  # with their distance from the failure
    wanted: list[Condition] = field(default_factory=list)  # what its tests of sizes asked for
    sizes: dict[str, Size] = field(default_factory=dict)  # the constexprs, the nearest first
    constants: Mapping[str, Any] = field(default_factory=dict)  # those that lead to it
    code: Slice | None = None  # of the innermost statement
    in_backward: bool = False
    is_about_none: bool = False  # host code asked None for an attribute
    is_misspelt: bool = False  # it names what does not exist, or passes what is not taken

    @property
    def progress(self) -> tuple[int, ...]:
        return self.stage, *self.position

    @property
    def is_deliberate(self) -> bool:
        return bool(self.code and self.code.is_check)

    @property
    def is_hopeless(self) -> bool:
        """Whether no other arguments could avoid it."""
        is_fixed = self.is_misspelt and not self.is_conditional
        return is_fixed or self.is_a(StaleCall, Interrupted, ImportError)

    @property
    def is_conditional(self) -> bool:
        """Whether the name that it lacks may be defined on another branch."""
        return self.is_a(NameError) and bool(self.code and self.code.is_conditional)

    def is_a(self, *kinds: type[BaseException]) -> bool:
        return bool(self.kind and issubclass(self.kind, kinds))


def rejection_of(attempt: CallAttempt, files: Workspace) -> Rejection | None:
    if attempt.refused:
        kernel, refusal = attempt.refused[0]
        found = _refused(refusal, kernel.place.path, files)
        found.position = attempt.kernels.index(kernel), *refusal.lines
        pinned = (each.condition.size for each in attempt.guards if each.is_pin)
        found.sizes |= {repr(size): size - size.terms.get((), 0) for size in pinned}
        return found
    if (error := attempt.error) is None:
        return None
    if isinstance(error, UnknownValue) and error.reason.why is Why.FROM_UNCOMPILED:
        return None  # a run that lowers the kernel will tell why
    found = Rejection(Stage.HOST, brief(error), kind=type(error))
    found.is_about_none = bool(type(error) is AttributeError and error.name and error.obj is None)
    trace = list(traceback.walk_tb(error.__traceback__))
    steps = [(frame, line) for frame, line in trace if is_users(frame)]
    if isinstance(error, BadArguments):  # the launch is to blame, and not a decorator's frames
        steps = list(itertools.dropwhile(lambda each: not _launches(files, *each), steps[::-1]))[
            ::-1
        ]
    for depth, (frame, line) in enumerate(reversed(steps)):
        code = _sliced(files, Place(frame.f_code.co_filename, line), found, depth)
        if code and depth == 0:
            found.is_misspelt = _is_misspelt(error, frame, code, frame is trace[-1][0])
    lines = [line for _, line in steps]
    in_backward = any(frame.f_code.co_name == "backward" for frame, _ in trace)
    if not steps and attempt.outputs:
        in_backward, lines = True, [sys.maxsize]  # `backward` has run to its end
    found.position = len(attempt.kernels), in_backward, *lines, _tests_made(attempt)
    found.in_backward, found.wanted = in_backward, _opposites(attempt, found)
    return found


def idleness_of(attempt: CallAttempt, node: ast.FunctionDef | None) -> Rejection:
    """For a call that returns, and has launched no kernel of the file."""
    found = Rejection(Stage.IDLE, position=(_tests_made(attempt),))
    tests = (each.test for each in ast.walk(node) if isinstance(each, ast.If)) if node else ()
    for part in itertools.chain(*map(ast.walk, tests)):
        found.names[getattr(part, "id", getattr(part, "attr", ""))] = 0
    branches = (each for each in attempt.guards[::-1] if each.is_branch and not each.is_certain)
    found.wanted = [~each.condition for each in branches if not is_free(each.condition)]
    return found


def _tests_made(attempt: CallAttempt) -> int:
    """It tells apart the failures of one statement that tests several things."""
    return sum(each.is_branch or each.is_certain for each in attempt.guards)


def _refused(refusal: CompileFailure, path: str, files: Workspace) -> Rejection:
    found = Rejection(Stage.KERNEL, refusal.message, kind=refusal.cause)
    callers = (Place(path, line) for line in refusal.lines[-2::-1])
    for depth, place in enumerate((refusal.place, *callers)):
        _sliced(files, place, found, depth)
    nearest = sorted(refusal.constants, key=lambda name: found.names.get(name, sys.maxsize))
    found.sizes = {name: refusal.constants[name] for name in nearest}
    found.constants = {name: v for name, v in refusal.values.items() if name in found.names}
    found.is_misspelt = found.is_a(NameError, BadArguments)
    return found


def _launches(files: Workspace, frame: FrameType, line: int) -> bool:
    code = _sliced(files, Place(frame.f_code.co_filename, line), Rejection(Stage.HOST), 0)
    calls = (each for each in ast.walk(code.statement) if type(each) is ast.Call) if code else ()
    return any(isinstance(each.func, ast.Subscript) for each in calls)


def _sliced(files: Workspace, place: Place, found: Rejection, depth: int) -> Slice | None:
    outline = files.outline(place.path)
    code = slice_at(outline.tree, place.line) if outline else None
    for name, distance in code.names.items() if code else ():
        found.names[name] = min(distance + depth, found.names.get(name, sys.maxsize))
    if depth == 0:
        found.place, found.code = place, code
    return code


def _opposites(attempt: CallAttempt, found: Rejection) -> list[Condition]:
    """Of the last tests of sizes. They may have been made in a helper, or kept in a variable."""
    tests = [each for each in attempt.guards[::-1] if not each.is_pin]
    lines = found.code.lines if found.code else ()
    own = [each for each in tests if each.line in lines]
    if found.code and isinstance(found.code.statement, ast.Assert):  # shapes agree up to an axis
        own = [g for g in own if g.condition.op != "==" or "!=" in ast.unparse(found.code.subject)]
    parts = list(ast.walk(found.code.subject)) if found.code else []
    is_plain = any(isinstance(each, ast.Compare) for each in parts)
    is_plain = is_plain and not any(type(getattr(each, "func", 0)) is ast.Name for each in parts)
    earlier = [] if is_plain or (found.code and not found.is_deliberate) else tests[:1]
    return [~each.condition for each in dict.fromkeys([*own, *earlier])][:_MOST_TESTS]


def _is_misspelt(error: BaseException, frame: FrameType, code: Slice, is_own: bool) -> bool:
    """`is_own` says that the frame itself raised, and not something that it called."""
    if isinstance(error, AttributeError):
        return type(error.obj) is ModuleType and _is_users_module(error.obj)
    if is_own and isinstance(error, TypeError):
        return any(_cannot_bind(each, frame) for each in _calls(code.statement))
    if isinstance(error, BadArguments):  # unless the call itself gives the count of arguments
        return any(isinstance(each.func, ast.Subscript) for each in _calls(code.statement))
    return isinstance(error, NameError)


def _is_users_module(module: ModuleType) -> bool:
    """A library may have the name in another version."""
    return is_project_file(getattr(module, "__file__", None) or "<none>")


def _calls(node: ast.AST) -> Iterator[ast.Call]:
    for each in ast.walk(node):
        is_plain = isinstance(each, ast.Call) and all(k.arg for k in each.keywords)
        if is_plain and ast.Starred not in map(type, each.args):  # type: ignore[attr-defined]
            yield each  # type: ignore[misc]


def _cannot_bind(call: ast.Call, frame: FrameType) -> bool:
    callee = isinstance(call.func, ast.Name) and find(frame.f_globals, call.func.id)
    if not inspect.isfunction(callee):
        return False
    try:
        inspect.signature(callee).bind(*call.args, **{str(each.arg): 0 for each in call.keywords})
    except TypeError:
        return True
    return False
