"""`autotune-side-effect`: tuning runs change a tensor that the kernel reads."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from maskwright.analysis.api import updated_views
from maskwright.analysis.written.repeats import Update, updates
from maskwright.model.budget import OutOfTime
from maskwright.model.launch import Launch
from maskwright.model.reasons import Reason, Why
from maskwright.model.region import TooFragmented
from maskwright.model.report import Edit, Fix, Related
from maskwright.model.results import AnalysedLaunch
from maskwright.repair.launch_site import keyword_added
from maskwright.rules.context import Context, call_lines
from maskwright.rules.rule import Violation, rule
from maskwright.workspace.text import SourceText


@rule("autotune-side-effect", "warning", share=0.3, order=1)
def check(context: Context) -> Iterator[Violation]:
    seen = set[object]()
    for checked in context.results.launches:
        launch, tuned = checked.launch, checked.launch.tuned
        if not (tuned and tuned.is_timed) or tuned.restored is None or checked.faulty:
            continue
        if (key := (launch.kernel, tuned.serial)) in seen or not context.is_here(checked):
            continue
        seen.add(key)
        restored = {view.buffer for view in launch.views if view.name in tuned.restored}
        with suppress(OutOfTime, TooFragmented):
            found = updates(checked, context.reach) if updated_views(launch) else []
            if found := [each for each in found if launch.views[each.view].buffer not in restored]:
                yield _violation(context, checked, found)


def _violation(context: Context, checked: AnalysedLaunch, found: list[Update]) -> Violation:
    launch = checked.launch
    names = [launch.views[each.view].name for each in found]
    lines = [
        f"tuning runs `{launch.kernel.name}` many times, and each run changes "
        f"{', '.join(f'`{name}`' for name in names)}, which it also reads",
        "so the first call with each key gives a wrong result: list it in `restore_value`",
        *call_lines(checked),
    ]
    related = tuple(Related(context.site(checked, each.write), "changed here") for each in found)
    decorator, span = _decorator(context, launch), context.launching_line(checked)
    fixes: tuple[Fix, ...] = ()
    if decorator and context.job.fixes and all(name.isidentifier() for name in names):
        fixes = tuple(_listing(*decorator, "restore_value", names))
        if all(each.read == each.write for each in found):
            fixes += tuple(_listing(*decorator, "reset_to_zero", names, Why.MUST_START_AT_ZERO()))
    if decorator and launch.kernel.place.path == context.job.path:
        span = decorator[0].span(decorator[1].func)
    assert span
    return Violation(span, "\n".join(lines), (*related, *context.launched(checked)), fixes)


def _decorator(context: Context, launch: Launch) -> tuple[SourceText, ast.Call] | None:
    outline = context.workspace.outline(launch.kernel.place.path)
    function = outline and outline.function_at(launch.kernel.place.line)
    for each in function.node.decorator_list if function else ():
        if (
            outline
            and isinstance(each, ast.Call)
            and outline.qualified(each.func).endswith("autotune")
        ):
            return outline.source, each
    return None


def _listing(
    source: SourceText, call: ast.Call, option: str, names: list[str], unsafe: Reason | None = None
) -> Iterator[Fix]:
    quoted = ", ".join(f'"{name}"' for name in names)
    given = next((each.value for each in call.keywords if each.arg == option), None)
    if given is None:
        edit = keyword_added(source, call, f"{option}=[{quoted}]")
    elif isinstance(given, ast.List) and given.elts:
        first = source.span(given.elts[0])
        edit = Edit(replace(first, end_line=first.line, end_column=first.column), f"{quoted}, ")
    else:
        return
    yield Fix(f"Add {quoted} to `{option}`", (edit,), unsafe)
