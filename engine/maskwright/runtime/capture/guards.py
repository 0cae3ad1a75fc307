"""Keeps the user's code from writing files, using the network or starting programs by accident.

This is no sandbox: native code goes unseen. Against its writes there is `worker.landlock`.
"""

import builtins
import importlib
import io
import multiprocessing.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from maskwright.runtime.patches import Patches
from maskwright.workspace.origins import frames, is_installed, is_project_file

_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
# For each audit event: what it does, and the positions of each path and of its folder's descriptor.
_FILE_EVENTS: dict[str, tuple[str, tuple[tuple[int, int | None], ...]]] = {
    "open": ("writing to", ((0, None),)),
    "sqlite3.connect": ("opening the database", ((0, None),)),
    "os.truncate": ("truncating", ((0, None),)),
    "os.mkdir": ("creating the folder", ((0, 2),)),
    "os.mknod": ("creating", ((0, 1),)),
    "os.remove": ("deleting", ((0, 1),)),
    "os.rmdir": ("deleting", ((0, 1),)),
    "shutil.rmtree": ("deleting", ((0, 1),)),
    "os.rename": ("moving", ((0, 2), (1, 3))),
    "os.link": ("linking", ((0, 2), (1, 3))),
    "os.symlink": ("creating the link", ((1, 2),)),
    "os.chmod": ("changing", ((0, 2),)),
    "os.chown": ("changing", ((0, 3),)),
    "os.utime": ("changing", ((0, 3),)),
}
_ACTING_ON_LINKS = {"os.remove", "os.rename", "os.symlink"}
_PROGRAM_EVENTS = {"subprocess.Popen": 1, "os.system": 0, "os.exec": 1, "os.posix_spawn": 1}
_FORK_EVENTS = {"os.fork", "os.forkpty"}
_NETWORK_EVENTS = {
    "socket.connect": 1,
    "socket.bind": 1,
    "socket.sendto": 1,
    "socket.sendmsg": 1,
    "socket.getaddrinfo": 0,
    "socket.gethostbyname": 0,
    "socket.gethostbyaddr": 0,
}
_WATCHED = {*_FILE_EVENTS, *_PROGRAM_EVENTS, *_FORK_EVENTS, *_NETWORK_EVENTS}
_DEVICES = re.compile(r"/dev/(null|tty|stdout|stderr|fd/\d+)")
_CACHES = re.compile(r"/(\.cache|\.triton|\.nv|\.config/matplotlib|torchinductor_[^/]*)(/|$)")
_GPU_TOOLS = {"nvidia-smi", "rocm-smi", "amd-smi", "rocminfo", "nvcc", "hipcc"}
# The standard library and Triton ask these about the machine.
_PROBES = {"ldconfig", "uname", "file", "lscpu", "ptxas", "ptxas-blackwell"}
_NO_DATA = re.compile(r"\.pyc?$|^/(proc|sys|dev)/|/\.cache/|/maskwright/")


class Blocked(PermissionError):
    """The user's code tried something that a check must not do."""


class Guard:
    def __init__(self, report: Callable[[str], None]) -> None:
        self.opened: set[str] = set()  # data files that were read
        self._report = report
        self._thread = threading.local()  # a pause holds for one thread
        self._scratch = os.path.join(
            os.path.realpath(tempfile.gettempdir()), f"maskwright-{os.urandom(8).hex()}"
        )

    def install(self, patches: Patches, gpu_tool: str) -> None:
        """Start guarding. `gpu_tool` succeeds when run bare, as libraries do to find a GPU."""
        patches.wrap(subprocess.Popen, "__init__", partial(self._start_program, gpu_tool))
        patches.set(tempfile, "tempdir", self._scratch)
        patches.callback(shutil.rmtree, self._scratch, ignore_errors=True)
        # The script goes on after a blocked write, so that its later launches are reached.
        for module in (builtins, io):
            patches.wrap(module, "open", _open_or_discard)
        for name in ("mkdir", "remove", "unlink", "rmdir", "rename", "replace", "chmod", "utime"):
            patches.wrap(os, name, _do_or_skip)
        patches.wrap(shutil, "rmtree", _do_or_skip)
        # Python raises no audit event for these.
        for name in ("mkfifo", "mknod"):
            patches.wrap(os, name, self._make_node)
        patches.wrap(multiprocessing.util, "spawnv_passfds", self._spawn)
        with suppress(ImportError):  # Python can be built without it
            for name in ("sqlite3", "sqlite3.dbapi2"):
                patches.wrap(importlib.import_module(name), "connect", _connect_or_forget)
        guards = _hooked_guards()
        guards.append(self)
        patches.callback(guards.remove, self)

    @contextmanager
    def paused(self, paused: bool = True) -> Iterator[None]:
        before, self._thread.paused = getattr(self._thread, "paused", False), paused
        try:
            yield
        finally:
            self._thread.paused = before

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        is_read = event == "open" and not args[2] & _WRITING_FLAGS
        if getattr(self._thread, "paused", False):
            return
        if is_read:
            path = "" if isinstance(args[0], int) else os.path.abspath(os.fsdecode(args[0]))
            if path and not (
                _NO_DATA.search(path) or path.startswith(self._scratch) or is_installed(path)
            ):
                self.opened.add(path)
            return
        with self.paused():
            if event in _FILE_EVENTS:
                self._check_files(event, args)
            elif event in _PROGRAM_EVENTS:
                self._check_program(event, args[_PROGRAM_EVENTS[event]])
            elif event in _FORK_EVENTS:
                self._block("starting a process")
            else:
                self._check_network(event, args[_NETWORK_EVENTS[event]])

    def _start_program(
        self, gpu_tool: str, original: Any, process: Any, args: Any, *rest: Any, **options: Any
    ) -> None:
        if args not in (gpu_tool, [gpu_tool], (gpu_tool,)):
            original(process, args, *rest, **options)
            return
        with self.paused():
            original(process, "true", *rest, **options)

    def _make_node(self, original: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        with suppress(Blocked):
            self.audit("os.mknod", (path, kwargs.get("dir_fd")))
            original(path, *args, **kwargs)

    def _spawn(self, original: Any, *args: Any) -> Any:
        self.audit("os.fork", ())
        return original(*args)

    def _check_files(self, event: str, args: tuple[Any, ...]) -> None:
        action, positions = _FILE_EVENTS[event]
        for at, folder_at in positions:
            if isinstance(args[at], int):
                continue  # opening it was checked
            given = os.fsdecode(args[at])
            if _DEVICES.fullmatch(given) or given in ("", ":memory:"):
                continue
            folder = None if folder_at is None else args[folder_at]
            path = _resolved(given, folder, follow=event not in _ACTING_ON_LINKS)
            if f"{path}/".startswith(f"{self._scratch}/"):
                os.makedirs(self._scratch, mode=0o700, exist_ok=True)
            elif event == "os.mkdir" and os.path.isdir(path):
                continue  # it fails by itself
            elif not (_CACHES.search(path) and _asker() == "library"):
                self._block(f"{action} {path}")

    def _check_program(self, event: str, command: Any) -> None:
        parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
        words = " ".join(map(os.fsdecode, parts)).removeprefix("/bin/sh -c ").split() or [""]
        program = os.path.basename(words[0])
        # A program that is not installed fails by itself, as when a library tries each vendor's.
        is_named = event == "subprocess.Popen" and os.sep not in os.fsdecode(parts[0])
        if program in _GPU_TOOLS or (is_named and not shutil.which(parts[0])):
            raise FileNotFoundError(2, "No such file or directory", program)
        if program in _PROBES and _asker(standard="library") == "library":
            return
        self._block(f"running `{' '.join(words)[:80]}`", quietly=_in_library_import())

    def _check_network(self, event: str, address: Any) -> None:
        if address is not None:
            shown = ":".join(map(str, address[:2])) if isinstance(address, tuple) else address
            self._block(f"network access to {shown}", quietly=_in_library_import())

    def _block(self, what: str, quietly: bool = False) -> None:
        if not quietly:
            self._report(what)
        raise Blocked(what)


def _open_or_discard(original: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    try:
        return original(file, mode, *args, **kwargs)
    except Blocked:
        kwargs.pop("opener", None)
        return original(os.devnull, mode.replace("x", "w"), *args, **kwargs)


def _connect_or_forget(original: Any, database: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(database, *args, **kwargs)
    except Blocked:
        return original(":memory:", *args, **kwargs)


def _do_or_skip(original: Any, *args: Any, **kwargs: Any) -> None:
    with suppress(Blocked):
        original(*args, **kwargs)


def _resolved(path: str, folder: int | None, follow: bool) -> str:
    if folder is not None and folder >= 0:
        path = os.path.join(f"/proc/self/fd/{folder}", path)
    if follow:
        return os.path.realpath(path)
    parent, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(parent), name)


def _asker(standard: str = "") -> str:
    """Whose code is nearest on the stack: "library" or "user"."""
    for frame in frames(sys._getframe()):
        name = frame.f_code.co_filename
        if is_project_file(name):
            return "user"
        if is_installed(name) and "maskwright" not in frame.f_globals.get("__name__", ""):
            return "library"
        if standard and frame.f_globals.get("__name__") in ("platform", "ctypes.util"):
            return standard
    return "user"


def _in_library_import() -> bool:
    """Whether a library is being imported. Those probe the machine, and cope with failure."""
    for frame in frames(sys._getframe()):
        name = frame.f_code.co_filename
        if is_project_file(name):
            break
        if frame.f_code.co_name == "<module>" and is_installed(name):
            return True
    return False


@cache
def _hooked_guards() -> list[Guard]:
    """The active guards. An audit hook cannot be removed, so one serves them all."""
    guards: list[Guard] = []

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event in _WATCHED and guards:
            guards[-1].audit(event, args)

    sys.addaudithook(hook)
    return guards
