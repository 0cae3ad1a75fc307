"""Runs the compiler's passes in a process of their own, where they may crash or take too long."""

import os
import pickle
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe

from maskwright.capture import Session
from maskwright.checks.advice import Advice, contained
from maskwright.checks.hardware.ttgir import CompiledAccess, compiled_accesses
from maskwright.ir.locations import code_digest
from maskwright.launch import CompileFailure, Launch
from maskwright.pipeline.checked import Checked

Compiled = dict[int, CompiledAccess]  # by the index of the access

_exit = os._exit  # capture replaces it while user code runs
_SMALL_IR = 1 << 16  # characters
_PATIENCE = 10  # times the allowed processor time, before the process counts as hung


class Compilation:
    def __init__(self, advice: Advice, launches: Sequence[Checked], seconds: float) -> None:
        self._memo, self._seconds = advice.run.memo, seconds
        self._target = advice.run.job.settings.target
        self._keys = {checked: self._key(checked.launch) for checked in launches}
        # Small kernels go first, so that one huge kernel does not use up the time of all.
        self._missing = {
            self._keys[checked]: checked.launch
            for checked in sorted(launches, key=lambda each: len(each.launch.ir) // _SMALL_IR)
            if not self._memo.get(self._keys[checked])
        }
        self._pipe: Connection | None = None

    @contextmanager
    def under_way(self, session: Session) -> Iterator[None]:
        """Compiles while the other checks run."""
        if not self._missing:
            yield
            return
        self._pipe, sending = Pipe(duplex=False)
        with session.unguarded():
            pid = os.fork()
            if pid == 0:
                try:
                    self._pipe.close()
                    self._compile(sending)
                finally:
                    _exit(0)
        sending.close()
        try:
            yield
        finally:
            self._pipe.close()
            with session.unguarded():
                os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def results(self) -> dict[Checked, Compiled]:
        """Waits for the compiler. Launches that it did not get through are left out."""
        waiting = list(self._missing)
        with suppress(EOFError):
            while self._pipe and self._missing and self._pipe.poll(self._seconds * _PATIENCE):
                key, result = self._pipe.recv()
                self._memo.put(key, result)
                del self._missing[key]
        if waiting and waiting[0] in self._missing:  # it had all the time, so it never will finish
            self._memo.put(waiting[0], pickle.dumps({}))
        stored = ((checked, self._memo.get(key)) for checked, key in self._keys.items())
        return {checked: pickle.loads(result) for checked, result in stored if result}

    def _key(self, launch: Launch) -> str:
        return f"ttgir:{code_digest(launch.ir)}:{self._target}:{launch.num_warps}:{launch.config}"

    def _compile(self, sending: Connection) -> None:
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, self._seconds)
        for key, launch in self._missing.items():
            compiled: Compiled = {}
            with contained(), suppress(CompileFailure):
                if launch.compiler:
                    compiled = compiled_accesses(launch, launch.compiler.layouts(self._target))
            sending.send((key, pickle.dumps(compiled)))
