"""`maskwright record -- COMMAND`: runs the command and stores the launches that it made."""

import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from maskwright.recording import format
from maskwright.recording.entries import Entry, Recording, merged
from maskwright.recording.store import Store
from maskwright.workspace.project import project_root

_MOST_ENTRIES = 64  # for each file
CANNOT_RUN = 2


def record_command(command: list[str]) -> int:
    """Returns the command's exit status."""
    store = Store.of_project(str(project_root(Path.cwd())))
    with tempfile.TemporaryDirectory(prefix="maskwright-record-") as folder:
        if (status := run_watched(command, folder, "maskwright.recording.inside")) is None:
            return CANNOT_RUN
        files = sorted(Path(folder).iterdir())
        found = format.entries_by_file(x for file in files for x in file.read_bytes().splitlines())
    origin = _name_of(command)
    try:
        for path, entries in found.items():
            _add(store, path, [replace(entry, origin=origin) for entry in entries])
    except OSError as error:
        _say(f"cannot write to {store.folder}: {error.strerror}")
        return status or CANNOT_RUN
    _say(_summary(found, store))
    return status


def _name_of(command: list[str]) -> str:
    """The rest of a command line may hold secrets, and recordings get passed around."""
    if command[1:2] == ["-m"]:
        return " ".join([os.path.basename(command[0]), *command[1:3]])
    scripts = [word for word in command[1:] if word.endswith(".py")]
    return " ".join(map(os.path.basename, [command[0], *scripts[:1]]))


def run_watched(command: list[str], folder: str, watcher: str) -> int | None:
    """Runs a command, whose Pythons call `start(folder)` of a module. None if it cannot start."""
    paths = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
    extra = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "MASKWRIGHT_JOURNALS": folder}
    try:
        env = {**os.environ, **extra, "MASKWRIGHT_WATCHER": watcher}
        process = subprocess.Popen(command, env=env, close_fds=False)
    except OSError as error:
        _say(f"cannot run `{command[0]}`: {error.strerror}")
        return None
    # A run that is stopped still leaves its recording. Ctrl-C reaches the command by itself.
    handlers = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: process.terminate()),
    }
    try:
        status = process.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _add(store: Store, path: str, entries: list[Entry]) -> None:
    """Store new entries, in place of older ones for the same kernels."""
    try:
        earlier = store.read(path).entries
    except format.Damaged as damage:
        file = store.locate(path)
        assert file is not None
        file.replace(file.with_suffix(".json.old"))
        _say(f"{file} {damage}; it is kept beside the new one, as .json.old")
        earlier = ()
    renewed = {kernel for entry in entries for kernel in entry.kernels}
    kept = [entry for entry in earlier if not entry.kernels & renewed]
    store.write(Recording(path, tuple(_varied(merged([*entries, *kept])))))


def _varied(entries: list[Entry]) -> list[Entry]:
    """The entries to keep. Where there are too many, those that add nothing are dropped."""
    features: set[tuple[str, str]] = set()
    distinct_entries: list[Entry] = []
    others: list[Entry] = []
    for entry in entries:
        (others if entry.features <= features else distinct_entries).append(entry)
        features |= entry.features
    others.sort(key=_size, reverse=True)
    return [*distinct_entries, *others[: max(_MOST_ENTRIES - len(distinct_entries), 1)]]


def _size(entry: Entry) -> int:
    calls = (entry.call, *(launch.call for launch in entry.launches))
    return max((tensor.span for call in calls if call for tensor in call.tensors()), default=0)


def _summary(found: dict[str, list[Entry]], store: Store) -> str:
    if not found:
        return "the command launched no Triton kernel, so nothing was recorded"
    kernels = sum(len(set().union(*(e.kernels for e in entries))) for entries in found.values())
    counted = (
        f"{n} {noun}{'s' * (n != 1)}" for n, noun in ((kernels, "kernel"), (len(found), "file"))
    )
    return "recorded {} of {} in {}".format(*counted, os.path.relpath(store.folder))


def _say(message: str) -> None:
    print(f"maskwright: {message}", file=sys.stderr)
