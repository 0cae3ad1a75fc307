"""Example comments: `# maskwright: example scale(f32[1000], 2.0)`."""

import ast
import io
import re
import tokenize
from dataclasses import dataclass
from typing import Any

from maskwright.recording.calls import Call
from maskwright.recording.rebuild import run_backward
from maskwright.recording.spelling import spell_call
from maskwright.recording.stamps import definition
from maskwright.report.model import Edit, Finding, Fix, Span
from maskwright.source.text import SourceText
from maskwright.sources.replay import Attempt, Replayer, brief
from maskwright.sources.short_form import example_scope

_PREFIX = "# maskwright: example "
_COMMENT = re.compile(r"#\s*maskwright:\s*example\b:?\s*(.*?)\s*$")


@dataclass(frozen=True)
class Example:
    code: str
    span: Span


def examples_in(source: SourceText) -> list[Example]:
    if "maskwright:" not in source.text:
        return []
    found = []
    for token in tokenize.generate_tokens(io.StringIO(source.text, newline=None).readline):
        if token.type == tokenize.COMMENT and (match := _COMMENT.match(token.string)):
            line, column = token.start
            span = Span(source.path, line, column + 1, line, column + match.end(1) + 1)
            found.append(Example(match[1], span))
    return found


def run_example(replayer: Replayer, example: Example, namespace: dict[str, Any]) -> None:
    problem = ""
    with replayer.running("example", example.code) as batch:
        try:
            run_backward(_evaluate(example, example_scope(namespace)))
        except SyntaxError as error:
            problem = f"the example is not valid Python: {error.msg}"
        except (Exception, SystemExit) as error:
            problem = f"the example raised {brief(error)}"
    if not (problem or batch.checked or batch.refused):
        problem = f"the example launches no kernel: write a call, as in `{_PREFIX}f(f32[3, 50])`"
    if problem:
        replayer.run.add(Finding(example.span, "bad-example", "warning", problem))


def _evaluate(example: Example, scope: dict[str, Any]) -> Any:
    """The value of the last statement. Tracebacks and launches name the comment's line."""
    tree = ast.parse("\n" * (example.span.line - 1) + example.code, example.span.path)
    last = tree.body[-1] if tree.body else None
    result: ast.expr = ast.copy_location(ast.Constant(None), last or ast.parse("0").body[0])
    if isinstance(last, ast.Expr):
        result = last.value
        tree.body.pop()
    exec(compile(tree, example.span.path, "exec", dont_inherit=True), scope)
    return eval(
        compile(ast.Expression(result), example.span.path, "eval", dont_inherit=True), scope
    )


def suggest_examples(replayer: Replayer, attempt: Attempt) -> None:
    """Offer the call as a comment, on each kernel that it launched."""
    run = replayer.run
    fix = _comment_fix(replayer, attempt.call)
    launched = {checked.launch.kernel.place for checked in attempt.checked}
    for place in launched if fix else ():
        if fix and place.path == run.job.path and (kernel := run.outline.function_at(place.line)):
            run.suggest_example(kernel, fix)


def _comment_fix(replayer: Replayer, call: Call) -> Fix | None:
    outline = replayer.run.outline
    name = call.function.removesuffix(".apply")
    node = definition(outline.tree, name) if call.path == outline.source.path else None
    code = spell_call(call)
    # A recording's names are someone else's text, and a line break would end the comment.
    if node is None or not code.isprintable():
        return None
    line = min(part.lineno for part in (node, *node.decorator_list))
    text = outline.source.line(line)
    indent = text[: len(text) - len(text.lstrip(" \t"))]
    edit = Edit(Span(call.path, line, 1, line, 1), f"{indent}{_PREFIX}{code}\n")
    return Fix(f"Write an example comment for `{name}`", (edit,))
