"""What a launch, `kernel.warmup` or `triton.compile` returns in place of a compiled kernel."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from maskwright.runtime.compat.kernels.functions import Function
from maskwright.runtime.compat.kernels.lowering import Frontend

_LAUNCHER_ARGUMENTS = 6  # from the stream to the exit hook


class CompiledStandIn:
    """Launches the same kernel again. Its figures are typical ones, since nothing was compiled."""

    n_regs = 32
    n_spills = 0
    n_max_threads = 1024
    module = function = packed_metadata = None

    def __init__(
        self,
        frontend: Frontend,
        kernel: Function,
        constants: dict[str, Any],
        options: dict[str, Any],
        relaunch: Callable[[Any, dict[str, Any]], None],
    ) -> None:
        self.before_launch: Callable[[], None] = lambda: None
        self._relaunch = relaunch
        self._frontend = frontend
        self._kernel = kernel
        self._constants = constants
        self._options = options
        self.name = self.hash = kernel.__name__
        self.asm: dict[str, str] = defaultdict(str)

    @classmethod
    def from_source(
        cls, frontend: Frontend, src: Any, target: Any = None, options: Any = None, **rest: Any
    ) -> "CompiledStandIn":
        """The stand-in for `triton.compile`."""
        declare_types(src.fn, src.signature)
        constants = {src.fn.arg_names[at[0]]: v for at, v in src.constants.items() if len(at) == 1}

        def launch(grid: Any, values: dict[str, Any]) -> None:
            src.fn.run(grid=grid, warmup=False, **values)

        return cls(frontend, src.fn, constants, dict(options or {}), launch)

    @property
    def metadata(self) -> SimpleNamespace:
        options = vars(self._frontend.backend.parse_options(dict(self._options)))
        target = self._frontend.target
        return SimpleNamespace(**options, name=self.name, shared=1024, target=target)

    def _init_handles(self) -> None:
        pass

    def launch_metadata(self, *args: Any) -> None:
        pass

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return lambda *args, stream=None: self._launch(grid, args)

    def run(self, x: int, y: int, z: int, *args: Any) -> None:
        self._launch((x, y, z), args[_LAUNCHER_ARGUMENTS:])

    def _launch(self, grid: Any, args: tuple[Any, ...]) -> None:
        names = self._kernel.arg_names
        if len(args) < len(names):
            names = [name for name in names if name not in self._constants]
        values = {**self._options, **dict(zip(names, args, strict=True)), **self._constants}
        self.before_launch()
        self._relaunch(grid, values)


def declare_types(kernel: Function, signature: Mapping[str, Any]) -> None:
    """Give scalar parameters the types of an explicit signature, whatever their values."""
    for parameter in kernel.params:
        kind = signature.get(parameter.name)
        if isinstance(kind, str) and re.fullmatch(r"(i|u|fp|bf)\d+", kind):
            vars(parameter)["annotation_type"] = kind
    kernel.__dict__.pop("_maskwright_binders", None)
