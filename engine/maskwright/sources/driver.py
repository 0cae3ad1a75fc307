"""Runs the file itself: as a module for its definitions, and as a script for its own driver."""

import ast
import time
import traceback

from maskwright import capture
from maskwright.pipeline.run import Run
from maskwright.report.model import Severity
from maskwright.report.wording import TIMED_OUT, reason_from
from maskwright.source.outline import Outline
from maskwright.sources.replay import Replayer, brief


def has_main_block(outline: Outline) -> bool:
    return "__main__" in outline.source.text and any(
        isinstance(node, ast.Constant) and node.value == "__main__"
        for statement in outline.tree.body
        if isinstance(statement, ast.If)
        for node in ast.walk(statement.test)
    )


def run_file(replayer: Replayer, as_main: bool) -> None:
    """What was defined before an exception stays usable."""
    run, path = replayer.run, replayer.run.job.path
    watch = as_main or _calls_itself(run.outline)
    try:
        with (
            replayer.running("script", watch=watch) as batch,
            capture.time_limit(run.job.settings.timeout_s),
        ):
            replayer.namespaces[path] = vars(replayer.session.load(path, as_main))
    except (Exception, SystemExit, capture.Interrupted) as error:
        if isinstance(error, capture.Interrupted):
            _report_timeout(run, error, idle_s=time.monotonic() - batch.launched_at)
        elif not (isinstance(error, SystemExit) and error.code in (None, 0)):
            _report(replayer, error)
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_filename == path and frame.f_code.co_name == "<module>":
                replayer.namespaces.setdefault(path, frame.f_globals)
        return
    for package, failure in replayer.session.failed_packages().items():
        trouble = capture.describe_error(failure, path)
        message = f"The package `{package}` was imported only in part. {trouble.message}"
        run.report("import-error", "info", message, None)


def _report(replayer: Replayer, error: BaseException) -> None:
    run = replayer.run
    trouble = capture.describe_error(error, run.job.path)
    run.report(trouble.code, "error", trouble.message, trouble.place, trouble.column)
    _leave_incomplete(run, f"running the file stopped at {brief(error)}")


def _report_timeout(run: Run, error: BaseException, idle_s: float) -> None:
    """A benchmark that is still at work is no mistake, though the check stays incomplete."""
    limit_s = run.job.settings.timeout_s
    severity: Severity = "error"
    message = TIMED_OUT.format(f"{limit_s:g}")
    if idle_s < limit_s / 2:
        severity = "warning"
        message = (
            f"the script was still launching kernels after {limit_s:g} s, and was stopped here\n"
            "an example comment checks a kernel without running the script; "
            "or raise `timeout_s` in [tool.maskwright]"
        )
    run.report("timeout", severity, message, capture.describe_error(error, run.job.path).place)
    _leave_incomplete(run, reason_from(message))


def _leave_incomplete(run: Run, reason: str) -> None:
    run.incomplete = True
    for kernel in run.unchecked():
        run.explain(kernel, reason)


def _calls_itself(outline: Outline) -> bool:
    """Whether top-level statements use the file's own functions, as an unguarded driver does."""
    definitions = (ast.FunctionDef, ast.ClassDef)
    own = {node.name for node in outline.tree.body if isinstance(node, definitions)}
    return any(
        isinstance(node, ast.Call) and outline.qualified(node.func).partition(".")[0] in own
        for statement in outline.tree.body
        if not isinstance(statement, definitions)
        for node in ast.walk(statement)
    )
