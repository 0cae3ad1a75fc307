"""Where a function that Triton compiles stands in its file."""

import os
from functools import cache
from typing import Any

from maskwright.launch import KernelId, Place

Function = Any  # a JITFunction, or another JITCallable

_real_path = cache(os.path.realpath)


def path_of(function: Function) -> str:
    return str(_real_path(function.fn.__code__.co_filename))


def def_line(function: Function) -> int:
    """The line of `def`, below any decorators."""
    lines = enumerate(function.raw_src, function.starting_line_number)
    return int(next(number for number, text in lines if text.lstrip().startswith("def ")))


def indent_of(function: Function) -> int:
    text = function.raw_src[def_line(function) - function.starting_line_number]
    return len(text) - len(text.lstrip())


def identify(function: Function) -> KernelId:
    return KernelId(function.fn.__code__.co_name, Place(path_of(function), def_line(function)))
