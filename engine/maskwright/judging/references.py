"""Finds what a wrapper may be compared with."""

import ast
import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

from maskwright.judging.excerpts import definitions
from maskwright.judging.outcomes import Side, Unfit
from maskwright.launches.replay import Replayer
from maskwright.model.call import VARIADIC, Call, Tensor
from maskwright.recording.signatures import find, parameters_of
from maskwright.workspace.outline import Outline

_MARKS = {"ref", "reference", "naive", "native", "torch", "pytorch", "eager", "baseline"}
_OWN_MARKS = {"triton", "fused", "function", "fn", "apply", "cuda", "wrapper", "fwd", "forward"}
_OWN_MARKS |= {"autograd", "func", "launcher"}
_MOST_FOUND, _MOST_TEST_FILES = 3, 3


class Reference(NamedTuple):
    side: Side
    is_declared: bool  # else it counts only once it has agreed
    text: str = ""  # what would declare it, where it is in reach of a comment
    path: str = ""  # of another file that it was read from
    equation: str = ""  # of the comment that declares it
    is_namesake: bool = False  # a function of torch, which only its name suggests
    is_loose: bool = False  # it only shares a word with the wrapper, and may be meant for another

    def confirmed_by(self, call: Call) -> "Reference":
        """A loose one or a namesake is trusted only on calls like the one that agreed.

        It may treat other ranks differently, or line up unequal sequences at their other end.
        """
        known = _shapes(call)

        def run(other: Call, values: dict[str, Any]) -> Any:
            lengths: dict[tuple[int, ...], int] = {}
            for name, shape in _shapes(other).items():
                before, length = known.get(name, shape), max(shape[:-1], default=0)
                is_apart = len(shape) > 2 and lengths.setdefault(before, length) != length
                if is_apart or (self.is_namesake and len(before) != len(shape)):
                    raise Unfit(name)
            return self.side.run(other, values)

        is_unsure = self.is_loose or self.is_namesake
        return self._replace(side=Side(self.side.name, run)) if is_unsure else self


class Finder:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._check = replayer, replayer.check
        self.definitions = cache(self._definitions)

    def named(self, path: str, function: str) -> list[Reference]:
        """Functions whose names mark them as references, and whose parameters suit a wrapper."""
        namespace = self._replayer.namespaces.get(path, {})
        ours = parameters_of(find(namespace, function)) or []
        words, ranked = words_of(function), list[tuple[float, Reference]]()
        far = self._namesakes(path, function)
        for name, source, theirs, load in self._candidates(path, function, namespace, far):
            other = words_of(name)
            shared = {*words} & {*other} - _OWN_MARKS - _MARKS
            if name == function or not (shared or "." in name) or not _MARKS & {*other} - {*words}:
                continue
            is_named = stem_of(other) == stem_of(words) and "." not in name
            if names := _matched(ours, theirs, is_named):
                is_same = [each.name for each in ours] == [each.name for each in theirs]
                # Calls that set its further options are not compared.
                is_same |= name == f"{function}_ref" and all(
                    each.name in names or each.default is not each.empty for each in ours
                )
                side = Side(name, partial(_call, load, ours, names))
                given = ", ".join(f"{new}={old}" for old, new in names.items())
                text = f"{function}({', '.join(names)}) == {name}({given})"
                is_here = not source and list(names) == [p.name for p in ours[: len(names)]]
                is_declared = is_named and is_same and source not in far
                is_loose = not is_named and "." not in name
                found = Reference(side, is_declared, text * is_here, source, is_loose=is_loose)
                ranked.append((found.is_declared + is_named + len(shared) / len(other), found))
        best = [found for _, found in sorted(ranked, key=lambda each: -each[0])]
        return best[: 1 if best and best[0].is_declared else _MOST_FOUND]

    def tests_of(self, path: str, function: str) -> list[Outline]:
        """Test files that name a wrapper and its module or package."""
        index, word = self._check.workspace.index, function.partition(".")[0]
        homes = {
            os.path.basename(path).removesuffix(".py"),
            os.path.basename(os.path.dirname(path)),
        }
        files = (
            each
            for each in index.files_under(self._check.job.root)
            if each != path and re.match(r"test_|.*_test\.py", os.path.basename(each))
            if word in index.module(each).text and word in index.module(each).words
            if homes & index.module(each).words
        )
        return list(
            filter(None, map(self._check.workspace.outline, list(files)[:_MOST_TEST_FILES]))
        )

    def _candidates(
        self, path: str, function: str, namespace: Mapping[str, Any], far: list[str]
    ) -> Iterator[tuple[str, str, list[inspect.Parameter], Callable[[], Any]]]:
        """The name, other file, parameters and loader of each function around a wrapper."""
        owner, _, method = function.rpartition(".")
        names = [f"{owner}.forward_native"] if method.startswith("forward") else list(namespace)
        for name in (each for each in names if _MARKS & {*words_of(each)}):
            if inspect.isfunction(target := find(namespace, name)):
                yield name, "", parameters_of(target) or [], partial(find, namespace, name)
        elsewhere = filter(None, map(self._check.workspace.outline, far))
        for outline in (*self._siblings(path), *self.tests_of(path, function), *elsewhere):
            for node in outline.tree.body:
                if isinstance(node, ast.FunctionDef) and not node.name.startswith("test"):
                    load = partial(self._loaded, outline, node.name)
                    yield node.name, outline.source.path, _parameters(node), load
                aliases = node.names if isinstance(node, ast.ImportFrom) else []
                for name in (each.asname or each.name for each in aliases):
                    if _MARKS & {*words_of(name)} and stem_of(words_of(name)) == stem_of(
                        words_of(function)
                    ):
                        found = self.definitions(outline, frozenset([name])).get(name)
                        if inspect.isfunction(found):
                            load = partial(self._loaded, outline, name)
                            yield name, outline.source.path, parameters_of(found) or [], load

    def _siblings(self, path: str) -> Iterator[Outline]:
        """The modules beside a file that are named as references, or after it."""
        workspace, (folder, own) = self._check.workspace, os.path.split(path)
        for name in sorted(os.listdir(folder)):
            words = words_of(name.removesuffix(".py"))
            is_near = stem_of(words) in ([], stem_of(words_of(own.removesuffix(".py"))))
            is_wanted = name.endswith(".py") and name != own and is_near and _MARKS & {*words}
            if is_wanted and (outline := workspace.outline(os.path.join(folder, name))):
                yield outline

    def _namesakes(self, path: str, function: str) -> list[str]:
        """The project's other files with a function that is named as a reference for a wrapper.

        One so far away may be for another operator of that name, so it is never taken as declared.
        """
        index, stem = self._check.workspace.index, stem_of(words_of(function))
        near = (*self._siblings(path), *self.tests_of(path, function))
        taken, text = {path, *(each.source.path for each in near)}, "_".join(stem)
        modules = (index.module(each) for each in index.files_under(self._check.job.root))
        defining = (
            module.path
            for module in (modules if stem else ())
            if text in module.text and module.path not in taken
            if any(
                stem_of(words) == stem and _MARKS & {*words}
                for words in map(words_of, re.findall(rf"\ndef (\w*{text}\w*)", f"\n{module.text}"))
            )
        )
        return sorted(defining, key=lambda each: -len(os.path.commonpath((each, path))))[
            :_MOST_FOUND
        ]

    def _loaded(self, outline: Outline, name: str) -> Any:
        return self.definitions(outline, frozenset([name]))[name]

    def _definitions(self, outline: Outline, wanted: frozenset[str]) -> dict[str, Any]:
        own = self._replayer.namespaces[self._check.job.path]
        return definitions(outline.tree, outline.source.path, wanted, own)


def _shapes(call: Call) -> dict[str, tuple[int, ...]]:
    return {name: leaf.shape for name, leaf in call.leaves() if isinstance(leaf, Tensor)}


def _parameters(node: ast.FunctionDef) -> list[inspect.Parameter]:
    """With `...` for each default."""
    given, kind = node.args, inspect.Parameter.POSITIONAL_OR_KEYWORD
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    return [
        inspect.Parameter(each.arg, kind, default=... if default else inspect.Parameter.empty)
        for each, default in zip((*given.args, *given.kwonlyargs), defaults, strict=True)
    ]


def words_of(name: str) -> list[str]:
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    return re.findall(r"[a-z0-9]+", parted.replace("auto_grad", "autograd"))


def stem_of(words: list[str]) -> list[str]:
    return [word for word in words if word not in _MARKS | _OWN_MARKS]


def _matched(
    ours: list[inspect.Parameter], theirs: list[inspect.Parameter], is_named: bool
) -> dict[str, str]:
    """The reference's names for the wrapper's parameters; empty if it requires another."""
    mine, others = (
        {p.name.lower(): p for p in each if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        for each in (ours, theirs)
    )
    names = {p.name: others[key].name for key, p in mine.items() if key in others}
    by_position = (
        is_named or len(names) > 1
    )  # then the few others are most likely spelt differently
    for (key, one), (other_key, other) in zip(mine.items(), others.items(), strict=False):
        is_due = is_named or other.default is other.empty
        if by_position and is_due and key not in others and other_key not in mine:
            names[one.name] = other.name
    required = {p.name for p in others.values() if p.default is p.empty}
    ordered = {p.name: names[p.name] for p in ours if p.name in names}
    return ordered if required <= {*names.values()} else {}


def _call(
    load: Callable[[], Any],
    ours: list[inspect.Parameter],
    names: Mapping[str, str],
    call: Call,
    values: dict[str, Any],
) -> Any:
    """The reference gets the wrapper's defaults too, so that both are asked the same."""
    target, defaults = load(), defaults_of(ours)
    require_defaults(call, defaults, {*names} | {name for name in values if is_output(name)})
    known = {p.name: p for p in parameters_of(target) or []}
    given = {
        names[name]: value
        for name, value in (defaults | values).items()
        if name in names
        if name in values
        or value is not None
        or known[names[name]].default is inspect.Parameter.empty
    }
    first = [given.pop(n) for n, p in known.items() if p.kind is p.POSITIONAL_ONLY and n in given]
    return target(*first, **given)


def is_output(name: str) -> bool:
    return name.lower() in ("o", "out", "output", "y")


def defaults_of(parameters: list[inspect.Parameter]) -> dict[str, Any]:
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def require_defaults(call: Call, defaults: Mapping[str, Any], passed: set[str]) -> None:
    """Raises Unfit if the call sets something that the reference is not told."""
    for name, value in call.arguments.items():
        is_default = name in defaults and value == defaults[name]
        if name not in passed and not (
            is_default or value is None or (name, value) == (VARIADIC, ())
        ):
            raise Unfit(name)
