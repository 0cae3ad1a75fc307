"""Answers questions about a finished check's launches, and runs no host code."""

import ast
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from maskwright.driver.assemble import assemble
from maskwright.driver.linter import Linter
from maskwright.driver.state import CheckState
from maskwright.driver.variables import variables_of
from maskwright.ir.locations import positions
from maskwright.model.budget import Budget
from maskwright.model.job import FollowUp
from maskwright.model.launch import CompileFailure, Launch, Place
from maskwright.model.report import Listing, Report
from maskwright.rules.configs import label_of
from maskwright.workspace.digests import host_digest, host_lines
from maskwright.workspace.files import Workspace
from maskwright.workspace.outline import JitFunction, Outline
from maskwright.workspace.text import SourceText

_RECHECK_S = 4.0
_VARIABLES_S = 0.2
_AMD_STAGES = {"ptx": "amdgcn"}


def answer(known: CheckState, question: FollowUp, publish: Callable[[Report], None]) -> Report:
    """An empty report if host code has changed, or the text does not compile."""
    path = known.job.path
    workspace = Workspace(replace(known.outline.source, text=question.text))
    outline = workspace.outline(path)
    if outline and host_digest(outline) == host_digest(known.outline):
        with suppress(CompileFailure):
            if question.stage:
                return Report(path, listing=_listing(known, outline, question))
            return _recheck(known, CheckState(known.job, known.cache, workspace, outline), publish)
    return Report(path)


def _recheck(known: CheckState, state: CheckState, publish: Callable[[Report], None]) -> Report:
    """The bounds of the launches that run an edited function."""
    pairs = dict(zip(known.outline.functions, state.outline.functions, strict=True))
    texts = known.outline.source, state.outline.source
    edited = [
        old
        for old, new in pairs.items()
        if _lines(texts[0], old) != _lines(texts[1], new)
        and ast.dump(old.node) != ast.dump(new.node)
    ]
    launches = dict.fromkeys(c for function in edited for c in known.launches_of.get(function, ()))
    covered = [
        new for old, new in pairs.items() if launches.keys() & known.launches_of.get(old, ())
    ]
    lines = dict(zip(host_lines(known.outline), host_lines(state.outline), strict=True))
    linter, budget, repeats = Linter(state), Budget(_RECHECK_S), known.results.launches
    state.update(rechecked=tuple(state.outline.source.span(each.node) for each in covered))
    lowered: dict[str, Launch] = {}
    has_fault = False
    # Those of the search come last, since the first verdicts of a check do without them too.
    for old in sorted(launches, key=lambda each: (not each.faulty, not repeats.get(each))):
        if not (repeats.get(old) or old.faulty) and state.report.stage == "launching":
            state.update(stage="bounds")
            publish(assemble(state, linter))
        if not budget.left and state.report.stage == "launching":
            break
        checked = state.analyse(
            _edited(old.launch, state.outline, lines, lowered), old.source, old.call
        )
        if old.doubts and not old.launch.doubt:
            faults = (at for at, access in enumerate(checked.facts.accesses) if access.fault)
            checked = checked.doubted(dict.fromkeys(faults, old.doubts[0]))
        is_first = not state.launches_of
        for _ in range(repeats.get(old, 0)):
            state.keep(checked)
        if not repeats.get(old):
            state.keep_searched(checked)
        if is_first or (checked.faulty and not has_fault):
            publish(assemble(state, linter))
        has_fault |= checked.faulty
    else:
        state.update(stage="bounds")
        publish(assemble(state, linter))
    if state.report.stage == "launching":  # "in bounds" for fewer launches would claim too much
        report = assemble(state, linter)
        return replace(report, sites=tuple(s for s in report.sites if s.verdict == "out-of-bounds"))
    linter.prove_fixes()
    variables = variables_of(state, Budget(_VARIABLES_S))
    state.update(stage="done", activity=None, variables=tuple(variables))
    return assemble(state, linter)


def _lines(source: SourceText, function: JitFunction) -> list[str]:
    return source.lines[function.node.lineno - 1 : function.node.end_lineno]


def _edited(
    launch: Launch, outline: Outline, lines: Mapping[int, int], lowered: dict[str, Launch]
) -> Launch:
    """Launches that shared their IR share it again. Raises CompileFailure."""
    source = outline.source
    assert launch.compiler
    if launch.ir not in lowered:
        lowered[launch.ir] = launch.compiler.with_sources({source.path: source.text})
    like = lowered[launch.ir]
    stack = (
        p._replace(line=lines.get(p.line, p.line)) if p.path == source.path else p
        for p in launch.stack
    )
    moved = replace(launch, kernel=like.kernel, ir=like.ir, stack=tuple(stack), compiler=None)
    return replace(moved, compiler=launch.compiler.moved(moved, {source.path: source.text}))


def _listing(known: CheckState, outline: Outline, question: FollowUp) -> Listing:
    """Of the first launch, or the one with the config, that runs the function at a line."""
    source, function = outline.source, outline.function_at(question.line)
    old = dict(zip(outline.functions, known.outline.functions, strict=True))
    launches = known.launches_of.get(old[function], []) if function else []
    by_label = {label_of(each.launch): each.launch for each in reversed(launches)}
    configs = tuple(dict.fromkeys(label_of(each.launch) for each in launches))
    launch = by_label.get(question.config or next(iter(configs), ""))
    if not (launch and launch.compiler):
        return Listing(configs)
    is_amd = known.job.settings.target.startswith("gfx")
    stage = _AMD_STAGES.get(question.stage, question.stage) if is_amd else question.stage
    stages = launch.compiler.moved(launch, {source.path: source.text}).assembly(stage)
    text = str(stages.get(stage) or stages["source"])  # Gluon has no TTIR
    return Listing(configs, text, _line_in(text, Place(source.path, question.line)), stage)


def _line_in(listing: str, wanted: Place) -> int:
    """The first line that stems from a place, or else from the nearest one after it."""
    places = positions(listing)
    files = dict(re.findall(r"^\s*\.file\s+(\d+)\s+(.*)", listing, re.MULTILINE))
    found = []
    for number, text in enumerate(listing.split("\n"), 1):
        label = re.search(r"^ (?!.*arith\.constant).* loc\((#loc\d*)\)$", text)
        if label and (place := places.get(label[1])) and place.path == wanted.path:
            found.append((place.line, number))
        elif (mark := re.match(r"\s*\.loc\s+(\d+) (\d+)", text)) and Path(
            wanted.path
        ).name in files.get(mark[1], ""):
            found.append((int(mark[2]), number))
    return min((each for each in found if each[0] >= wanted.line), default=(0, 1))[1]
