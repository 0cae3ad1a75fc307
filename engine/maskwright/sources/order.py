"""The order of preference among sources. Each is asked only about kernels that are unchecked."""

import weakref

from maskwright.capture import Session
from maskwright.pipeline.checked import Checked
from maskwright.pipeline.run import Run
from maskwright.sources.driver import has_main_block, run_file
from maskwright.sources.examples import examples_in, run_example
from maskwright.sources.inference import infer
from maskwright.sources.recorded import replay_recording
from maskwright.sources.replay import Replayer
from maskwright.sources.testing import Tests

_unfinished: weakref.WeakKeyDictionary[Run, Tests] = weakref.WeakKeyDictionary()


def gather(run: Run, session: Session) -> None:
    replayer = Replayer(run, session)
    _run_own_code(replayer)
    namespace = replayer.namespaces.get(run.job.path, {})
    # A file that stopped before it defined a kernel has nothing to call.
    if run.incomplete and not any(kernel.name in namespace for kernel in run.unchecked()):
        return
    tests = Tests(replayer)
    if run.job.settings.test_budget_s:
        tests.replay_kept(own_only=True)
    replay_recording(replayer)
    if run.job.settings.test_budget_s:
        tests.replay_kept(own_only=False)
        _unfinished[run] = tests
    if run.job.prompt or run not in _unfinished:
        _infer(replayer)


def gather_later(run: Run) -> None:
    if tests := _unfinished.pop(run, None):
        tests.finish()
        if run.job.prompt:
            run.forget(_superseded(run))
        else:
            _infer(Replayer.of(run))
        for kernel in run.unchecked():
            if tests.outcome and kernel in run.reasons:
                run.reasons[kernel] += f"; {tests.outcome}"


def _infer(replayer: Replayer) -> None:
    run = replayer.run
    if run.job.settings.infer:
        infer(replayer)
    for kernel in run.unchecked():
        run.explain(kernel, "nothing in the file launches it, and inference is turned off")


def _superseded(run: Run) -> set[Checked]:
    """Guesses for kernels that tests have since reached. A later check would not make them."""
    tested = {each.launch.kernel for each in run.checked if each.source == "test"}
    return {c for c in run.checked if c.source == "inferred" and c.launch.kernel in tested}


def _run_own_code(replayer: Replayer) -> None:
    run = replayer.run
    examples = examples_in(run.outline.source)
    is_script = has_main_block(run.outline)
    run_file(replayer, as_main=is_script and not examples)
    if not examples or run.job.path not in replayer.namespaces:
        return
    for example in examples:
        run_example(replayer, example, replayer.namespaces[run.job.path])
    if is_script and run.unchecked() and not run.incomplete:
        run_file(replayer, as_main=True)
