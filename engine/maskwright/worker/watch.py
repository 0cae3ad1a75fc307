"""The time and memory limits of one running check."""

import os
import signal
import time

from maskwright.settings import Settings
from maskwright.worker.fork import Fork
from maskwright.worker.wire import Stop

_SLACK_S = 1.0  # lets the pipeline, which minds the same budgets, stop by itself first
_DYING_S = 0.5  # for writing the stack


class Watch:
    def __init__(self, ticket: int, fork: Fork, settings: Settings) -> None:
        self.ticket = ticket
        self.fork = fork
        self.stage = "launching"
        self._settings = settings
        self._started = self._progressed = time.monotonic()
        self._stop: Stop | None = None
        self._kill_at = float("inf")

    def progress(self, stage: str) -> None:
        self.stage = stage
        self._progressed = time.monotonic()

    def excuse(self, seconds: float) -> None:
        """Don't count a time in which nobody listened to the child."""
        self._started += seconds
        self._progressed += seconds

    def enforce(self) -> None:
        now = time.monotonic()
        if now > self._kill_at:
            self.fork.kill()
        elif self._stop is None and (stop := self._breach(now)):
            self._stop = stop
            self._kill_at = now + _DYING_S
            self.fork.interrupt()

    def post_mortem(self, wait_status: int) -> Stop:
        stack = self.fork.stack()
        if self._stop:
            return Stop(self._stop.cause, self._stop.detail, stack)
        code = os.waitstatus_to_exitcode(wait_status)
        if code >= 0:
            return Stop("exit", str(code), stack)
        return Stop("signal", (signal.strsignal(-code) or f"signal {-code}").lower(), stack)

    def _breach(self, now: float) -> Stop | None:
        settings = self._settings
        if self.fork.resident_mb() > settings.memory_mb:
            return Stop("memory", str(settings.memory_mb))
        step_s = settings.timeout_s + (0 if self.stage == "launching" else settings.test_budget_s)
        # Running the code, inference, fixes and advice may each use up `timeout_s`.
        whole_s = 4 * settings.timeout_s + settings.test_budget_s
        if now - _SLACK_S > min(self._progressed + step_s, self._started + whole_s):
            return Stop("timeout", f"{settings.timeout_s:g}")
        return None
