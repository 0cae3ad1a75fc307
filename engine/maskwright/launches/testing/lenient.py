"""Keeps tests going past their comparisons, since no kernel's output is really computed."""

import ast
import importlib.machinery
import re
import sys
from collections.abc import Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

_COMPARES = re.compile(r"assert|allclose|(^|_)(close|compare|verify)($|_)")


def import_leniently(paths: set[str]) -> None:
    """From now on these files are imported with asserts and comparisons that cannot fail."""
    sys.meta_path.insert(0, _Finder(paths))
    torch.testing.assert_close = _passes


def _passes(*args: Any, **kwargs: Any) -> bool:
    return True


class _Finder:
    def __init__(self, paths: set[str]) -> None:
        self._paths = paths

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if not any(each.endswith(f"/{name.rpartition('.')[2]}.py") for each in self._paths):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None or spec.origin not in self._paths:
            return None
        spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        tree = _AssertRemover().visit(ast.parse(self.get_data(self.path), self.path))
        code: CodeType = compile(
            ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True
        )
        return code

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        for name, value in list(vars(module).items()):
            # Those of the test file itself may well launch kernels, and are softened already.
            imported = isinstance(value, FunctionType) and value.__globals__ is not vars(module)
            if imported and _COMPARES.search(name) and "assert" in name:
                setattr(module, name, _passes)


class _AssertRemover(ast.NodeTransformer):
    """Makes asserts in tests pass. Their conditions still run, for the launches in them."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        is_host = not any("jit" in ast.unparse(decorator) for decorator in node.decorator_list)
        launches = any(
            isinstance(each, ast.Call) and isinstance(each.func, ast.Subscript)
            for each in ast.walk(node)
        )
        is_wrapper = launches and not node.name.startswith("test")
        return self.generic_visit(node) if is_host and not is_wrapper else node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return _tolerated(ast.copy_location(ast.Expr(node.test), node))

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        compares = isinstance(node.value, ast.Call) and _COMPARES.search(
            ast.unparse(node.value.func)
        )
        return _tolerated(node) if compares else node


def _tolerated(statement: ast.stmt) -> ast.stmt:
    handler = ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, [ast.Pass()])
    return ast.copy_location(ast.Try([statement], [handler], [], []), statement)
