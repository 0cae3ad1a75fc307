"""Results kept in the user's cache folder. I/O errors count as misses."""

import os
import tempfile
from contextlib import suppress

from maskwright.workspace.origins import cache_folder

_CAPACITY = 8 << 20  # bytes, for the entries whose keys start alike


class DiskCache:
    """Bytes by hexadecimal key. Past its capacity, the oldest entries are dropped."""

    def __init__(self, name: str) -> None:
        self._folder = cache_folder() / name

    def get(self, key: str) -> bytes | None:
        with suppress(OSError):
            return (self._folder / key[0] / key).read_bytes()
        return None

    def put(self, key: str, value: bytes) -> None:
        folder = self._folder / key[0]
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                file.write(value)
            os.replace(file.name, folder / key)
            room = _CAPACITY
            for entry in sorted(os.scandir(folder), key=lambda each: -each.stat().st_mtime):
                if (room := room - entry.stat().st_blocks * 512) < 0:
                    os.remove(entry)
