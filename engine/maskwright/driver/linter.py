"""Runs the rules on a check's results."""

import logging
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from maskwright.analysis.hardware.ttgir import Compiled
from maskwright.driver.compilation import Builder, compiling
from maskwright.driver.state import CheckState
from maskwright.model.budget import Budget
from maskwright.model.launch import Place
from maskwright.model.reasons import Why
from maskwright.model.report import Failure, FailureKind, Finding, Note, Remedy, Span
from maskwright.model.results import AnalysedLaunch, Results
from maskwright.repair.propose import BUDGET_S
from maskwright.rules.configs import dropped_faults, tables
from maskwright.rules.context import Context, typical_launches
from maskwright.rules.failures import finding_of
from maskwright.rules.rule import Rule, RuleStage, all_rules
from maskwright.runtime.capture.session import Session
from maskwright.runtime.fork import has_idle_core

_TYPICAL_KERNELS, _MOST_STRETCH = 3, 4  # a file with more kernels gets more time, up to a point
_COMPILER_SHARE = 0.4
_COMPILED_LAUNCHES = 2  # of each kernel
_JUDGED = {"wrong-result", "wrong-gradient", "unstable-result"}
_LEFT_OUT = {"blocked", "import-error", "timeout"}  # some code did not run, so launches may lack
_log = logging.getLogger(__name__)


class Linter:
    def __init__(self, state: CheckState, session: Session | None = None) -> None:
        """Without a session, only the live rules can run."""
        self._state, self._session = state, session
        self._remedies: dict[tuple[Span, str], Remedy] = {}
        self._builder = Builder(state, session.unguarded if session else nullcontext)
        ignored = state.job.settings.ignore
        self._rules = [rule for rule in all_rules() if rule.code not in ignored or rule.annotates]
        self._has_advised = False
        self._unfinished = {"changed-result", *ignored}  # the first depends on git's state

    def finished_codes(self, found: Sequence[Finding]) -> tuple[str, ...]:
        """Those whose rules neither failed nor ran out of time."""
        state, unfinished = self._state, set(self._unfinished)
        if not self._has_advised or state.incomplete or any(f.code in _LEFT_OUT for f in found):
            return ()
        if self._builder.is_spent or not state.job.settings.compile_budget_s:
            unfinished |= {rule.code for rule in self._of_stage(RuleStage.BUILT)}
        if any(each.gap or each.is_disputed for each in state.report.wrappers):
            unfinished |= _JUDGED
        return tuple(sorted({rule.code for rule in self._rules} - unfinished))

    def live_findings(self, results: Results) -> Iterator[Finding]:
        for rule in self._of_stage(RuleStage.LIVE):
            for finding in self._run(rule, self._context(rule, results))[0]:
                fixes, cause = self._remedies.get((finding.span, rule.code), Remedy())
                message = f"{finding.message}\n{cause}" if cause else finding.message
                yield replace(finding, message=message, fixes=fixes)

    def prove_fixes(self) -> None:
        """Find the fixes afresh, for all the launches that are known by now."""
        results, budget = self._state.results, Budget(BUDGET_S)
        fixable = {rule.code: rule for rule in self._rules if rule.fix}
        wanted = sorted((f.span, f.code) for f in self.live_findings(results) if f.code in fixable)
        remedies = {}
        for number, (span, code) in enumerate(wanted, 1):
            self._state.progress(Why.PROVING_FIXES(number, len(wanted)))
            if fix := fixable[code].fix:
                remedies[span, code] = fix(self._context(fixable[code], results, budget), span)
        self._remedies = remedies
        self._state.on_change(any(remedy.fixes for remedy in remedies.values()))

    def compiling_ahead(self) -> AbstractContextManager[object]:
        """Meanwhile an idle core compiles what `advise` will ask for. It changes no result."""
        state = self._state

        def work(send: object) -> None:
            state.on_change = lambda urgent: None
            self.advise(only_compile=True)

        is_useful = state.job.advice and state.cache.is_shared and state.results.launches
        return (
            self._session.fork(work)
            if self._session and is_useful and has_idle_core()
            else nullcontext()
        )

    def advise(self, only_compile: bool = False) -> None:
        """Run the rules beyond bounds, the first of them while the compiler works."""
        state, results = self._state, self._state.results
        assert self._session
        stretch = min(max(len(results.kernels) / _TYPICAL_KERNELS, 1), _MOST_STRETCH)
        whole_s, ignored = state.job.settings.analysis_budget_s * stretch, state.job.settings.ignore
        is_needed = any(rule.code not in ignored for rule in self._of_stage(RuleStage.COMPILED))
        context = self._context(all_rules()[0], results)
        if dropped := dropped_faults(context):
            state.drop(dropped)
            results = state.results
        launches = typical_launches(results, _COMPILED_LAUNCHES if is_needed else 0)
        with compiling(state, self._session, launches, whole_s * _COMPILER_SHARE) as finish:
            for stage in (RuleStage.ADVICE, RuleStage.COMPILED):
                compiled = finish() if stage is RuleStage.COMPILED else {}
                for rule in () if only_compile else self._of_stage(stage):
                    state.update(activity=Why.RUNNING_RULE(rule.code))
                    context = self._context(rule, results, Budget(whole_s * rule.share), compiled)
                    self._add(*self._run(rule, context))
                    if stage is RuleStage.COMPILED and len(compiled) < len(launches):
                        self._unfinished.add(rule.code)
        self._has_advised = True
        if state.job.settings.compile_budget_s:
            for rule in self._of_stage(RuleStage.BUILT):
                self._add(*self._run(rule, self._context(rule, context.results)))
            if not (state.job.prompt or state.job.all_configs):
                self._builder.stop()
            state.resources = tables(context)

    def _add(self, findings: list[Finding], notes: list[Note]) -> None:
        """Add a rule's output to the report.

        The first finding of a code at a place stands, unless it is a hint and a later one is not.
        """
        report, first = self._state.report, dict[tuple[Span, str], Finding]()
        for each in (*report.findings, *findings):
            known = first.setdefault(key := (each.span, each.code), each)
            first[key] = each if known.severity == "hint" != each.severity else known
        all_notes = tuple(dict.fromkeys((*report.notes, *notes)))
        self._state.update(findings=tuple(first.values()), notes=all_notes)
        if findings:
            self._state.on_change(False)

    def _run(self, rule: Rule, context: Context) -> tuple[list[Finding], list[Note]]:
        """A rule's output. If it raises, the rest is lost; for errors, the check says so."""
        findings, notes = list[Finding](), list[Note]()
        try:
            for found in rule.check(context):
                if isinstance(found, Note):
                    notes.append(found)
                else:
                    findings.append(rule.finding(found))
            if rule.share and not context.budget.left:
                self._unfinished.add(rule.code)
        except Exception:
            self._unfinished.add(rule.code)
            _log.exception("the rule %s failed", rule.code)
            if rule.severity == "error":
                self._state.incomplete = True
                reason = Why.WITH_DETAIL(Why.INTERNAL(), traceback.format_exc().rstrip())
                failure = Failure(FailureKind.INTERNAL, reason, Place(context.job.path, 1))
                findings.append(finding_of(failure, context.workspace))
        return findings, notes

    def _of_stage(self, stage: RuleStage) -> list[Rule]:
        return [rule for rule in self._rules if rule.stage is stage]

    def _context(
        self,
        rule: Rule,
        results: Results,
        budget: Budget | None = None,
        compiled: Mapping[AnalysedLaunch, Compiled] | None = None,
    ) -> Context:
        state = self._state
        known = state.job, state.cache, state.workspace, results
        return Context(*known, rule.code, budget or Budget(0), compiled or {}, self._builder.build)
