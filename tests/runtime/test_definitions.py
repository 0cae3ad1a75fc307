"""The quick search for a function's end agrees with Python's parser."""

import argparse
import ast
import inspect
import textwrap

import pytest

from maskwright.runtime.compat.kernels.definitions import first_block

ODD = '''
@decorate(
    1,
)
def spread_out(
    a,
):
    text = """
at the margin
"""
    total = (a +  # )
1)
# a comment at the margin
    return a + \\
2

def one_line(): return ""
class After:
    @property
    def method(self):
        return "#", '"'
    x = 1
'''


@pytest.mark.parametrize("source", [ODD, inspect.getsource(argparse)], ids=["odd", "argparse"])
def test_each_function_ends_where_the_parser_says(source):
    lines = source.splitlines(keepends=True)
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    for node in functions:
        first = min(part.lineno for part in (node, *node.decorator_list))
        block = first_block(inspect.getblock, lines[first - 1 :])
        own = node.end_lineno - first + 1
        assert len(block) >= own
        assert not ast.parse(textwrap.dedent("".join(block[own:]))).body


def test_a_plain_function_is_not_tokenized():
    lines = ["@jit\n", "def f(x):  # (\n", "    return 'a'\n", "\n", "y = 1\n"]
    assert first_block(None, lines) == lines[:3]
