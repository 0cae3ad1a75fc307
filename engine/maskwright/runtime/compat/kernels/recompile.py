"""Lowers a launch again: from edited source, or on to the layouts of some target."""

import ast
import io
import textwrap
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from triton.backends.compiler import Language

from maskwright.model.launch import CompileFailure, Launch, Place
from maskwright.runtime.compat.gpus import gpu_for
from maskwright.runtime.compat.kernels.compile_errors import failure_from
from maskwright.runtime.compat.kernels.functions import Function, def_line, identify, path_of
from maskwright.runtime.compat.kernels.lowering import Binding, frontend_for
from maskwright.runtime.patches import Patches
from maskwright.workspace.outline import embedded_modules
from maskwright.workspace.text import SourceText


@dataclass
class Recompiler:
    binding: Binding
    values: dict[str, Any]  # the arguments, with stand-ins for tensors
    launch: Launch  # without its compiler: a cycle would keep tensors' contents alive
    sources: Mapping[str, str] = field(default_factory=dict)

    def with_sources(self, sources: Mapping[str, str]) -> Launch:
        started = time.perf_counter()
        edited = replace(self, sources={**self.sources, **sources})
        with edited._sources_in_place():
            module, _ = self.binding.frontend.module(self.binding, self.values)
            edited.launch = replace(
                self.launch,
                kernel=identify(self.binding.function),
                ir=module.str(),
                lowering_s=time.perf_counter() - started,
            )
        return replace(edited.launch, compiler=edited)

    def layouts(self, target: str) -> str:
        frontend, function = frontend_for(gpu_for(target)), self.binding.function
        binding = self.binding
        if frontend is not binding.frontend:
            options = {
                name: v for name, v in binding.options.items() if name in frontend.option_names
            }
            _, binding = frontend.bind(function, (), {**self.values, **options})
        with self._sources_in_place():
            module, watched = frontend.module(binding, self.values)
        stages: dict[str, Any] = {}
        language = Language.GLUON if function.is_gluon() else Language.TRITON
        frontend.backend.add_stages(stages, watched.plain, language)
        metadata: dict[str, Any] = {}
        try:
            for stage in ("ttir", "ttgir"):
                if stage in stages:
                    module = stages[stage](module, metadata)
        except Exception as error:
            raise failure_from(error, [function]) from error
        return str(module.str())

    @contextmanager
    def _sources_in_place(self) -> Iterator[None]:
        """Swap the text inside the function objects, since kernels find helpers by global name."""
        with Patches() as patches:
            for function in self.binding.fingerprint.functions:
                if (text := self.sources.get(path_of(function))) is not None:
                    patches.update(function, _source_attributes(function, text))
            yield


def _source_attributes(function: Function, text: str) -> dict[str, Any]:
    path, name = path_of(function), function.fn.__code__.co_name
    line_then = def_line(function)
    namesakes = [node for node in _definitions(text, path) if node.name == name]
    if not namesakes:
        raise CompileFailure(f"`{name}` is no longer defined", Place(path, line_then))
    node = min(namesakes, key=lambda each: abs(each.lineno - line_then))
    lines = io.StringIO(text, newline=None).readlines()[node.lineno - 1 : node.end_lineno]
    return {
        "_src": textwrap.dedent("".join(lines)),
        "raw_src": lines,
        "starting_line_number": node.lineno,
        "def_file_line_number": node.lineno,
        "def_file_col_number": node.col_offset + 1,
    }


@lru_cache(maxsize=4)
def _definitions(text: str, path: str) -> list[ast.FunctionDef]:
    try:
        tree = ast.parse(text, path)
    except SyntaxError as error:
        raise CompileFailure(error.msg, Place(path, error.lineno or 1)) from error
    trees = [tree, *embedded_modules(tree, SourceText(path, text))]
    return [node for each in trees for node in ast.walk(each) if isinstance(node, ast.FunctionDef)]
