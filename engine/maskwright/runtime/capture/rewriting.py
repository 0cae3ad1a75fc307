"""Adds the hooks to a project's source that patching cannot."""

import ast
import re

from maskwright.runtime.capture import timing_loops

BEFORE_INT, AFTER_INT = "__maskwright_before_int__", "__maskwright_after_int__"  # builtins


def with_hooks(source: bytes, path: str) -> bytes | ast.Module:
    """What to compile in place of the source."""
    converts = b"triton" in source and re.search(rb"\bint\(", source)
    if not (converts or timing_loops.may_have_one(source)):
        return source  # which compiles several times faster than a tree
    tree = ast.parse(source, path)
    for node in list(ast.walk(tree)):
        match node:
            case ast.For() if timing_loops.is_one(node):
                node.iter = _through(timing_loops.HOOK, node.iter)
            case ast.Call(ast.Name("int") as name, [value], []) if type(value) is not ast.Starred:
                plain = ast.Call(name, [_through(BEFORE_INT, value)], [])
                node.func = ast.copy_location(ast.Name(AFTER_INT, ast.Load()), name)
                node.args = [ast.copy_location(plain, node)]
    return tree


def _through(hook: str, value: ast.expr) -> ast.expr:
    name = ast.copy_location(ast.Name(hook, ast.Load()), value)
    return ast.copy_location(ast.Call(name, [value], []), value)
