"""Turns facts about launches into findings; one file for each check."""

from maskwright.pipeline.run import Run

OFF_BY_DEFAULT: frozenset[str] = frozenset()


def advise(run: Run) -> None:
    """Run the checks beyond bounds."""
