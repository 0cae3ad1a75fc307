"""`record` and `verify` put this folder on PYTHONPATH, so that every Python runs this at start.

It waits for the program's first kernel: importing torch or triton any earlier could change how
the program sets them up. That Python may be older than ours and may lack Maskwright.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(_HERE))


class _TritonFinder:
    """Finds nothing itself; it only learns when triton has been imported."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "triton":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_await(module: Any) -> None:
            execute(module)
            _await_first_kernel(module)

        spec.loader.exec_module = execute_and_await
        return spec


def _await_first_kernel(triton: Any) -> None:
    """Start at the program's first `triton.jit`, or Inductor's, before any wrapper can run."""
    jit = triton.jit
    started: list[bool] = []

    def jit_and_start(*args: Any, **kwargs: Any) -> Any:
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        is_users = (
            caller.partition(".")[0] not in ("torch", "triton") or ".compile_tasks." in caller
        )
        if not started and is_users:
            started.append(True)
            _start()
        return jit(*args, **kwargs)

    triton.jit = jit_and_start


def _start() -> None:
    try:
        if sys.version_info < (3, 11):  # noqa: UP036
            raise RuntimeError("it needs Python 3.11 or newer")
        if "maskwright" not in sys.modules:
            spec: Any = importlib.util.spec_from_file_location(
                "maskwright", os.path.join(_PACKAGE, "__init__.py")
            )
            sys.modules["maskwright"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["maskwright"])
        importlib.import_module(os.environ["MASKWRIGHT_WATCHER"]).start(_JOURNALS)
    except Exception as error:
        print(f"maskwright: cannot watch this process: {error}", file=sys.stderr)


def _run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


_JOURNALS = os.environ.get("MASKWRIGHT_JOURNALS", "")
if __name__ == "sitecustomize" and _JOURNALS:
    sys.meta_path.insert(0, _TritonFinder())
    _run_the_hidden_sitecustomize()
