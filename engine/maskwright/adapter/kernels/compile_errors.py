"""Places Triton's compile errors in the user's source."""

import re
from collections.abc import Sequence

from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure

from maskwright.adapter.kernels.functions import Function, def_line, indent_of, path_of
from maskwright.launch import CompileFailure, Place

_EXCEPTION_REPR = re.compile(r"""(\w+)\((['"])(.*)\2\)""", re.DOTALL)


class StaticAssertFailure(CompileFailure):
    """The kernel rules out these constexprs itself; the autotuner passes over such a config."""


def failure_from(error: Exception, functions: Sequence[Function]) -> CompileFailure:
    """`functions` are the kernel, first, and the helpers that it may call."""
    by_source = {function.src: function for function in reversed(functions)}
    place, column = Place(path_of(functions[0]), def_line(functions[0])), indent_of(functions[0])
    chain: list[BaseException] = [error]
    while chain[-1].__cause__ is not None:
        chain.append(chain[-1].__cause__)
    for link in chain:
        function = by_source.get(link.src) if isinstance(link, CompilationError) else None
        if function is not None and hasattr(node := link.node, "lineno"):  # type: ignore[attr-defined]
            place = Place(path_of(function), def_line(function) + node.lineno - 1)
            column = indent_of(function) + node.col_offset
    if isinstance(chain[-1], CompileTimeAssertionFailure):
        detail = chain[-1].error_message
        message = f"static assertion failed: {detail}" if detail else "static assertion failed"
        return StaticAssertFailure(message, place, column)
    return CompileFailure(_message(chain[-1]), place, column)


def _message(error: BaseException) -> str:
    text = str((error.error_message or "") if isinstance(error, CompilationError) else error)
    if wrapped := _EXCEPTION_REPR.fullmatch(text):
        text = wrapped[3].replace("\\n", "\n").replace("\\'", "'")
    return text.strip() or type(error).__name__
