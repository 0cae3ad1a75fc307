"""A limit on processor time, which a busy machine does not use up sooner than an idle one."""

import time


class OutOfTime(Exception):
    """A budget is spent."""


class Budget:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.renew()

    def renew(self) -> None:
        self._deadline = time.process_time() + self.seconds

    @property
    def left(self) -> float:
        return max(self._deadline - time.process_time(), 0)

    def require(self) -> float:
        """The seconds that are left. Raises OutOfTime where there are none."""
        if not (left := self.left):
            raise OutOfTime
        return left
