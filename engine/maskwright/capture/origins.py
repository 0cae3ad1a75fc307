"""Tells the user's files and frames from those of Python, libraries and this package."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from types import FrameType

from maskwright.launch import Place

_STANDARD = os.path.realpath(sysconfig.get_path("stdlib")) + os.sep
_OURS = os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + os.sep
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}

real_path = cache(os.path.realpath)


@cache
def is_installed(filename: str) -> bool:
    """Whether a file belongs to a library. torch and Triton count wherever they lie."""
    path = real_path(filename)
    homes = (getattr(sys.modules.get(name), "__path__", ()) for name in ("torch", "triton"))
    return not _INSTALL_FOLDERS.isdisjoint(path.split(os.sep)) or any(
        path.startswith(real_path(folder) + os.sep) for home in homes for folder in home
    )


@cache
def is_project_file(filename: str) -> bool:
    if filename.startswith("<") or is_installed(filename):
        return False
    return not real_path(filename).startswith((_STANDARD, _OURS))


def frames(outermost: FrameType | None) -> Iterator[FrameType]:
    """The running frames, from the caller's out to `outermost`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = None if frame is outermost else frame.f_back


def user_stack(checked: str, outermost: FrameType | None) -> tuple[Place, ...]:
    return tuple(
        Place(real_path(name), frame.f_lineno)
        for frame in frames(outermost)
        if is_project_file(name := frame.f_code.co_filename) or name == checked
    )
