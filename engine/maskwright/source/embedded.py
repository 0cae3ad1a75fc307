"""Kernels that stand in strings, as in the modules that `torch.compile` generates."""

import ast
from collections.abc import Iterator

from maskwright.source.text import SourceText


def embedded_modules(tree: ast.Module, source: SourceText) -> Iterator[ast.Module]:
    """Parse each string passed to `async_compile.triton`, numbered by the lines of the file."""
    if "async_compile" not in source.text:
        return
    for node in ast.walk(tree):
        match node:
            case ast.Call(
                func=ast.Attribute(attr="triton"), args=[_, ast.Constant(str(code)) as text, *_]
            ):
                try:
                    yield ast.parse("\n" * (text.lineno - 1) + code, source.path)
                except SyntaxError:
                    continue  # running the module reports it at its line
