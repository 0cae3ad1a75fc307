"""What a launch or `kernel.warmup` returns in place of a compiled kernel."""

from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from maskwright.adapter.kernels.lowering import Binding

_LAUNCHER_ARGUMENTS = 6  # from the stream to the exit hook


class Compiled:
    """Launches the same kernel again. Its figures are typical ones, since nothing was compiled."""

    n_regs = 32
    n_spills = 0
    n_max_threads = 1024
    module = function = packed_metadata = None

    def __init__(self, binding: Binding, constants: dict[str, Any]) -> None:
        self._binding = binding
        self._constants = constants
        self.name = self.hash = binding.function.__name__
        self.asm: dict[str, str] = defaultdict(str)

    @property
    def metadata(self) -> SimpleNamespace:
        frontend = self._binding.frontend
        options = vars(frontend.backend.parse_options(dict(self._binding.options)))
        return SimpleNamespace(
            **options, name=self.name, shared=1024, target=frontend.target, cluster_dims=(1, 1, 1)
        )

    def _init_handles(self) -> None:
        pass

    def launch_metadata(self, *args: Any) -> None:
        pass

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return lambda *args, stream=None: self._launch(grid, args)

    def run(self, x: int, y: int, z: int, *args: Any) -> None:
        self._launch((x, y, z), args[_LAUNCHER_ARGUMENTS:])

    def _launch(self, grid: Any, args: tuple[Any, ...]) -> None:
        function = self._binding.function
        names = function.arg_names
        if len(args) < len(names):
            names = [name for name in names if name not in self._constants]
        values = {**dict(zip(names, args, strict=True)), **self._constants}
        function.run(grid=grid, warmup=False, **values, **self._binding.options)
