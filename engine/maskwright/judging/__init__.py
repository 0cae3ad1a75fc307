"""Computes wrappers' results on known calls, and holds them against oracles."""

import ast
import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from maskwright.judging import cases, declarations
from maskwright.judging.committed import Committed
from maskwright.judging.namesakes import torch_reference
from maskwright.judging.outcomes import Runner
from maskwright.judging.references import Finder, Reference
from maskwright.judging.schedule import Schedule, Tally
from maskwright.launches.families.family import Family
from maskwright.launches.replay import Replayer
from maskwright.launches.search import Search
from maskwright.launches.search.entry_points import own_wrappers
from maskwright.launches.search.rounds import Rounds
from maskwright.launches.search.trials import STEPS_IN_SECOND, Trials
from maskwright.model.cache import digest
from maskwright.model.mismatch import Dispute
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import Failure, FailureKind, WrapperSummary
from maskwright.recording.signatures import find
from maskwright.workspace.digests import definition
from maskwright.workspace.outline import Outline
from maskwright.workspace.wrappers import Wrapper

# With the other files that references were read from.
Judgement = tuple[WrapperSummary, tuple[Dispute, ...], set[str]]

_CODES = {"wrong-result", "wrong-gradient", "unstable-result", "changed-result"}
_SHARE_OF_TIMEOUT = 0.4
_MOST_TESTED = 3
_log = logging.getLogger(__name__)


def judge(replayer: Replayer, search: Search) -> list[Judgement]:
    check = replayer.check
    if set(check.job.settings.ignore) >= _CODES or check.job.path not in replayer.namespaces:
        return []
    try:
        with np.errstate(all="ignore"):
            return _Judge(replayer, search).judgements()
    except Exception:  # the verdicts on bounds stand
        _log.exception("judging failed")
        return []


class _Judge:
    def __init__(self, replayer: Replayer, search: Search) -> None:
        self._replayer, self._search, self._check = replayer, search, replayer.check
        self._rounds = Rounds(self._check, "judged")
        self._trials = Trials(replayer, self._rounds.seconds(_SHARE_OF_TIMEOUT) * STEPS_IN_SECOND)
        self._runner, self._finder = Runner(replayer, self._trials), Finder(replayer)
        self._schedule = partial(Schedule, self._trials, self._runner, search.first_calls.signature)
        self._committed = Committed(replayer)

    def judgements(self) -> list[Judgement]:
        """Each wrapper gets a turn, and then another, until nothing is left or work is spent."""
        check, trials = self._check, self._trials
        schedules = list(self._schedules())
        keys = {each: self._key_of(each) for each in schedules}
        kept = {each: check.cache.load(key) for each, key in keys.items()}
        turns = deque((each, each.steps()) for each in schedules if not kept[each])
        while turns and not trials.is_spent:
            schedule, steps = turns.popleft()
            check.progress(Why.JUDGING(schedule.function))
            try:
                if next(steps, None):
                    turns.append((schedule, steps))
                elif not (trials.is_spent or trials.was_interrupted or schedule.hearing.disputes):
                    check.cache.store(keys[schedule], schedule.tally())
            except Exception:  # the other wrappers are still worth judging
                _log.exception("judging %s failed", schedule.function)
                schedule.hearing.gap = Why.INTERNAL()
        for schedule, _ in turns:
            schedule.hearing.gap = schedule.hearing.gap or Why.JUDGING_BUDGET()
        if turns or trials.was_interrupted:
            self._rounds.cut_short()
        return [
            (
                self._summary(each, kept[each] or each.tally()),
                tuple(each.hearing.disputes),
                each.paths,
            )
            for each in schedules
        ]

    def _schedules(self) -> Iterator[Schedule]:
        """Also for wrappers in a file with no kernels, which has no check of its own."""
        check, known = self._check, cases.known_calls(self._trials)
        for path in dict.fromkeys((check.job.path, *(path for path, _ in known))):
            is_own = path == check.job.path
            outline = check.outline if is_own else check.workspace.outline(path)
            if outline and path in self._replayer.namespaces and (is_own or not outline.functions):
                called = {function: each for (p, function), each in known.items() if p == path}
                yield from self._schedules_in(outline, called)

    def _schedules_in(
        self, outline: Outline, called: dict[str, list[Family]]
    ) -> Iterator[Schedule]:
        check, path, declared = self._check, outline.source.path, self._declared(outline)
        is_own = outline is check.outline
        own = {each.function: each for each in own_wrappers(check)} if is_own else {}
        hosts = (each.name for each in outline.tree.body if isinstance(each, ast.FunctionDef))
        idle = (each for each in hosts if self._replayer.calls_of(each))
        functions = (*declared, *called, *own, *idle) if is_own else called
        taken: set[str] = set()
        for function in dict.fromkeys(functions):
            if not definition(outline.tree, function.removesuffix(".apply")):
                continue
            families = called.get(function, [])
            references = declared.get(function) or self._found(outline, function, bool(families))
            names = {each.side.name for each in references if each.is_declared}
            is_declared = function in declared or not names <= taken  # by a wrapper around it
            taken |= names
            if is_declared and not families and is_own:
                bare = Wrapper(path, function, frozenset())
                families = cases.idle_calls(self._trials, function)
                families = families or self._first_call(own.get(function, bare))
            if function in called or is_declared:
                is_wanted = families and "changed-result" not in check.job.settings.ignore
                old = self._committed.side(path, function) if is_wanted else None
                yield self._schedule(outline, function, references, families, old)

    def _declared(self, outline: Outline) -> dict[str, list[Reference]]:
        namespace = self._replayer.namespaces[outline.source.path]
        found: dict[str, list[Reference]] = {}
        for span, text in declarations.comments_in(outline.source):
            equation = declarations.declared(text, namespace)
            if not isinstance(equation, Reason):
                target = find(namespace, equation.function)
                reference = equation.reference(target, lambda: namespace, True)
                found.setdefault(equation.function, []).append(reference)
            elif not self._check.incomplete:
                self._check.fail(Failure(FailureKind.EXAMPLE, Why.BAD_REFERENCE(equation), span))
        return found

    def _found(self, home: Outline, function: str, is_called: bool) -> list[Reference]:
        path, finder = home.source.path, self._finder
        named = finder.named(path, function)
        if not is_called or any(each.is_declared for each in named):
            return named
        target = find(self._replayer.namespaces[path], function)
        tested: dict[str, Reference] = {}
        for outline in (home, *finder.tests_of(path, function)):
            for equation in declarations.tested(outline, function):
                scope = partial(finder.definitions, outline, declarations.free_names(equation))
                reference = equation.reference(target, scope, False, outline.source.path)
                tested.setdefault(reference.side.name, reference)
        namesake = torch_reference(function, target)
        return [*named, *list(tested.values())[:_MOST_TESTED], *filter(None, [namesake])]

    def _summary(self, schedule: Schedule, tally: Tally) -> WrapperSummary:
        """That of a wrapper in another file stands at the first kernel that it launches here."""
        check, summary = self._check, schedule.summary(tally)
        launched = {
            checked.launch.kernel.name
            for checked in (check.results.launches if schedule.path != check.job.path else ())
            if (family := self._replayer.family_behind(checked))
            if (family.call.path, family.call.function) == (schedule.path, schedule.function)
        }
        if kernel := next((each for each in check.kernels() if each.name in launched), None):
            return replace(summary, span=kernel.span, kernel=kernel.name, declaration=None)
        return summary

    def _first_call(self, wrapper: Wrapper) -> list[Family]:
        """For a wrapper that the search had no need to call, since others reach its kernels."""
        calls = self._search.first_calls
        if not self._check.job.settings.infer or wrapper.function in calls.tried:
            return []
        best, _ = calls.found(self._trials, wrapper)
        return (
            [] if best.failure else list(filter(None, [cases.accepted(self._trials, best.family)]))
        )

    def _key_of(self, schedule: Schedule) -> str:
        """Edits to comments, and to kernels that a wrapper does not reach, leave it alone."""
        check = self._check
        wrappers = (each for each in own_wrappers(check) if each.function == schedule.function)
        kernels = {each.name for each in check.kernels()}
        apart = kernels - next((each.kernels for each in wrappers), kernels)
        body = (each for each in check.outline.tree.body if getattr(each, "name", "") not in apart)
        files = self._replayer.session.project_files() | schedule.paths
        return "judgement:" + digest(
            check.job.path,
            check.job.settings,
            (schedule.path, schedule.function),
            schedule.old and self._committed.revision,
            list(map(ast.dump, body)),
            check.workspace.digests(files - {check.job.path}),
            [(each.side.name, each.is_declared) for each in schedule.references],
            [text for _, text in declarations.comments_in(check.outline.source)],
            [each.call.identity for each in schedule.families],
        )
