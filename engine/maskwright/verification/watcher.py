"""The part of `maskwright verify` that runs inside the user's program."""

import os
import pickle
import time
from pathlib import Path

from maskwright.model.gpu_run import GpuRun
from maskwright.runtime.compat.binary_spy import BinarySpy


def start(folder: str) -> None:
    """Write each new launch of this process to a file in a folder."""

    def write(run: GpuRun | str) -> None:
        path = Path(folder, f"{time.time_ns()}-{os.getpid()}.part")
        path.write_bytes(pickle.dumps(run))
        path.rename(path.with_suffix(".run"))

    BinarySpy(write).install()
