"""The order of preference among sources. Each is asked only about kernels that are unchecked."""

from maskwright.launches.examples import examples_in, run_example
from maskwright.launches.inference import infer
from maskwright.launches.recorded import replay_recording
from maskwright.launches.replay import Replayer
from maskwright.launches.script import has_main_block, run_file
from maskwright.launches.testing import Tests
from maskwright.model.reasons import Why


class Sources:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._check = replayer, replayer.check
        self._tests: Tests | None = None

    def run_quick(self) -> None:
        """The sources that answer at once."""
        check = self._check
        self._run_own_code()
        namespace = self._replayer.namespaces.get(check.job.path, {})
        # A file that stopped before it defined a kernel has nothing to call.
        if check.incomplete and not any(kernel.name in namespace for kernel in check.unchecked()):
            return
        if check.job.settings.test_budget_s:
            self._tests = Tests(self._replayer)
            self._tests.replay_kept(own_only=True)
        replay_recording(self._replayer)
        if self._tests:
            self._tests.replay_kept(own_only=False)
        if check.job.prompt or not self._tests:
            self._infer()

    def run_slow(self) -> None:
        """The sources that take long, once the first verdicts are out."""
        check = self._check
        if not self._tests:
            return
        self._tests.finish()
        if check.job.prompt:  # a later check would not guess what tests have now reached
            launches = check.results.launches
            tested = {each.launch.kernel for each in launches if each.source == "test"}
            check.forget(
                {c for c in launches if c.source == "inferred" and c.launch.kernel in tested}
            )
        else:
            self._infer()
        if outcome := self._tests.outcome:
            for kernel in check.unchecked():
                check.explain(kernel, outcome, append=True)

    def _infer(self) -> None:
        if self._check.job.settings.infer:
            infer(self._replayer)
        for kernel in self._check.unchecked():
            self._check.explain(kernel, Why.INFERENCE_OFF())

    def _run_own_code(self) -> None:
        replayer, check = self._replayer, self._check
        examples, is_script = examples_in(check.outline.source), has_main_block(check.outline)
        run_file(replayer, as_main=is_script and not examples)
        if not examples or check.job.path not in replayer.namespaces:
            return
        for example in examples:
            run_example(replayer, example, replayer.namespaces[check.job.path])
        if is_script and check.unchecked() and not check.incomplete:
            run_file(replayer, as_main=True)
