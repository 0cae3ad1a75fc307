"""Fixes for bounds findings, each proven before it is offered."""

from maskwright.pipeline.run import Run


def propose(run: Run) -> None:
    """Fill `run.fixes` and `run.causes`."""
