"""Turns facts about launches into findings; one file for each check."""

from maskwright.capture import Session
from maskwright.checks import (
    buffer_load,
    layout_conversion,
    loop_not_unrolled,
    masked_waste,
    non_contiguous,
    overflow_at_scale,
    race,
    size_dependent,
    uncoalesced,
)
from maskwright.checks.advice import OFF_BY_DEFAULT, Advice, contained
from maskwright.checks.hardware.compilation import Compilation
from maskwright.pipeline.run import Run

__all__ = ["OFF_BY_DEFAULT", "advise"]

# Each check, and the share of `analysis_budget_s` after which it starts nothing new.
_CHECKS = (
    (race, 0.15),
    (size_dependent, 0.25),
    (overflow_at_scale, 0.1),
    (non_contiguous, 0.05),
    (masked_waste, 0.05),
    (loop_not_unrolled, 0),
)
_CHECKS_OF_LAYOUTS = ((uncoalesced, 0.1), (layout_conversion, 0), (buffer_load, 0))
_COMPILER_SHARE = 0.4
_COMPILED_LAUNCHES = 2  # of each kernel


def advise(run: Run, session: Session) -> None:
    """Run the checks beyond bounds."""
    advice = Advice(run)
    needs_layouts = any(advice.wants(module.CODE) for module, _ in _CHECKS_OF_LAYOUTS)
    launches = advice.launches(_COMPILED_LAUNCHES if needs_layouts else 0)
    compilation = Compilation(advice, launches, advice.seconds(_COMPILER_SHARE))
    with contained(), compilation.under_way(session):
        for module, share in _CHECKS:
            with advice.turn(module.CODE, share):
                module.check(advice)
        compiled = compilation.results()
        for module, share in _CHECKS_OF_LAYOUTS:
            with advice.turn(module.CODE, share):
                module.check(advice, compiled)
