"""Gives tests a process of their own, so that they can crash, hang or patch what they like."""

import os
import select
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from maskwright.capture import Session

_exit = os._exit
_POLL_S = 0.2


class Cut(Exception):
    """The process did not finish. The message completes "the tests ..."."""


def lines_from_fork(
    session: Session,
    body: Callable[[Callable[[bytes], None]], None],
    budget_s: float,
    memory_mb: int,
) -> Iterator[bytes]:
    """Run `body(send)` in a fork and yield the lines that it sends. Raises Cut."""
    reading, writing = os.pipe()
    with session.unguarded():
        pid = os.fork()
    if pid == 0:
        os.close(reading)
        _be_the_child(body, writing)
    os.close(writing)
    try:
        yield from _read(reading, pid, time.monotonic() + budget_s, memory_mb)
    finally:
        os.close(reading)
        with session.unguarded():
            os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _be_the_child(body: Callable[[Callable[[bytes], None]], None], pipe: int) -> None:
    try:
        with open(pipe, "wb") as stream:

            def send(line: bytes) -> None:
                try:
                    stream.write(line)
                    stream.flush()
                except BrokenPipeError:
                    _exit(0)  # the check is over

            body(send)
            send(b"\n")
    finally:
        _exit(0)


def _read(pipe: int, pid: int, deadline: float, memory_mb: int) -> Iterator[bytes]:
    """An empty line marks a proper end."""
    pending = b""
    while time.monotonic() < deadline:
        if _resident_mb(pid) > memory_mb:
            raise Cut(f"used more than {memory_mb} MB (`memory_mb`)")
        if not select.select([pipe], [], [], _POLL_S)[0]:
            continue
        chunk = os.read(pipe, 1 << 20)
        if not chunk:
            raise Cut("crashed")
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            if not line:
                return
            yield line
    raise Cut("ran out of time (`test_budget_s`)")


def _resident_mb(pid: int) -> int:
    with suppress(OSError), open(f"/proc/{pid}/statm", "rb") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
    return 0
