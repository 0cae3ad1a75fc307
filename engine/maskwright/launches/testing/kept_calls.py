"""Keeps the calls that tests made in the user's cache folder, in the format of recordings."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from maskwright.recording import format
from maskwright.recording.entries import Entry, Recording
from maskwright.recording.store import Store
from maskwright.runtime.capture.session import Session

_MOST_ENTRIES = 48  # for each file


class TestCache:
    """Disk cache of the calls that tests made. I/O errors count as misses."""

    def __init__(self, root: str, session: Session) -> None:
        name = f"{os.path.basename(root)}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:12]}"
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        self._store = Store(home / "maskwright" / "tests" / name, root)
        self._session = session

    def read(self, path: str) -> Recording:
        try:
            return self._store.read(path)
        except format.Damaged:
            return Recording(path)

    def write(self, recording: Recording) -> None:
        with suppress(OSError), self._session.unguarded():
            self._store.write(recording)

    def add(self, path: str, entries: list[Entry]) -> None:
        """A test's new calls replace its old ones."""
        earlier = self.read(path)
        origins = {entry.origin for entry in entries}
        kept = [entry for entry in earlier.entries if entry.origin not in origins]
        self.write(
            replace(earlier, entries=tuple(distinct_entries([*entries, *kept])[:_MOST_ENTRIES]))
        )


def distinct_entries(entries: list[Entry]) -> list[Entry]:
    """A few entries with the features of all: first those that reach kernels, then the rest."""
    chosen: list[Entry] = []
    kernels: set[str] = set()
    features: set[tuple[str, str]] = set()
    while entries := [entry for entry in entries if not entry.features <= features]:
        best = max(entries, key=lambda e: (len(e.kernels - kernels), len(e.features - features)))
        chosen.append(best)
        kernels |= best.kernels
        features |= best.features
    return chosen
