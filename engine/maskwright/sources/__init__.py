"""Causes the launches of a file's kernels: from examples, drivers, recordings, tests or guesses."""

from __future__ import annotations

from typing import Any


def gather(run: Any, session: Any) -> None:
    """The sources that answer at once."""
    session.load(run.job.path, as_main=True)


def gather_later(run: Any, session: Any) -> None:
    """The sources that take long, once the first verdicts are out."""
