"""Puts all the stand-ins in place."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import triton
from triton.runtime import _allocation

from maskwright.model.cache import Cache
from maskwright.model.job import Settings
from maskwright.model.journal import Journal
from maskwright.runtime.compat import autograd_thread, inductor, side_effects
from maskwright.runtime.compat.cuda import generators, nvml, runtime
from maskwright.runtime.compat.cuda.tensors import FakeTensors
from maskwright.runtime.compat.gpus import gpu_for
from maskwright.runtime.compat.kernels import benchmarks, definitions
from maskwright.runtime.compat.kernels.autotuner import Tuning
from maskwright.runtime.compat.kernels.driver import driving
from maskwright.runtime.compat.kernels.hook import LaunchHook, Observer
from maskwright.runtime.compat.kernels.lowering import frontend_for
from maskwright.runtime.compat.kernels.refusals import Refusals
from maskwright.runtime.patches import Patches, when_imported
from maskwright.runtime.tensors import graphs, random_indices, reads, shapes, shortcuts
from maskwright.runtime.tensors.custom_operators import CustomOperators
from maskwright.runtime.tensors.exports import Exports
from maskwright.runtime.tensors.host_reads import Host
from maskwright.runtime.tensors.tracker import Tracker
from maskwright.runtime.tensors.waits import Waits


class StandIn(NamedTuple):
    host: Host
    tuning: Tuning
    waits: Waits

    @contextmanager
    def afresh(self, journal: Journal | None) -> Iterator[None]:
        """A stretch of the user's code that owes nothing to the code that ran before it."""
        outer, self.host.doubt = self.host.doubt, self.host.lasting_doubt
        self.tuning.forget()
        outer_journal, self.host.writer.journal = self.host.writer.journal, journal
        try:
            with graphs.checking_the_unplayed():
                yield
        finally:
            self.waits.forget()
            self.host.doubt, self.host.writer.journal = outer, outer_journal

    @contextmanager
    def computing(
        self, config: int, budget_s: float, is_exact: bool = False, zeroes_empty: bool = False
    ) -> Iterator["StandIn"]:
        """A stretch whose results will be read. It has one autotune config, and fixed seeds."""
        _seed()
        self.tuning.most_configs = 1
        with Patches() as patches:
            patches.set(self.host, "wants_results", True)
            patches.set(self.host, "budget_s", budget_s)
            patches.set(self.host, "is_exact", is_exact)
            patches.set(self.host, "zeroes_empty", zeroes_empty)
            patches.set(self.tuning, "settled", config)
            yield self


@contextmanager
def standing_in(observer: Observer, settings: Settings, cache: Cache) -> Iterator[StandIn]:
    """Inside, code written for a GPU runs on the CPU and its launches go to the observer."""
    gpu, budget_s = gpu_for(settings.target), settings.analysis_budget_s
    torch.set_num_threads(1)  # a thread pool would not survive a fork
    shapes.prefer_native_rules()
    _seed()
    host = Host(budget_s)
    waits, custom = Waits(lambda: host.writer.journal), CustomOperators(host.writer)
    tracker = partial(Tracker, host, waits, custom)
    with Patches() as patches:
        patches.callback(torch.set_default_dtype, torch.get_default_dtype())
        patches.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        patches.callback(triton.set_allocator, _allocation._allocator.get())
        FakeTensors(host, waits).install(patches)
        runtime.install(patches, gpu)
        nvml.install(patches, gpu)
        generators.install(patches)
        autograd_thread.install(patches)
        side_effects.install(patches)
        inductor.install(patches)
        shortcuts.install(patches)
        random_indices.install(patches)
        Exports(host).install(patches)
        reads.install(patches, host)
        waits.install(patches)
        custom.install(patches)
        benchmarks.install(patches)
        definitions.install(patches)
        hook = LaunchHook(observer, frontend_for(gpu), cache, host, Refusals(settings), waits)
        hook.install(patches)
        tuning = Tuning(hook, host)
        tuning.install(patches)
        when_imported(patches, {**inductor.late(hook), **side_effects.LATE})
        patches.wrap(threading.Thread, "_bootstrap_inner", partial(_tracked, tracker))
        with driving(gpu), tracker():
            yield StandIn(host, tuning, waits)


def _tracked(
    tracker: Callable[[], Tracker],
    run: Callable[[threading.Thread], None],
    thread: threading.Thread,
) -> None:
    """A thread's body under the tracker, since each thread has its own stack of modes."""
    with tracker():
        run(thread)


def _seed() -> None:
    """Seed the random generators, so that checks of unchanged code repeat exactly."""
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)
