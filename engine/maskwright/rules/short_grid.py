"""`short-grid`: the programs stop before the bound that their own masks name."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from maskwright.analysis.written.short_grids import Shortfall, left_undone, shortfall
from maskwright.analysis.written.touched import part_of
from maskwright.display.elements import Elements
from maskwright.display.phrases import launch_phrase
from maskwright.model.budget import OutOfTime
from maskwright.model.journal import Allocated, Launched
from maskwright.model.launch import View
from maskwright.model.region import TooFragmented
from maskwright.model.report import Related, Symptom, Trigger
from maskwright.model.results import AnalysedLaunch, Run
from maskwright.repair.launch_site import HostCall
from maskwright.repair.round_up import rounded_up
from maskwright.rules.context import Context, call_lines, chosen_shape, trigger_of
from maskwright.rules.rule import Violation, rule

_CONFIGS = 4  # of one launch


@rule("short-grid", "warning", share=0.3, order=1)
def check(context: Context) -> Iterator[Violation]:
    seen = set[object]()
    with suppress(OutOfTime):
        for run in context.results.runs:
            for checked, found in short_launches(context, run, seen):
                view = checked.launch.views[found.view]
                empty = (each.part for each in run.journal.entries if type(each) is Allocated)
                trigger = unwritten_trigger(checked, view) if part_of(view) in empty else None
                yield _violation(context, checked, found)._replace(trigger=trigger)


def unwritten_trigger(checked: AnalysedLaunch, view: View) -> Trigger | None:
    """Only floats can show that nothing has written them."""
    return trigger_of(checked, Symptom.UNWRITTEN if "float" in view.dtype else None)


def short_launches(
    context: Context, run: Run, seen: set[object]
) -> Iterator[tuple[AnalysedLaunch, Shortfall]]:
    """At most one for each line that launches, apart from those `seen`. Raises OutOfTime."""
    is_bare = run.call and run.call.grid is not None  # so its grid is made up
    for position, entry in enumerate(() if is_bare else run.journal.entries):
        configs = entry.configs if type(entry) is Launched else ()
        unlike = {run.launches[at].launch.grid: (at, serials) for at, serials in configs}
        for at, serials in list(unlike.values())[:_CONFIGS]:
            checked = run.launches[at]
            line = checked.launch.kernel, checked.launch.stack[:1]
            if line in seen or not checked.is_sound or not context.is_here(checked):
                continue
            # Made-up lengths may not fit the grid, but a dropped remainder is the code's doing.
            origins, axes = checked.launch.origins, [0, 1, 2]
            if run.is_invented(checked) or (run.has_callers and run.is_presumed):
                axes = [axis for axis in axes if origins and origins.rounds_down(axis)]
            if found := context.remembered(
                ("short", checked.key, axes), partial(shortfall, checked, axes, context.budget)
            ):
                is_write = checked.facts.accesses[found.access].kind != "load"
                with suppress(TooFragmented):
                    if left := left_undone(
                        run, position, serials[found.view], found, is_write, context.reach
                    ):
                        seen.add(line)
                        yield checked, found._replace(region=left)


def _violation(context: Context, checked: AnalysedLaunch, found: Shortfall) -> Violation:
    launch, kind = checked.launch, checked.facts.accesses[found.access].kind
    view, call = launch.views[found.view], HostCall(context, launch)
    elements = Elements(found.region, part_of(view)).phrase(call.passed(view.name), True)
    where = f" along axis {found.axis}" if launch.grid_rank > 1 or found.axis else ""
    verb = "reads" if kind == "load" else "writes"
    lines = [
        f"the grid is too short{where}: no program {verb} {elements}{chosen_shape(checked, view)}",
        f"the mask in `{launch.kernel.name}` leaves that to program {launch.grid[found.axis]:,}, "
        f"which is not launched; {launch_phrase(launch)}",
        *call_lines(checked),
    ]
    site = context.site(checked, found.access)
    fixes = tuple(rounded_up(call, checked, found.axis)) if context.job.fixes else ()
    if not launch.stack or launch.stack[0].path != context.job.path:
        return Violation(site, "\n".join(lines), context.launched(checked), fixes)
    span = call.grid_span(found.axis) or context.workspace.line_span(launch.stack[0])
    related = [Related(site, "the mask allows more here")]
    related += [each for each in context.launched(checked) if each.span.line != span.line]
    return Violation(span, "\n".join(lines), tuple(related), fixes)
