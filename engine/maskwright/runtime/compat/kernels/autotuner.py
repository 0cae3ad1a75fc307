"""Takes the place of Triton's autotuner. Any config that it would time may win."""

import sys
from functools import partial
from types import FrameType
from typing import Any

from triton.runtime import jit
from triton.runtime.autotuner import Autotuner

from maskwright import analysis
from maskwright.model.launch import Tuned
from maskwright.model.reasons import Why
from maskwright.runtime.compat.kernels.compiled import CompiledStandIn
from maskwright.runtime.compat.kernels.effects import mark_repeated
from maskwright.runtime.compat.kernels.hook import LaunchHook
from maskwright.runtime.compat.kernels.kernel_call import KernelCall
from maskwright.runtime.compat.kernels.tuning_hooks import TuningHooks, storages_in
from maskwright.runtime.patches import Patches, returning
from maskwright.runtime.tensors.allocation import allocation_of, next_serial
from maskwright.runtime.tensors.host_reads import Host
from maskwright.runtime.tensors.tracing.numbers import plain
from maskwright.runtime.tensors.uses import only_checked
from maskwright.workspace.origins import frames

Key = tuple[Any, ...]


class Tuning:
    def __init__(self, hook: LaunchHook, host: Host) -> None:
        self._hook, self._host = hook, host
        self._candidates: dict[tuple[Any, Key], list[Any]] = {}  # for the keys that were tuned
        self._undecided: dict[Any, int] = {}  # how many the latest call of a tuner had, if several
        self.consulted: dict[Any, int] = {}  # likewise, of those whose winner the code used
        self.winners: dict[Any, int] = {}  # for a tuner, which of them is made to win
        self.settled: int | None = None  # which of them has won, untimed, in every tuner
        self.most_configs = 1  # that a tuner has had to choose from meanwhile

    def install(self, patches: Patches) -> None:
        patches.set(Autotuner, "run", lambda *args, **kwargs: self._run(*args, **kwargs))
        patches.set(Autotuner, "_bench", lambda *args, **kwargs: self._bench(*args, **kwargs))
        patches.set(Autotuner, "best_config", property(self._best_config, _set_best_config))

    def forget(self) -> None:
        """Make the next calls tune again, as in a new process."""
        for tuner, key in self._candidates:
            tuner.cache.pop(key, None)
        self._candidates.clear()
        self.consulted, self._hook.assumes_winner = {}, False

    def _best_config(self, tuner: Any) -> Any:
        if "best_config" not in vars(tuner):
            raise AttributeError("best_config")
        if tuner in self._undecided:
            launcher, user = _launcher_around(sys._getframe(1))
            if not only_checked(user):
                self._use_winner(tuner)
            elif launcher:
                self._hook.before_launch = partial(self._use_winner_inside, launcher, tuner)
        return vars(tuner)["best_config"]

    def _use_winner_inside(self, launcher: FrameType, tuner: Any) -> None:
        self._hook.before_launch = returning(None)
        if launcher in frames(sys._getframe()):
            self._use_winner(tuner)

    def _use_winner(self, tuner: Any) -> None:
        self.consulted[tuner] = self._undecided.get(tuner, 0)
        self._hook.assumes_winner = True
        self._host.distrust(Why.WINNER_USED(tuner.base_fn.__name__))

    def _run(self, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        key, configs, is_timed = _tuning_key(tuner, kwargs), tuner.configs, False
        if len(configs) > 1 and key in tuner.cache:
            configs = self._candidates.get((tuner, key), [tuner.cache[key]])
        elif len(configs) > 1:
            configs = self._candidates[tuner, key] = list(tuner.prune_configs(kwargs))
            is_timed = len(configs) > 1
        if self.settled is not None:
            self.most_configs = max(self.most_configs, len(configs))
            configs, is_timed = [configs[self.settled % len(configs)]], False
        elif tuner in self.winners:
            configs = [configs[self.winners[tuner] % len(configs)]]
            self._hook.assumes_winner = True
        hooks = TuningHooks(tuner, tuner.nargs | kwargs, is_timed)
        sweep = partial(self._sweep, tuner, configs, args, kwargs, hooks)
        best, result, calls = sweep()
        if is_timed and calls and self._repeats_matter(tuner, calls[-1], kwargs):
            best, result, _ = sweep()
        tuner.cache[key], tuner.best_config, tuner.nargs = best, best, None
        self._undecided.pop(tuner, None)
        self._undecided |= {tuner: len(configs)} if len(configs) > 1 else {}
        if len(configs) > 1 and isinstance(result, CompiledStandIn):
            result.before_launch = partial(self._use_winner, tuner)
        return result

    def _sweep(
        self,
        tuner: Any,
        configs: list[Any],
        args: Any,
        kwargs: dict[str, Any],
        hooks: TuningHooks,
    ) -> tuple[Any, Any, list[KernelCall]]:
        """Launch each config. Returns the last that compiles, its binary, and the calls."""
        best, result, serial = configs[0], None, next_serial()
        has_hooks = tuner.user_defined_pre_hook or tuner.user_defined_post_hook
        has_hooks = has_hooks or any(config.pre_hook for config in configs)
        with self._hook.sweeping() as sweep:
            for config in configs:
                accepted = len(sweep.calls)
                restored, prepared = hooks.before(config)
                if len(sweep.calls) > accepted:  # a hook launched a kernel
                    restored, accepted = None, len(sweep.calls)
                sweep.tuned = Tuned(
                    serial,
                    len(configs),
                    hooks.is_timed,
                    restored,
                    prepared,
                    hooks.overwrites,
                    has_hooks,
                    tuple(tuner.keys),
                )
                compiled = self._launch(tuner, config, args, kwargs)
                if len(sweep.calls) > accepted or result is None:
                    best, result = config, compiled
                if sweep.calls and not self._hook.wants_all_configs():
                    break
        return best, result, sweep.calls

    def _repeats_matter(self, tuner: Any, call: KernelCall, kwargs: dict[str, Any]) -> bool:
        """Mark what adds up over the timed runs. True if that steers the kernel's accesses."""
        if call.ir is None or call.tuned is None or call.tuned.restored is None:
            return False
        launch, buffers = call.launch()
        storages = {new: call.arguments.storage(old) for old, new in buffers.items()}
        updated = [
            (storage, steers)
            for index, steers in analysis.updated_views(launch).items()
            if (buffer := launch.views[index].buffer).serial not in call.tuned.restored
            if (storage := storages[buffer]) is not None
        ]
        for storage in dict(updated):
            mark_repeated(call, storage)
        if not any(steers for _, steers in updated):
            return False
        for storage in storages_in(map((tuner.nargs | kwargs).get, tuner.restore_value)):
            allocation_of(storage).skipped = call.arguments.version_in(storage)
        return True

    def _launch(self, tuner: Any, config: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        with self._hook.sweeping() as sweep:
            sweep.config = config_label(config)
            return tuner.fn.run(*args, **kwargs, **config.all_kwargs())

    def _bench(self, tuner: Any, /, *args: Any, config: Any, **kwargs: Any) -> list[float]:
        """Check one config, for autotuners that search by themselves and then launch one."""
        with self._hook.benching() as sweep:
            TuningHooks(tuner, tuner.nargs | kwargs, is_timed=True).before(config)
            sweep.tuned = Tuned(
                next_serial(), len(tuner.configs), False, None, frozenset(), {}, True
            )
            self._launch(tuner, config, args, kwargs)
        return [1.0 if sweep.calls else float("inf")] * 3


def config_label(config: Any) -> str:
    shown = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    if config.num_ctas != 1:
        shown["num_ctas"] = config.num_ctas
    return ", ".join(f"{name}={value}" for name, value in shown.items() if value is not None)


def _launcher_around(reader: FrameType) -> tuple[FrameType | None, FrameType]:
    """The call of a project's own launcher that a frame is in, and the frame that gets its result.

    A launcher keeps the winner with its binary, and a launch of that binary counts as a use.
    """
    launcher, user = None, reader
    while user.f_back and isinstance(user.f_locals.get("self"), jit.KernelInterface):
        launcher, user = user, user.f_back
    is_launch = launcher and launcher.f_code.co_filename == jit.__file__
    return (launcher, user) if is_launch else (None, reader)


def _set_best_config(tuner: Any, config: Any) -> None:
    vars(tuner)["best_config"] = config


def _tuning_key(tuner: Any, kwargs: dict[str, Any]) -> Key:
    given = {name: v for name, v in (tuner.nargs | kwargs).items() if name in tuner.arg_names}
    dtypes = (str(value.dtype) for value in given.values() if hasattr(value, "dtype"))
    return *(plain(given[name]) for name in tuner.keys if name in given), *dtypes
