"""Runs calls under capture, and remembers the call behind each launch."""

import ast
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from maskwright.launches.collector import Collector, Sink, report_refusal
from maskwright.launches.families.demands import Demands
from maskwright.launches.families.family import Family
from maskwright.model.budget import Budget
from maskwright.model.cache import digest
from maskwright.model.call import Call, Value
from maskwright.model.job import FatalCall
from maskwright.model.journal import Journal
from maskwright.model.launch import Place
from maskwright.model.reasons import Why
from maskwright.model.report import Failure, FailureKind, LaunchSource
from maskwright.model.results import AnalysedLaunch, Attempt, CallAttempt, Configs, Run
from maskwright.model.sizes import Size
from maskwright.recording.describe import Describer
from maskwright.recording.rebuild import StaleCall, invoke
from maskwright.recording.spelling import spell_with_gradients
from maskwright.recording.watch import Started, Watcher, WrapperCall, unwatched, visit_behind
from maskwright.runtime.capture.fatal_calls import FatalCalls
from maskwright.runtime.capture.session import Session
from maskwright.runtime.capture.time_limit import Interrupted, time_limit
from maskwright.runtime.compat import launch_spy
from maskwright.runtime.tensors.tracing.lookups import Memoised
from maskwright.runtime.tensors.tracing.numbers import FloatArgument, TracedFloat
from maskwright.runtime.tensors.tracing.tracer import Tracer
from maskwright.workspace.digests import definition
from maskwright.workspace.origins import is_project_file

_SHARE_OF_WINNERS = 0.4  # of `timeout_s`


class Replayer:
    def __init__(self, check: Sink, session: Session) -> None:
        self.check = check
        self.session = session
        self.namespaces: dict[str, dict[str, Any]] = {}  # of the files that have been run
        self.fitting: list[Demands] = []  # the made-up calls whose arguments fit each other
        self._watchers: list[Watcher] = []
        self._fatal = FatalCalls(check.job)
        self._behind: dict[AnalysedLaunch, Family | WrapperCall] = {}

    def family_behind(self, checked: AnalysedLaunch) -> Family | None:
        """Around the outermost call into the wrapper's file whose arguments are plain data."""
        found = self._behind.get(checked)
        if not (isinstance(found, WrapperCall) or (found and found.is_real)):
            return found
        is_from_test = checked.source == "test"
        family = found if isinstance(found, Family) else Family(found.call, is_real=True)
        return replace(family, original=family.call, is_from_test=is_from_test)

    def calls_of(self, function: str) -> list[Call]:
        """The first that the user's code made of a function of the file, launching or not."""
        return [seen.call for w in self._watchers for seen in w.first_calls.get(function, ())]

    def namespace(self, path: str) -> dict[str, Any]:
        """Raises what importing the file raises."""
        if path not in self.namespaces:
            with self.muted():
                self.namespaces[path] = vars(self.session.load(path, as_main=False))
        return self.namespaces[path]

    def muted(self) -> AbstractContextManager[object]:
        """Launches made inside are neither lowered nor counted."""
        return self.session.listening(Collector(self.check, Attempt("script"), True, "none"))

    def attempt(
        self,
        call: Call,
        source: LaunchSource = "inferred",
        configs: Configs = "all",
        label: str = "",
        patience: int | None = None,
        limit_s: float = math.inf,
        processor_s: float = math.inf,
        symbols: Family | None = None,
        other_files: bool = False,
    ) -> CallAttempt:
        """Make a call. Whatever it raises is returned in the attempt.

        Past `patience` launches, only the first config of each kernel is analysed.
        Past `limit_s` by the stopwatch, or `processor_s`, it is interrupted.
        With `symbols`, its launches get their origins. With `other_files`, their kernels count too.
        """

        def once() -> CallAttempt:
            named = label or ("" if configs == "none" else spell_with_gradients(call))
            attempt = CallAttempt(source, named, call=call)
            collector = Collector(self.check, attempt, True, configs, patience, other_files)
            with self.session.listening(collector):
                try:
                    self._require_defined(call)
                    names = self.namespace(call.path)
                    with time_limit(limit_s), time_limit(processor_s, True), restored(names):
                        if symbols:
                            _invoke_traced(symbols, names, attempt, self.session.wrapper_started)
                        else:
                            invoke(call, names, started=self.session.wrapper_started)
                except (Exception, SystemExit, Interrupted) as error:
                    attempt.error = error
                attempt.doubt = self.session.doubt
            return attempt

        run = partial(self._unless_fatal, call, limit_s, once) if source == "inferred" else once
        while (attempt := run()).error and self.session.missing.add(attempt.error):
            report_missing(self.check, self.session)
        return self._for_each_winner(attempt, run) if configs == "all" else attempt

    def _unless_fatal(
        self, call: Call, limit_s: float, once: Callable[[], CallAttempt]
    ) -> CallAttempt:
        named = _named(call)
        if self._fatal.is_fatal(named):
            error = StaleCall("an error that ends or hangs the process")
            return CallAttempt("inferred", "", call=call, error=error)
        with self._fatal.watching(named, limit_s):
            return once()

    def watching(self, call: Call, limit_s: float) -> AbstractContextManager[object]:
        """For other work on a call, which may end the process. Raises StaleCall if it has."""
        if self._fatal.is_fatal(named := _named(call)):
            raise StaleCall("an error that ends or hangs the process")
        return self._fatal.watching(named, limit_s)

    def _for_each_winner(
        self, doubted: CallAttempt, once: Callable[[], CallAttempt]
    ) -> CallAttempt:
        """Where host code asks which config won, the launches of every answer are real."""
        budget = Budget(self.check.job.settings.timeout_s * _SHARE_OF_WINNERS)
        launches: dict[object, AnalysedLaunch] = {}
        with closing(self.session.each_winner()) as turns:
            for _ in turns:
                if not budget.left or (attempt := once()).error or attempt.refused:
                    return doubted
                launches |= {(each.key, each.launch.config): each for each in attempt.checked}
        return (
            replace(doubted, checked=list(launches.values()), journal=Journal())
            if launches
            else doubted
        )

    def keep(
        self, call: Call, launches: Iterable[AnalysedLaunch], guessed: Family | None = None
    ) -> None:
        for checked in launches:
            kept = self.check.keep(checked)
            if guessed or call.grid is None:
                self._behind.setdefault(kept, guessed or Family(call, is_real=True))

    def keep_refusals(self, attempt: Attempt) -> None:
        for kernel, failure in attempt.refused:
            report_refusal(self.check, attempt.source, kernel, failure)

    @contextmanager
    def running(
        self, source: LaunchSource, label: str = "", watch: bool = True
    ) -> Iterator[Collector]:
        """Count the launches of the user's own code, and note the calls behind them."""
        collector = Collector(self.check, attempt := Attempt(source, label))

        @contextmanager
        def around(seen: launch_spy.Seen) -> Iterator[None]:
            with unwatched():
                visit, before = visit_behind(seen.code, sys._getframe()), len(attempt.checked)
                yield
                for checked in attempt.checked[before:] if visit else ():
                    assert visit is not None
                    self._behind.setdefault(checked, visit)

        with ExitStack() as stack:
            stack.callback(self.check.follow, Run(attempt.journal, attempt.checked))
            stack.enter_context(self.session.listening(collector))
            if watch and self.check.job.advice:  # only advice asks for those calls
                stack.callback(launch_spy.spy_on_launches(around))
                watcher = Watcher(self._describe, self.check.job.path, self.session.wrapper_started)
                stack.enter_context(watcher.watching())
                self._watchers.append(watcher)
            yield collector

    def _describe(self, function: str, values: dict[str, Any]) -> tuple[dict[str, Value], bool]:
        return Describer(self.session.values, objects=True).arguments(values), True

    def _require_defined(self, call: Call) -> None:
        """Raises StaleCall unless the project itself defines the function."""
        job = self.check.job
        inside = call.path == job.path or call.path.startswith(job.root.rstrip("/") + "/")
        outline = self.check.workspace.outline(call.path) if inside else None
        name = call.function.removesuffix(".apply")
        if outline is None:
            raise StaleCall(f"the file of `{name}` is no longer in the project")
        if definition(outline.tree, name) is None:
            raise StaleCall(f"`{name}` is no longer defined")


def _named(call: Call) -> FatalCall:
    return FatalCall(call.function, digest(call.path, spell_with_gradients(call)))


def _invoke_traced(
    family: Family, namespace: dict[str, Any], attempt: CallAttempt, started: Started
) -> None:
    tracer = Tracer(family.values)

    def traced(name: str, value: Any) -> Any:
        if name in family.layouts:
            tracer.adopt(value, family.layouts[name])
        if name in family.floats:
            return TracedFloat(value, [FloatArgument(name, tracer.path)])
        return tracer.path.number(Size.symbol(name)) if name in family.integers else value

    try:
        with tracer.tracing([namespace, *_modules_used_in(namespace)]):
            invoke(
                family.call,
                namespace,
                traced,
                attempt.outputs,
                started,
                family.evidence.preconditions,
            )
    finally:
        attempt.guards, attempt.floats = tuple(tracer.path.guards.values()), tracer.path.floats


def _modules_used_in(namespace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The project's modules that it has imported, or has imported a function of."""
    for value in list(namespace.values()):
        found = value.__globals__ if type(value) is FunctionType else {}
        found = vars(value) if type(value) is ModuleType else found
        if is_project_file(found.get("__file__") or "<none>"):
            yield found


@contextmanager
def restored(namespace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Afterwards a module's caches are empty again, so that one call cannot steer the next."""
    before = dict(namespace)
    held = (*before.values(), *_held_by_launchers(before.values()))
    empty = [each for each in held if isinstance(each, dict | list | set) and not each]
    try:
        yield namespace
    finally:
        namespace.update(before)
        for each in empty:
            each.clear()
        for each in before.values():
            if isinstance(each, Memoised):
                each.cache_clear()


def _held_by_launchers(values: Iterable[Any]) -> Iterator[Any]:
    """The attributes of objects that wrap a kernel in the project's own way."""
    for value in values:
        module = sys.modules.get(type(value).__module__)
        is_own = is_project_file(getattr(module, "__file__", None) or sys.executable)
        members = getattr(value, "__dict__", {}) if is_own else {}
        for member in members.values() if "fn" in members else ():
            yield from member if type(member) is tuple else [member]


def brief(error: BaseException) -> str:
    """An exception in one short line."""
    text = next(iter(str(error).strip().splitlines()), "")
    if not isinstance(error, StaleCall):
        text = f"{type(error).__name__}: {text}".rstrip(": ")
    return text if len(text) <= 160 else f"{text[:159]}…"


def report_missing(check: Sink, session: Session) -> None:
    for name in session.missing.errors:
        reason = Why.STOOD_IN(name, sys.executable)
        place = Place(check.job.path, _line_importing(name, check.outline.tree))
        check.fail(Failure(FailureKind.PARTIAL_IMPORT, reason, place))


def _line_importing(module: str, tree: ast.Module) -> int:
    """The first line, if only another file imports it."""
    last = module.rpartition(".")[2]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = getattr(node, "module", None) or "", *(each.name for each in node.names)
            if any(last in name.split(".") for name in names):
                return node.lineno
    return 1
