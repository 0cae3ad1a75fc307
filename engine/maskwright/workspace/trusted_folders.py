"""The user's answers on whether a folder's code may run. No project file has a say."""

import contextlib
import json
import os
import tempfile
from pathlib import Path


def stored_answers() -> dict[str, object]:
    with contextlib.suppress(OSError, ValueError):
        if isinstance(answers := json.loads(_answers_file().read_bytes()), dict):
            return answers
    return {}


def store_answer(folder: str, is_trusted: bool) -> None:
    """Raises OSError."""
    file = _answers_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as temporary:
        json.dump({**stored_answers(), folder: is_trusted}, temporary, indent=1)
    os.replace(temporary.name, file)


def _answers_file() -> Path:
    state = os.environ.get("XDG_STATE_HOME", "")  # a relative one would lie in the project
    home = Path(state) if os.path.isabs(state) else Path.home() / ".local" / "state"
    return home / "maskwright" / "trust.json"
