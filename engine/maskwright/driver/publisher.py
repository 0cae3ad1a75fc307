"""Sends reports out as results come, without letting that slow the check."""

import threading
import time
from collections.abc import Callable

from maskwright.model.report import Report

_FREE_S = 0.01  # enough for the first few launches to go out one by one
_SHARE = 0.05  # of the time since the start
_LINGER_S = 0.25


class Publisher:
    """Throttles reports. A held one goes out from a timer, in case user code hangs."""

    def __init__(self, build: Callable[[], Report], send: Callable[[Report], None]) -> None:
        self._build = build
        self._send = send
        self._started = time.perf_counter()
        self._spent = 0.0
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def changed(self, urgent: bool) -> None:
        if urgent or self._spent < _FREE_S + _SHARE * (time.perf_counter() - self._started):
            self.flush()
        elif self._timer is None:
            self._timer = threading.Timer(_LINGER_S, self._flush_late)
            self._timer.daemon = True
            self._timer.start()

    def flush(self) -> Report:
        with self._lock:
            self._cancel_timer()
            return self._publish()

    def finish(self) -> Report:
        """The last report, which the caller sends."""
        with self._lock:
            self._cancel_timer()
            return self._build()

    def _flush_late(self) -> None:
        with self._lock:
            if self._timer is threading.current_thread():
                self._timer = None
                self._publish()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _publish(self) -> Report:
        started = time.perf_counter()
        report = self._build()
        self._send(report)
        self._spent += time.perf_counter() - started
        return report
