"""Lowers a launch again: from edited source, or on through the compiler's stages."""

import ast
import io
import os
import re
import textwrap
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import triton
from triton._C.libtriton import get_cache_invalidating_env_vars

from maskwright.ir.locations import code_digest
from maskwright.model.cache import Cache, digest
from maskwright.model.launch import (
    Argument,
    CompileFailure,
    Descriptor,
    Launch,
    Mention,
    Place,
    Scalar,
)
from maskwright.model.resources import Binary
from maskwright.runtime.compat.kernels.binaries import binary_of, stages_of
from maskwright.runtime.compat.kernels.compile_errors import failure_from
from maskwright.runtime.compat.kernels.functions import (
    Function,
    def_line,
    identify,
    indent_of,
    path_of,
)
from maskwright.runtime.compat.kernels.lowering import Binding
from maskwright.runtime.compat.kernels.probes import probing
from maskwright.runtime.fork import Task, children_s
from maskwright.runtime.patches import Patches
from maskwright.workspace.outline import embedded_modules
from maskwright.workspace.text import SourceText

_NICENESS = 10


@dataclass
class Recompiler:
    binding: Binding
    values: dict[str, Any]  # the arguments, with stand-ins for tensors
    launch: Launch  # without its compiler: a cycle would keep tensors' contents alive
    cache: Cache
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

    def at_run_time(self, names: Sequence[str]) -> Launch:
        order, kinds = self.binding.function.arg_names, list(self.binding.specialization)
        added = [Scalar(name, self.values[name]) for name in names]
        for each in added:
            kinds[order.index(each.name)] = (
                ("fp32", None) if type(each.value) is float else ("i32", "")
            )
        module, _ = self._module(replace(self.binding, specialization=kinds), self.values)

        def position(argument: Argument) -> int:
            name = (argument.base if isinstance(argument, Descriptor) else argument).name
            return int(order.index(re.split(r"\W", name)[0]))

        arguments = sorted((*self.launch.arguments, *added), key=position)
        return replace(self.launch, ir=module.str(), arguments=tuple(arguments))

    def with_probes(self, path: str) -> tuple[str, list[Mention]]:
        fingerprint = self.binding.fingerprint
        with self._sources_in_place():
            own = [each for each in fingerprint.functions if path_of(each) == path]
            top = min(map(def_line, own), default=0)  # so that lines above may come and go
            places = [(def_line(each) - top, indent_of(each), each.src) for each in own]
            key = f"probes:{digest(fingerprint.digest, self.binding.options, places)}"
            stored: tuple[str, list[Mention], int] | None = self.cache.load(key)
            if not (stored and fingerprint.lasting):
                with probing(own) as mentions:
                    module, _ = self.binding.frontend.module(self.binding, self.values)
                stored = module.str(), list(mentions), top
                self.cache.store(key, stored, lasting=fingerprint.lasting)
        ir, found, then = stored
        return ir, [each._replace(line=each.line + top - then) for each in found]

    def moved(self, launch: Launch, sources: Mapping[str, str]) -> "Recompiler":
        return replace(self, launch=launch, sources={**self.sources, **sources})

    def assembly(self, last: str) -> dict[str, str | bytes]:
        module, options = self._module(self.binding, self.values)
        found: dict[str, str | bytes] = {"source": module.str()}
        try:
            for name, result, _ in stages_of(self.binding, module, options):
                found[name] = result if isinstance(result, str | bytes) else result.str()
                if name == last:
                    break
        except Exception as error:
            raise failure_from(error, [self.binding.function]) from error
        return found

    def binary(self, seconds: float, changes: Mapping[str, int] | None = None) -> Binary | None:
        binding, values = self.binding, self.values
        frontend = binding.frontend
        key = digest(
            code_digest(self.launch.ir),
            sorted(binding.options.items()),
            changes and (changes, binding.fingerprint.digest),
            (
                frontend.target,
                triton.__version__,
                triton.__file__,
                get_cache_invalidating_env_vars(),
            ),
        )
        stored: Binary | None = self.cache.load(key)
        if stored:
            return stored

        def build(send: Callable[[object], None]) -> None:
            os.nice(_NICENESS)
            changed = binding
            given = {**values, **binding.options, **(changes or {})}
            if changes:
                _, changed = frontend.bind(binding.function, (), given)
            try:
                send(
                    binary_of(
                        changed, *self._module(changed, {name: given[name] for name in values})
                    )
                )
            except CompileFailure as failure:
                send(Binary(error=failure.message.partition("\n")[0]))

        if seconds <= 0:
            return None
        with suppress(TimeoutError, EOFError, StopIteration):
            started = children_s()
            with Task(build) as task:
                binary: Binary = next(task.results(seconds))
            binary = replace(binary, cost_s=children_s() - started)
            self.cache.store(key, binary, lasting=not changes or binding.fingerprint.lasting)
            return binary
        return None

    def _module(self, binding: Binding, values: dict[str, Any]) -> tuple[Any, Any]:
        with self._sources_in_place():
            module, watched = binding.frontend.module(binding, values)
        return module, watched.plain

    @contextmanager
    def _sources_in_place(self) -> Iterator[None]:
        """Swap the text inside the function objects, since kernels find helpers by global name.

        The globals that they read are as at the launch.
        """
        with Patches() as patches:
            for scope, name, value in self.binding.fingerprint.globals:
                if name in scope:
                    patches.callback(scope.__setitem__, name, scope[name])
                    scope[name] = value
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
