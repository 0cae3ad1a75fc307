"""Runs the file itself: as a module for its definitions, and as a script for its own driver."""

import ast
import traceback

from maskwright import capture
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
    try:
        with replayer.running("script", watch=as_main or _calls_itself(run.outline)):
            replayer.namespaces[path] = vars(replayer.session.load(path, as_main))
    except (Exception, SystemExit) as error:
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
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
    run.incomplete = True
    for kernel in run.unchecked():
        run.explain(kernel, f"running the file stopped at {brief(error)}")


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
