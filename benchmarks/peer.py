"""TileLens, in an environment of its own since it pins Z3."""

import json
import subprocess
import sys
import tempfile
import time
import venv
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

_TIMER = Path(__file__).with_name("tilelens_timer.py")


class PeerTime(NamedTuple):
    first_s: float
    cut_off: bool
    alarms: int = 0


class TileLens:
    def __init__(self, environment: Path) -> None:
        self._bin = environment / "bin"
        if not (self._bin / "tile-sanitizer").exists():
            print(f"installing TileLens into {environment}", file=sys.stderr)
            venv.create(environment, with_pip=True)
            same = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "triton")]
            subprocess.run(
                [self._bin / "pip", "install", "-q", "tilelens==3.1.1", *same], check=True
            )

    def launches(self, script: Path, cut_off_s: float, rounds: int, warm: bool) -> PeerTime:
        """The median time inside all launches of a script; `warm` runs another kernel before."""
        runs = [self._launches(script, cut_off_s, warm)]
        if not runs[0].cut_off:
            runs += [self._launches(script, cut_off_s, warm) for _ in range(rounds - 1)]
        return sorted(runs)[len(runs) // 2]

    def _launches(self, script: Path, cut_off_s: float, warm: bool) -> PeerTime:
        with tempfile.TemporaryDirectory() as folder:
            copy = _on_cpu(script.read_text(), folder)
            command = [self._bin / "python", "-P", _TIMER, copy, str(cut_off_s), "warm" * warm]
            done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"TileLens failed on {script.name}:\n{done.stderr[-1500:]}")
        return PeerTime(**json.loads(done.stdout.splitlines()[-1]))

    def command_s(self, source: str) -> float:
        """The whole of `tile-sanitizer FILE`."""
        with tempfile.TemporaryDirectory() as folder:
            command = [self._bin / "tile-sanitizer", _on_cpu(source, folder)]
            started = time.perf_counter()
            subprocess.run(command, capture_output=True)
            return time.perf_counter() - started


def _on_cpu(source: str, folder: str) -> Path:
    """TileLens needs real tensors, so with no GPU the script must ask for the CPU."""
    path = Path(folder, "script.py")
    path.write_text(source.replace('"cuda"', '"cpu"'))
    return path
