"""Notes on their way from a recording process to the one that stores them: one to a line."""

import json
from collections import defaultdict
from collections.abc import Iterable

from maskwright.recording import format
from maskwright.recording.entries import Entry, Recording, merged


def line(recording: Recording) -> bytes:
    return f"{json.dumps(recording.path)}\t{format.dumps(recording)}\n".encode()


def entries_by_file(lines: Iterable[bytes]) -> dict[str, list[Entry]]:
    found: dict[str, list[Entry]] = defaultdict(list)
    for each in lines:
        head, _, body = each.partition(b"\t")
        try:
            recording = format.loads(body, json.loads(head))
        except (format.Damaged, ValueError):
            continue  # its process was killed while writing it
        found[recording.path] += recording.entries
    return {path: merged(entries) for path, entries in found.items()}
