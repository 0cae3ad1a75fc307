"""Puts all the stand-ins in place."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch

from maskwright.adapter import inductor, side_effects
from maskwright.adapter.cuda import generators, runtime
from maskwright.adapter.cuda.tensors import FakeTensors
from maskwright.adapter.gpus import gpu_for
from maskwright.adapter.kernels import benchmarks, definitions
from maskwright.adapter.kernels.call import Semantics
from maskwright.adapter.kernels.driver import driving
from maskwright.adapter.kernels.hook import LaunchHook, Observer
from maskwright.adapter.kernels.lowering import frontend_for
from maskwright.adapter.late_patches import when_imported
from maskwright.adapter.patches import Patches
from maskwright.adapter.values import reads, shapes, shortcuts
from maskwright.adapter.values.exports import Exports
from maskwright.adapter.values.host import Host
from maskwright.adapter.values.tracker import Tracker
from maskwright.memo import Memo
from maskwright.settings import Settings


@contextmanager
def standing_in(
    observer: Observer, settings: Settings, memo: Memo, semantics: Semantics
) -> Iterator[Host]:
    """Inside, code written for a GPU runs on the CPU and its launches go to the observer."""
    gpu, budget_s = gpu_for(settings.target), settings.analysis_budget_s
    torch.set_num_threads(1)  # a thread pool would not survive a fork
    shapes.prefer_native_rules()
    _seed()
    host = Host(budget_s)
    with Patches() as patches:
        patches.callback(torch.set_default_dtype, torch.get_default_dtype())
        patches.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        FakeTensors(host).install(patches)
        runtime.install(patches, gpu)
        generators.install(patches)
        side_effects.install(patches)
        inductor.install(patches)
        shortcuts.install(patches)
        Exports(host).install(patches)
        reads.install(patches, host)
        benchmarks.install(patches)
        definitions.install(patches)
        hook = LaunchHook(observer, frontend_for(gpu), memo, semantics, budget_s)
        hook.install(patches)
        when_imported(patches, {**inductor.late(hook), **side_effects.LATE})
        patches.wrap(threading.Thread, "_bootstrap_inner", partial(_tracked, host))
        with driving(gpu), Tracker(host):
            yield host


def _tracked(host: Host, run: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
    """Each thread has a stack of modes of its own."""
    with Tracker(host):
        run(thread)


def _seed() -> None:
    """Checks of unchanged code repeat exactly."""
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)
