"""A child of the warm process, as its parent sees it."""

import contextlib
import ctypes
import os
import shutil
import signal
import socket
import tempfile
import traceback
from collections.abc import Callable, Iterable

from maskwright.worker.wire import Channel

DUMP_SIGNAL = signal.SIGUSR2  # makes a child write its stack and die

_PR_SET_PDEATHSIG = 1
_prctl = getattr(ctypes.CDLL(None), "prctl", None)
_exit = os._exit


class Fork:
    def __init__(self, body: Callable[[Channel, int], None], inherited: Iterable[Channel]) -> None:
        """Run `body(channel, stack_fd)` in a new process, which first closes `inherited`."""
        ours, theirs = socket.socketpair()
        self._stack = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `release`)
        # A process that is killed cannot remove its own temporary files.
        self._scratch = tempfile.mkdtemp(prefix="maskwright-")
        parent = os.getpid()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                ours.close()
                for channel in inherited:
                    channel.socket.close()
                os.setpgid(0, 0)
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                die_with(parent)
                tempfile.tempdir = self._scratch
                body(Channel(theirs), self._stack.fileno())
            except (EOFError, ConnectionError):
                pass  # the parent has no more use for this process
            except BaseException:
                traceback.print_exc()
            finally:
                _exit(0)
        theirs.close()
        self.channel = Channel(ours)

    def resident_mb(self) -> int:
        """Zero where the system does not tell."""
        try:
            with open(f"/proc/{self.pid}/statm", "rb") as statm:
                return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
        except OSError:
            return 0

    def stack(self) -> str:
        return os.pread(self._stack.fileno(), 1 << 18, 0).decode("ascii", "replace")

    def interrupt(self) -> None:
        os.kill(self.pid, DUMP_SIGNAL)

    def kill(self) -> None:
        """End the process and any that it started."""
        os.kill(self.pid, signal.SIGKILL)
        with contextlib.suppress(OSError):  # it may not have made its group yet
            os.killpg(self.pid, signal.SIGKILL)

    def reap(self, block: bool = True) -> int | None:
        """The wait status; None if the process has not ended yet."""
        pid, status = os.waitpid(self.pid, 0 if block else os.WNOHANG)
        if not pid:
            return None
        shutil.rmtree(self._scratch, ignore_errors=True)
        return status

    def release(self) -> None:
        self.channel.socket.close()
        self._stack.close()


def die_with(parent: int) -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent:
        _exit(0)
