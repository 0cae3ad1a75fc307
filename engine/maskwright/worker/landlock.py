"""Has Linux refuse writes outside scratch and cache folders, by native code and children too."""

import ctypes
import os
import site
import struct
import sys
import sysconfig
import tempfile
from contextlib import suppress
from pathlib import Path

from maskwright.workspace.origins import cache_folder

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # alike on every architecture
_ASK_VERSION = _PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38
# The rights that change files, by ABI version: 2 adds moving between folders, 3 truncating.
_CHANGING = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}
_libc = ctypes.CDLL(None)


def version() -> int:
    """Of the kernel's Landlock; zero where it has none."""
    return max(_call(_CREATE_RULESET, None, 0, _ASK_VERSION), 0) if sys.platform == "linux" else 0


def protect(project: str) -> None:
    """It holds for good, in this thread and all that it starts."""
    rights = _CHANGING.get(min(version(), 3))
    if not rights or (ruleset := _call(_CREATE_RULESET, struct.pack("=Q", rights), 8, 0)) < 0:
        return
    for folder in _writable():
        with suppress(OSError):
            if not Path(project).is_relative_to(folder.resolve()):
                opened = os.open(folder, os.O_PATH | os.O_DIRECTORY)
                _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, opened), 0)
                os.close(opened)
    _libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _writable() -> list[Path]:
    own = cache_folder()
    with suppress(OSError):
        own.mkdir(parents=True, exist_ok=True)
    caches = (f"~/{name}" for name in (".cache", ".triton", ".nv", ".config/matplotlib"))
    libraries = (*site.getsitepackages(), sysconfig.get_path("stdlib"))  # for their .pyc files
    others = ("/dev", tempfile.gettempdir(), *map(os.path.expanduser, caches), *libraries)
    return [own, own.parent, *map(Path, others)]


def _call(number: int, *args: int | bytes | None) -> int:
    given = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *args))
    return int(_libc.syscall(*given))
