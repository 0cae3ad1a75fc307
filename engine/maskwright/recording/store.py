"""Where recordings lie: one file for each file of kernels."""

import os
import tempfile
from pathlib import Path

from maskwright.recording import format
from maskwright.recording.entries import Recording
from maskwright.workspace.origins import is_installed


class Store:
    def __init__(self, folder: Path, root: str) -> None:
        self.folder = folder
        self._root = Path(root)

    @classmethod
    def of_project(cls, root: str) -> "Store":
        return cls(Path(root, ".maskwright", "recordings"), root)

    def locate(self, path: str) -> Path | None:
        """The recording for a source file, if there is one."""
        return next((file for file in self._files(path) if file.exists()), None)

    def read(self, path: str) -> Recording:
        """The recording for a source file; empty if there is none. Raises `format.Damaged`."""
        file = self.locate(path)
        try:
            return Recording(path) if file is None else format.loads(file.read_bytes(), path)
        except OSError as error:
            raise format.Damaged(f"cannot be read: {error.strerror}") from None

    def write(self, recording: Recording) -> None:
        """Replace a recording atomically. Raises OSError."""
        file = self._files(recording.path)[0]
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".writing-") as folder:
            draft = Path(folder, file.name)
            with draft.open("w", encoding="ascii") as stream:
                stream.write(format.dumps(recording) + "\n")
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(file)

    def _files(self, path: str) -> list[Path]:
        """Where a recording may lie: by project path, and by package for installed code."""
        source = Path(path)
        top = source.parent
        while (top / "__init__.py").exists() and top != top.parent:
            top = top.parent
        names = [Path("_installed") / source.relative_to(top)]
        if source.is_relative_to(self._root) and not is_installed(path):
            names.insert(0, source.relative_to(self._root))
        return [self.folder / f"{name}.json" for name in names]
