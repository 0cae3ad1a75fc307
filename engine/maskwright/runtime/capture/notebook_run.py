"""Runs a notebook's script as IPython would, with a stand-in for its shell."""

import __future__

import ast
import asyncio
import importlib
import inspect
import itertools
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from unittest import mock

from maskwright.runtime.capture.rewriting import with_hooks
from maskwright.runtime.capture.top_level import TopLevel
from maskwright.runtime.patches import Patches
from maskwright.workspace import notebooks
from maskwright.workspace.text import SourceText

_PYTHON = re.compile(r"(.*/)?python[\d.]*|\{sys\.executable\}")


class NotebookRun:
    """Of the shell's commands it follows those that write, choose or run Python code."""

    def __init__(
        self,
        source: SourceText,
        names: dict[str, Any],
        written: dict[str, CodeType],
        run_file: Callable[[str, dict[str, Any]], None],
    ) -> None:
        """`written` gets the code of each module that a cell writes, by its path."""
        self._source, self._names, self._written, self._run_file = source, names, written, run_file
        self._modules: dict[str, list[ast.stmt]] = {}
        self._ran: dict[str, dict[str, Any]] = {}

    def run(self, top_level: TopLevel) -> None:
        source = self._source
        shell = mock.MagicMock(
            run_line_magic=self._line_magic, run_cell_magic=self._cell_magic, system=self._system
        )
        self._names.update(display=print, get_ipython=lambda: shell)
        os.chdir(os.path.dirname(source.path))
        tree = ast.parse(with_hooks(source.text.encode(), source.path), source.path)
        statements, flags = iter(tree.body), ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        with closing(asyncio.Runner()) as runner:
            for statement in statements:
                if source.line(statement.lineno).startswith(notebooks.MODULE_START):
                    self._write_module(statement, statements)
                    continue
                code = self._compiled([statement], flags)
                flags |= code.co_flags & __future__.annotations.compiler_flag
                if code.co_flags & inspect.CO_COROUTINE:
                    runner.run(eval(code, self._names))
                else:
                    top_level.run(code, self._names, [statement].copy)
        self._adopt_modules()

    def _compiled(self, statements: list[ast.stmt], flags: int = 0) -> CodeType:
        module = ast.Module(statements, [])
        code: CodeType = compile(module, self._source.path, "exec", flags, dont_inherit=True)
        return code

    def _adopt_modules(self) -> None:
        """Their wrappers stand in the notebook's text, so they are looked up among its names."""
        for path in self._modules:
            name = Path(path).stem
            names = self._ran.get(path) or getattr(sys.modules.get(name), "__dict__", {})
            if os.path.realpath(names.get("__file__") or "") != path:
                names = self._run_program(name, [path])
            for key, value in names.items():
                self._names.setdefault(key, value)

    def _line_magic(self, name: str, line: str) -> Any:
        words = self._words(line)
        if name in ("env", "set_env") and (setting := re.match(r"(\w+)[= ] *(.*)", line.strip())):
            os.environ[setting[1]] = self._expanded(setting[2])
        elif name == "cd" and words:
            with suppress(OSError):  # as when `!git clone` would have made it
                os.chdir(os.path.expanduser(words[-1]))
        elif name == "mkdir":
            self._system(f"mkdir {line}")
        elif name == "run" and (command := _script_in(words)):
            if command[0].endswith(notebooks.SUFFIX) or "-i" in words[: -len(command)]:
                self._run_file(os.path.realpath(command[0]), self._names)
            else:
                names = self._run_program("__main__", command)
                self._names.update({k: v for k, v in names.items() if not k.startswith("__")})
        return mock.MagicMock()

    def _cell_magic(self, name: str, line: str, body: str) -> None:
        if name in ("writefile", "file"):
            self._write(line, body)
        elif name in ("bash", "sh"):
            for command in body.splitlines():
                self._system(command)

    def _write(self, line: str, text: str) -> tuple[str, bool]:
        """Gives the file's path, and whether the text was appended."""
        words = self._words(line)
        name = next((word for word in words if not word.startswith("-")), os.devnull)
        path = os.path.realpath(os.path.expanduser(name))
        appends = not {"-a", "--append"}.isdisjoint(words)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "a" if appends else "w", encoding="utf-8") as file:
            file.write(text)
        importlib.invalidate_caches()
        return path, appends

    def _write_module(self, start: ast.stmt, following: Iterator[ast.stmt]) -> None:
        """Its code keeps the notebook's lines, so that findings stand in its cell."""
        source, body = self._source, []
        while source.line((statement := next(following)).lineno) != notebooks.MODULE_END:
            body.append(statement)
        line = ast.literal_eval(source.line(start.lineno)[len(notebooks.MODULE_START) - 1 :])
        path, appends = self._write(
            line, "".join(source.lines[start.lineno : statement.lineno - 1])
        )
        self._modules[path] = (self._modules.get(path, []) if appends else []) + body
        self._written[path] = self._compiled(self._modules[path])
        self._ran.pop(path, None)

    def _system(self, line: str) -> None:
        """No program is started. A script that a cell has written runs in this process."""
        for part in re.split(r"&&|[;|]", line):
            words = self._words(part)
            if words[:1] == ["mkdir"]:
                for folder in (word for word in words[1:] if not word.startswith("-")):
                    with suppress(OSError):
                        os.makedirs(os.path.expanduser(folder))
            rest = list(itertools.dropwhile(lambda word: not _PYTHON.fullmatch(word), words))
            command = list(itertools.takewhile(lambda word: ">" not in word, _script_in(rest[1:])))
            if command and os.path.realpath(command[0]) in self._modules:
                with Patches() as patches:
                    for name, _, value in (word.partition("=") for word in words[: -len(rest)]):
                        if value and name.isidentifier():
                            patches.callback(_set_variable, name, os.environ.get(name))
                            _set_variable(name, value)
                    self._run_program("__main__", command)

    def _run_program(self, name: str, command: list[str]) -> dict[str, Any]:
        path, module = os.path.realpath(command[0]), ModuleType(name)
        module.__file__, self._ran[path] = path, vars(module)
        with Patches() as patches:
            patches.update(sys, {"argv": command, "path": [os.path.dirname(path), *sys.path]})
            if outer := sys.modules.get(name):
                patches.callback(sys.modules.__setitem__, name, outer)
            sys.modules[name] = module
            try:
                self._run_file(path, vars(module))
            except SystemExit as ending:
                if ending.code:
                    raise
        return vars(module)

    def _words(self, line: str) -> list[str]:
        try:
            return shlex.split(self._expanded(line), comments=True)
        except ValueError:
            return []

    def _expanded(self, line: str) -> str:
        """With the values of `{name}` and `$name`."""

        def value(match: re.Match[str]) -> str:
            return str(self._names.get(match[1] or match[2], match[0]))

        return re.sub(r"\{(\w+)\}|\$(\w+)", value, line)


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _script_in(words: list[str]) -> list[str]:
    """The file that the arguments of `python` or `%run` name, and its own arguments."""
    for at, word in enumerate(words):
        if words[at - 1 : at] == ["-m"]:
            word = word.replace(".", os.sep) + ".py"
        if word.endswith((".py", notebooks.SUFFIX)):
            return [word, *words[at + 1 :]]
    return []
