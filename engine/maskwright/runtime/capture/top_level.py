"""Runs a module's top-level statements, and goes on past those that fail.

What a failed statement would have defined gets a stand-in. If the cause is something that this
machine lacks, the check only says so. If it is a mistake, the check reports it as an error.
"""

import __future__

import ast
import linecache
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from types import CodeType, FrameType, ModuleType, TracebackType
from typing import Any

from maskwright.model.launch import CompileFailure
from maskwright.model.reasons import Why
from maskwright.runtime.absent import Absent, NotAvailable
from maskwright.runtime.capture.guards import Blocked
from maskwright.runtime.capture.missing import MissingModules, bound_names, unbound_names
from maskwright.runtime.errors import ForeignInternals, UnknownValue, Unusable
from maskwright.workspace.origins import frames, is_installed, real_path

_FINAL = (Blocked, CompileFailure, ForeignInternals, MemoryError, UnknownValue, Unusable)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DECLARATIONS = (*_DEFINITIONS, ast.Import, ast.ImportFrom)
_DOTTED_NAME = re.compile(r"[^\W\d][\w.]*")
Statements = Callable[[], Sequence[ast.stmt]]


class TopLevel:
    def __init__(self, checked: str, missing: MissingModules, is_own: Callable[[str], bool]):
        """`is_own` tells the files of the project, and of the package that is checked."""
        self.checked = checked
        self.partial: dict[str, BaseException] = {}  # the first excused failure of each module
        self.mistake: Exception | None = None  # to be raised once the kernels are defined
        self.packages: set[str] = set()  # being imported only since the file lies in them
        self.outermost: FrameType | None = None  # the frame that began the session
        self.launches = 0  # so far
        self._missing, self._is_own = missing, is_own

    def run(self, code: CodeType, names: dict[str, Any], statements: Statements) -> None:
        """`statements` gives those of the code, and is asked only after a failure."""
        rest, flags = list[ast.stmt](), code.co_flags & __future__.annotations.compiler_flag
        while True:
            launches = self.launches
            try:
                exec(code, names)
            except Exception as error:
                instead = self._after(error, statements(), names, self.launches == launches)
                if instead is None:
                    raise
                rest[:0] = instead
            if not rest:
                return
            statements = [rest.pop(0)].copy
            module = ast.Module(list(statements()), [])
            code = compile(module, code.co_filename, "exec", flags, dont_inherit=True)

    def comes_of_machine(self, error: BaseException) -> bool:
        """Whether a function failed for want of a module, an operator or what they define."""
        owner = getattr(error, "obj", None) if isinstance(error, AttributeError) else None
        is_operator = isinstance(owner, ModuleType) and owner.__name__.startswith("torch.ops.")
        if is_operator or isinstance(error, ImportError):
            return True
        trace = error.__traceback__
        is_plain = isinstance(error, Exception) and not isinstance(error, _FINAL)
        return bool(is_plain and trace and self._met_stand_in(error, trace))

    def _after(
        self, error: Exception, block: Sequence[ast.stmt], names: dict[str, Any], is_idle: bool
    ) -> list[ast.stmt] | None:
        """The statements that are still to be run. None if the error is to be raised."""
        trace = error.__traceback__ and error.__traceback__.tb_next
        if trace is None or error is self.mistake or self._is_handled(error):
            return None
        [where] = traceback.extract_tb(trace, 1)
        failed, *rest = _from(block, (where.lineno or 0, where.colno or 0))
        is_import = isinstance(failed, ast.Import | ast.ImportFrom)
        if (is_idle or is_import) and self._missing.add(error):
            return [failed, *rest]
        if isinstance(error, ImportError) and len(parts := _single_imports(failed, error)) > 1:
            return [*parts, *rest]
        if not self._is_excused(error, trace, names) and not self._defer(error, trace):
            return None
        if not isinstance(failed, _DECLARATIONS):  # what it should have done is missing too
            self._missing.used(Why.LINE_FAILED(where.lineno or 0, names["__name__"]), False)
        for name in _spoilt(failed, where.filename, names):
            names[name] = Absent(name, Why.NOT_DEFINED, self._missing.used)
        return rest

    def _is_handled(self, error: Exception) -> bool:
        """Whether code that led here expects the failure, as around an optional import."""
        from maskwright.runtime.compat.kernels.handlers import Handlers  # it needs torch

        *callers, _ = frames(sys._getframe(), self.outermost)
        files = {frame.f_code.co_filename for frame in callers}
        return Handlers({real_path(each) for each in files if self._is_own(each)}).catch(error)

    def _is_excused(self, error: Exception, trace: TracebackType, names: dict[str, Any]) -> bool:
        steps = list(traceback.walk_tb(trace))
        files = [real_path(frame.f_code.co_filename) for frame, _ in steps]
        if not isinstance(error, _FINAL) and self._met_stand_in(error, trace):
            return True
        is_around = names["__name__"] in self.packages and self.checked not in files
        if is_around or self._is_lacking(error, [f for f, _ in steps], files[0] == self.checked):
            self.partial.setdefault(names["__name__"], error)
            return True
        return False

    def _met_stand_in(self, error: BaseException, trace: TracebackType) -> bool:
        """Whether the error names a stand-in, or one of the lines that led to it does."""
        if isinstance(error, TypeError) and Absent.__name__ in _DOTTED_NAME.findall(str(error)):
            return True
        lines = zip(traceback.walk_tb(trace), traceback.extract_tb(trace), strict=True)
        return isinstance(error, NotAvailable) or any(
            self._is_stand_in(dotted, frame)
            for (frame, first), at in lines
            if self._is_own(at.filename)
            for line in linecache.getlines(at.filename)[first - 1 : at.end_lineno]
            for dotted in _DOTTED_NAME.findall(line.partition("#")[0])
        )

    def _is_stand_in(self, dotted: str, frame: FrameType) -> bool:
        first, *attributes = dotted.split(".")
        value = frame.f_locals.get(first, frame.f_globals.get(first))
        while type(value) is ModuleType and not self._missing.covers(value.__name__):
            value = vars(value).get(attributes.pop(0)) if attributes else None
        return type(value) in (Absent, ModuleType)

    def _is_lacking(self, error: Exception, stack: list[FrameType], in_checked: bool) -> bool:
        """Whether the error comes of what is installed or built here, and not of the code."""
        if isinstance(error, _FINAL):
            return False
        foreign = [
            f
            for f in stack
            if is_installed(name := f.f_code.co_filename) and not self._is_own(name)
        ]
        if any(frame.f_code.co_name == "<module>" for frame in foreign):
            return True  # a library cannot be imported
        if isinstance(error, ImportError):
            if (error.path or "").endswith(tuple(EXTENSION_SUFFIXES)):
                return True
            if error.path and self._is_own(error.path):  # it may have been a submodule
                return error.path.endswith("__init__.py")
            return not in_checked
        if isinstance(error, RuntimeError | AttributeError) and stack[-1] in foreign:
            return not in_checked or bool(self._missing.errors or self.partial)  # their operators
        return isinstance(error, OSError) and not in_checked

    def _defer(self, error: Exception, trace: TracebackType) -> bool:
        """Keep a mistake for later, if the checked file has functions still to define."""
        callers = [(frame, frame.f_lineno) for frame in frames(sys._getframe())]
        tops = (
            line
            for frame, line in ((trace.tb_frame, trace.tb_lineno), *callers)
            if frame.f_code.co_name == "<module>"
            and real_path(frame.f_code.co_filename) == self.checked
        )
        line = next(tops, sys.maxsize)
        later = linecache.getlines(self.checked)[line:]
        if isinstance(error, _FINAL) or not any(each.lstrip().startswith("@") for each in later):
            return False
        if self.mistake is None:
            for frame, line in callers:  # as if it had been raised through them
                trace = TracebackType(trace, frame, frame.f_lasti, line)
            self.mistake = error.with_traceback(trace)
        return True


def _from(block: Sequence[ast.stmt], position: tuple[int, int]) -> list[ast.stmt]:
    """The statement at a position, inside any `if`, and those that would have run after it."""
    at = max((n for n, each in enumerate(block) if _start(each) <= position), default=0)
    statement, rest = block[at], block[at + 1 :]
    for inner in (statement.orelse, statement.body) if isinstance(statement, ast.If) else ():
        if inner and _start(inner[0]) <= position:
            return [*_from(inner, position), *rest]
    return [statement, *rest]


def _start(statement: ast.stmt) -> tuple[int, int]:
    first = next(iter(getattr(statement, "decorator_list", ())), statement)
    return first.lineno, statement.col_offset


def _single_imports(statement: ast.stmt, error: ImportError) -> list[ast.stmt]:
    """One statement for each name, where the others may be had."""
    parts: list[ast.stmt] = []
    match statement:
        case ast.Import(aliases):
            parts += (ast.Import([each]) for each in aliases)
        case ast.ImportFrom(module, aliases, level) if error.name in sys.modules or not module:
            parts += (ast.ImportFrom(module, [each], level) for each in aliases)
    return [ast.copy_location(each, statement) for each in parts]


def _spoilt(statement: ast.stmt, path: str, names: dict[str, Any]) -> set[str]:
    """The names that a statement would have bound, and the containers that it would have filled."""
    spoilt = bound_names(statement)
    if "*" in spoilt:
        return set(unbound_names(path, names))
    alias = statement.names[0] if isinstance(statement, ast.Import) else None
    if alias and not alias.asname and (top := alias.name.partition(".")[0]) in sys.modules:
        names[top] = sys.modules[top]  # only a submodule failed
        return spoilt - {top}
    for node in () if isinstance(statement, _DEFINITIONS) else ast.walk(statement):
        match node:
            case ast.Subscript(ast.Name(name), _, ast.Store()) | ast.Expr(
                ast.Call(ast.Attribute(ast.Name(name)))
            ) if type(names.get(name)) in (dict, list, set):
                spoilt.add(name)
    return spoilt
