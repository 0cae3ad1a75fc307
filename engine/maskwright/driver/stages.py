"""The stages of checking one file, in order. Importing this imports torch and Triton."""

from collections.abc import Callable
from functools import partial

from maskwright import analysis
from maskwright.driver.assemble import assemble
from maskwright.driver.follow_ups import answer
from maskwright.driver.linter import Linter
from maskwright.driver.opening import open_file
from maskwright.driver.publisher import Publisher
from maskwright.driver.state import CheckState
from maskwright.driver.variables import variables_of
from maskwright.judging import judge
from maskwright.judging.suite import Suite
from maskwright.launches.collector import Collector
from maskwright.launches.replay import Replayer
from maskwright.launches.search import Search
from maskwright.launches.sources import Sources
from maskwright.model.cache import Cache
from maskwright.model.job import FollowUp, Job
from maskwright.model.report import Report
from maskwright.model.results import Attempt
from maskwright.recording.rebuild import run_backward_once
from maskwright.rules.rule import all_rules
from maskwright.runtime.capture.session import Session, capturing, rehearse
from maskwright.workspace.files import Workspace

Answerer = Callable[[FollowUp, Callable[[Report], None], Callable[[], bool]], Report]


def warm_up() -> None:
    """Pay for imports and first uses once, before forking."""
    rehearse()
    analysis.warm_up()
    run_backward_once()
    all_rules()


def check_file(
    job: Job,
    cache: Cache,
    publish: Callable[[Report], None],
    keep: Callable[[Answerer], None] = lambda answerer: None,
) -> Report:
    """Run the file's code. Earlier reports go to `publish`; the last one is returned.

    `keep` is given what answers follow-ups: with the first verdicts, and as launches are added.
    """
    workspace = Workspace.of(job)
    outline = open_file(job.path, workspace)
    if isinstance(outline, Report):
        return outline
    state = CheckState(job, cache, workspace, outline)
    with capturing(Collector(state, Attempt("script")), job, cache) as session:
        replayer = Replayer(state, session)
        sources, linter = Sources(replayer), Linter(state, session)
        publisher = Publisher(partial(assemble, state, linter), publish)
        state.on_change = publisher.changed
        offer = _offering(state, session, keep)
        sources.run_quick()
        state.dependencies = frozenset(session.project_files())
        offer()
        state.update(stage="bounds")
        publisher.flush()
        if job.fixes:
            linter.prove_fixes()
        launches = set(state.results.launches)
        _describe_variables(state)
        sources.run_slow()
        offer()
        with (suite := Suite(replayer)).running(), linter.compiling_ahead():
            sources.search.go_on()
            if job.advice:
                _judge(state, replayer, sources.search)
        state.mismatches = tuple(suite.mismatches())
        state.dependencies |= suite.paths
        state.update(wrappers=tuple(map(suite.credited, state.report.wrappers)))
        sources.explain()
        if job.fixes and set(state.results.launches) != launches:
            linter.prove_fixes()  # a fix must hold on every known launch
        if set(state.results.launches) != launches:
            _describe_variables(state)
        if job.advice:
            linter.advise()
        state.dependencies |= session.project_files()
        offer()
    state.update(stage="done", activity=None)
    return publisher.finish()


def _offering(
    state: CheckState, session: Session, keep: Callable[[Answerer], None]
) -> Callable[[], None]:
    """Gives a function that calls `keep`, unless the launches are those of its last call."""
    offered = None

    def offer() -> None:
        nonlocal offered
        if state.job.is_followed and offered != (offered := state.results.launches):
            with session.unguarded():
                keep(partial(answer, state))

    return offer


def _judge(state: CheckState, replayer: Replayer, search: Search) -> None:
    for summary, disputes, paths in judge(replayer, search):
        state.disputes += disputes
        state.dependencies |= paths
        state.update(wrappers=(*state.report.wrappers, summary))


def _describe_variables(state: CheckState) -> None:
    if state.job.is_followed:
        state.update(variables=variables_of(state))
