"""Runs a call for its values."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from maskwright.analysis.concrete import clock
from maskwright.ir.locations import code_digest
from maskwright.judging.drawn_values import Inputs
from maskwright.launches.replay import Replayer, brief, restored
from maskwright.launches.search.trials import Trials
from maskwright.model.call import Call
from maskwright.model.launch import CompileFailure, KernelId, Launch
from maskwright.model.reasons import Reason, Why
from maskwright.recording.rebuild import bind, built
from maskwright.recording.signatures import find
from maskwright.runtime.capture.session import Listener
from maskwright.runtime.capture.time_limit import Interrupted, time_limit
from maskwright.runtime.tensors.allocation import next_serial, snapshot
from maskwright.runtime.tensors.comparisons import precision_of
from maskwright.runtime.tensors.history import TOO_COSTLY
from maskwright.runtime.tensors.readout import Reading, overwrite, random_state

# In the steps of `Trials`.
_OPS_IN_STEP, _TENSORS_IN_STEP, _IR_IN_STEP = 700, 100, 2500
_SHARE_OF_TIMEOUT = 1 / 3  # for one run, against hangs
_MOST_ELEMENTS = 1 << 22  # of one result


class Unfit(Exception):
    """A reference cannot be told the argument that this names."""


class Side(NamedTuple):
    """Something that takes a wrapper's calls: the wrapper itself, or a reference."""

    name: str
    run: Callable[[Call, dict[str, Any]], Any]  # given the live arguments by name


def side_of(name: str, namespace: Mapping[str, Any]) -> Side:
    def run(call: Call, values: dict[str, Any]) -> Any:
        target = find(namespace, call.function)
        args, kwargs = bind(target, call, values)
        return target(*args, **kwargs)

    return Side(name, run)


@dataclass
class Outcome(Listener):
    outputs: list[Reading] = field(default_factory=list)
    returns_none: bool = False
    changed: dict[str, Reading] = field(default_factory=dict)  # arguments, by the forward pass
    gradients: dict[str, Reading | None] = field(default_factory=dict)
    differentiable: list[int] = field(default_factory=list)  # among the outputs
    afterwards: list[Reading] = field(default_factory=list)  # the outputs, after `backward`
    launches: list[Launch] = field(default_factory=list)
    configs: int = 1  # the most that one of its autotuners has
    precision: float = 0.0  # of the coarsest type that it takes or computes in
    failure: Reason | None = None  # why none of it counts

    def launched(self, launch: Launch) -> None:
        self.launches.append(launch)

    def refused(self, kernel: KernelId, failure: CompileFailure, config: str) -> None:
        self.failure = Why.RESULT_UNKNOWN("its results", Why.FROM_UNCOMPILED(kernel.name))

    @property
    def results(self) -> dict[str, Reading]:
        """Those of the forward pass, by what a message calls them."""
        named = {self.output_name(at): each for at, each in enumerate(self.outputs)}
        return named | {f"`{name}`": each for name, each in self.changed.items()}

    @property
    def gradient_results(self) -> dict[str, Reading]:
        return {gradient_name(name): each for name, each in self.gradients.items() if each}

    @property
    def gap(self) -> Reason | None:
        readings = (self.results | self.gradient_results).items()
        gaps = (Why.RESULT_UNKNOWN(name, each.gap) for name, each in readings if each.gap)
        return self.failure or next(gaps, None)

    def output_name(self, at: int) -> str:
        return f"result {at}" if len(self.outputs) > 1 else "the result"


def gradient_name(argument: str) -> str:
    return f"the gradient of `{argument}`"


class Runner:
    def __init__(self, replayer: Replayer, trials: Trials) -> None:
        self._replayer, self._trials = replayer, trials
        self.seconds = replayer.check.job.settings.timeout_s * _SHARE_OF_TIMEOUT
        self._precisions: dict[str, float] = {}  # of each compiled kernel

    def run(self, side: Side, call: Call, inputs: Inputs) -> Outcome:
        outcome, session = Outcome(), self._replayer.session
        with (
            self.counting(outcome),
            session.listening(outcome),
            session.computing(
                inputs.config, self.seconds, zeroes_empty=inputs.zeroes_empty
            ) as state,
        ):
            try:
                with (
                    self._replayer.watching(call, 4 * self.seconds),
                    time_limit(4 * self.seconds),
                    time_limit(self.seconds, processor=True),
                    restored(self._replayer.namespace(call.path)),
                ):
                    if inputs.repeats and not inputs.backward:
                        _call(side, call, inputs._replace(seed=inputs.seed + 100), Outcome())
                    _call(side, call, inputs, outcome)
                    outcome.failure = outcome.failure or state.host.doubt
                    self._compute(outcome)
            except Unfit as error:
                outcome.failure = Why.REFERENCE_UNFIT(side.name, str(error))
            except (Exception, SystemExit, Interrupted) as error:
                self._trials.was_interrupted |= isinstance(error, Interrupted)
                outcome.failure = Why.RESULT_RAISED(side.name, brief(error))
            outcome.configs = state.tuning.most_configs
        return outcome

    @contextmanager
    def counting(self, outcome: Outcome | None = None) -> Iterator[None]:
        """Counts the work that is done inside, and that of lowering an outcome's launches."""
        outcome, ops, tensors = outcome or Outcome(), clock.steps, next_serial()
        yield
        steps = (clock.steps - ops) / _OPS_IN_STEP + (next_serial() - tensors) / _TENSORS_IN_STEP
        for launch in outcome.launches:
            if (key := code_digest(launch.ir)) not in self._precisions:
                self._precisions[key] = precision_of(launch)
                steps += len(launch.ir) / _IR_IN_STEP
            outcome.precision = max(outcome.precision, self._precisions[key])
        self._trials.count(steps + 0.15 * (1 + len(outcome.launches)))

    def _compute(self, outcome: Outcome) -> None:
        readings = [*(outcome.results | outcome.gradient_results).values(), *outcome.afterwards]
        if any("mulhiui" in launch.ir for launch in outcome.launches):  # as in `tl.rand`
            outcome.failure = Why.RESULT_RANDOM()
        if any(each.values.size > _MOST_ELEMENTS for each in readings):
            outcome.failure = Why.RESULT_TOO_LARGE()
        for each in () if outcome.failure else readings:
            each.compute(self.seconds)
            self._trials.was_interrupted |= each.gap == TOO_COSTLY


def _call(side: Side, call: Call, inputs: Inputs, outcome: Outcome) -> None:
    tensors: dict[str, Any] = {}

    def filled(name: str, leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            tensors[name] = leaf
            if leaf.dtype.is_floating_point:
                overwrite(leaf, inputs.values(name, tuple(leaf.shape)))
                outcome.precision = max(outcome.precision, torch.finfo(leaf.dtype).eps)
        return leaf

    _, values = built(call, filled)
    before, state = {name: snapshot(each) for name, each in tensors.items()}, random_state()
    with torch.set_grad_enabled(call.gradients is not None):
        outputs = list(_tensors_in(result := side.run(call, values)))
    outcome.outputs, outcome.returns_none = list(map(Reading.of, outputs)), result is None
    for name, tensor in tensors.items():
        if snapshot(tensor).version is not before[name].version:
            outcome.changed[name] = Reading.of(tensor)
    outcome.differentiable = [at for at, each in enumerate(outputs) if each.grad_fn is not None]
    wanted = {name: each for name, each in tensors.items() if each.requires_grad}
    if inputs.backward and outcome.differentiable and wanted:
        for _ in range(1 + inputs.repeats):
            incoming = [_incoming(outputs[at], at, inputs) for at in outcome.differentiable]
            sources = [outputs[at] for at in outcome.differentiable]
            found = torch.autograd.grad(
                sources, list(wanted.values()), incoming, inputs.repeats, allow_unused=True
            )
        readings = (None if each is None else Reading.of(each) for each in found)
        outcome.gradients = dict(zip(wanted, readings, strict=True))
        outcome.afterwards = list(map(Reading.of, outputs))
    if random_state() != state:
        outcome.failure = Why.RESULT_RANDOM()


def _incoming(output: Any, at: int, inputs: Inputs) -> Any:
    gradient = torch.empty(output.shape, dtype=output.dtype, device=output.device)
    if inputs.transposes_gradients and output.dim() > 1:
        gradient = gradient.reshape(gradient.mT.shape).mT
    overwrite(gradient, inputs.gradient(at, tuple(output.shape)))
    return gradient


def _tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(item)
