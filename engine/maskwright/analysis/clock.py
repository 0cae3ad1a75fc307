"""The clock of analysis budgets.

It counts CPU time, so that a busy machine gives the same verdicts as an idle one.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_excluded_s = 0.0


def now() -> float:
    return time.thread_time() - _excluded_s


@contextmanager
def excluded() -> Iterator[None]:
    """Take back the time spent inside, such as on computing a tensor's skipped values."""
    global _excluded_s
    started = now()
    try:
        yield
    finally:
        _excluded_s += now() - started
