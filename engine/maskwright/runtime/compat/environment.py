"""Imports torch and Triton, or says why they can't be used."""

import importlib
import os
import re
import sys
import warnings
from types import ModuleType

from maskwright.runtime.errors import Unusable

OLDEST_TRITON, NEWEST_TRITON = (3, 6), (3, 9)
OLDEST_TORCH = (2, 4)

_INSTALL = {"torch": "torch", "triton": "'triton>=3.6,<3.10'"}
_DEVICE_LISTS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def require_libraries() -> None:
    """Import both libraries with every real GPU hidden from them. Raises Unusable."""
    os.environ.update(dict.fromkeys(_DEVICE_LISTS, ""))
    os.environ.pop("TRITON_INTERPRET", None)
    torch = _imported("torch")
    if _release(torch) < OLDEST_TORCH:
        raise Unusable(_unsupported(torch, f"{_dotted(OLDEST_TORCH)} or newer"))
    triton = _imported("triton")
    if not OLDEST_TRITON <= _release(triton) <= NEWEST_TRITON:
        raise Unusable(
            _unsupported(triton, f"{_dotted(OLDEST_TRITON)} to {_dotted(NEWEST_TRITON)}")
        )


def _imported(name: str) -> ModuleType:
    try:
        with warnings.catch_warnings(action="ignore"):
            return importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            raise Unusable(
                f"{name} is not installed for {sys.executable}. "
                f"Install it with `pip install {_INSTALL[name]}`; no GPU is needed."
            ) from error
        raise Unusable(
            f"{name} fails to import in {sys.executable}: {type(error).__name__}: {error}"
        ) from error


def _release(library: ModuleType) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", str(getattr(library, "__version__", "")))[:2]))


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def _unsupported(library: ModuleType, supported: str) -> str:
    name = library.__name__
    version = getattr(library, "__version__", "of an unknown version")
    return (
        f"{name} {version} is installed for {sys.executable}, but Maskwright needs {supported}. "
        f"Install one with `pip install -U {_INSTALL[name]}`."
    )
