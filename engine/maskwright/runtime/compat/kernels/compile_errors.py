"""Places Triton's compile errors in the user's source."""

import dis
import inspect
import os
import re
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress

from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure

from maskwright.model.launch import CompileFailure, Place
from maskwright.runtime.compat.kernels.functions import Function, def_line, indent_of, path_of
from maskwright.runtime.errors import BadArguments

_CALL = dis.opmap["CALL_FUNCTION_EX"]  # as Triton passes a builtin's arguments on
_EXCEPTION_REPR = re.compile(r"""(\w+)\((['"])(.*)\2\)""", re.DOTALL)
_DIAGNOSTIC = re.compile(r"^(.+?):(\d+):\d+: error: (.*)", re.MULTILINE)


class StaticAssertFailure(CompileFailure):
    """The kernel rules out these constexprs itself; the autotuner passes over such a config."""


def failure_from(error: Exception, functions: Sequence[Function]) -> CompileFailure:
    """The failure behind an error. `functions` are the kernel, then its helpers."""
    by_source = {function.src: function for function in reversed(functions)}
    place = Place(path_of(functions[0]), def_line(functions[0]), indent_of(functions[0]))
    chain: list[BaseException] = [error]
    while chain[-1].__cause__ is not None:
        chain.append(chain[-1].__cause__)
    lines: tuple[int, ...] = ()
    for link in chain:
        function = by_source.get(link.src) if isinstance(link, CompilationError) else None
        if function is not None and hasattr(node := link.node, "lineno"):  # type: ignore[attr-defined]
            line, column = (
                def_line(function) + node.lineno - 1,
                indent_of(function) + node.col_offset,
            )
            place = Place(path_of(function), line, column)
            lines += (place.line,)
    if isinstance(chain[-1], CompileTimeAssertionFailure):
        detail = chain[-1].error_message
        message = f"static assertion failed: {detail}" if detail else "static assertion failed"
        return StaticAssertFailure(message, place, lines)
    failure = CompileFailure(_message(chain[-1]), place, lines)
    # Triton keeps only the text of what a statement raised, and hides the exception itself.
    first = (isinstance(chain[-1], CompilationError) and chain[-1].__context__) or chain[-1]
    failure.cause = BadArguments if _is_from_binding(first) else type(first)
    return failure


def _is_from_binding(error: BaseException) -> bool:
    """Whether it arose as arguments were matched with parameters, by `inspect` or by a call."""
    if type(error) is not TypeError or not (last := error.__traceback__):
        return False
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    return code.co_filename == inspect.__file__ or code.co_code[last.tb_lasti] == _CALL


def is_from_verifier(error: Exception) -> bool:
    return type(error) is RuntimeError and str(error) == "error encountered during parsing"


def verifier_failure(lower: Callable[[], object], functions: Sequence[Function]) -> CompileFailure:
    """The failure from MLIR's verifier, which only prints it, so lowering is repeated."""
    with open(os.memfd_create("diagnostics"), "r+", errors="replace") as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            with suppress(RuntimeError), redirect_stdout(None):
                lower()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        reasons = _DIAGNOSTIC.findall(log.read())
    paths = {function.fn.__code__.co_filename: path_of(function) for function in functions}
    for file, line, message in reasons:
        if file in paths:
            return CompileFailure(message, Place(paths[file], int(line)))
    message = reasons[0][2] if reasons else "Triton's verifier rejects this kernel"
    return CompileFailure(message, Place(path_of(functions[0]), def_line(functions[0])))


def _message(error: BaseException) -> str:
    text = str((error.error_message or "") if isinstance(error, CompilationError) else error)
    if isinstance(error, LookupError):  # its text is only the key
        return f"{type(error).__name__}: {text}"
    if wrapped := _EXCEPTION_REPR.fullmatch(text):
        text = wrapped[3].replace("\\n", "\n").replace("\\'", "'")
    return text.strip() or type(error).__name__
