"""Causes the launches of a file's kernels: from examples, drivers, recordings, tests or guesses.

The modules here import torch, so they are imported only once capture has found it usable.
"""

import importlib

from maskwright.capture import Session
from maskwright.pipeline.run import Run


def warm_up() -> None:
    """Import what each check would otherwise import afresh."""
    importlib.import_module("maskwright.sources.order")
    importlib.import_module("maskwright.recording.rebuild").run_backward_once()


def gather(run: Run, session: Session) -> None:
    """The sources that answer at once."""
    from maskwright.sources import order

    order.gather(run, session)


def gather_later(run: Run, session: Session) -> None:
    """The sources that take long, once the first verdicts are out."""
    from maskwright.sources import order

    order.gather_later(run)
