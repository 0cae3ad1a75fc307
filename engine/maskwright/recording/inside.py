"""The part of `maskwright record` that runs inside the recorded program."""

import os
import threading
from typing import Any

import torch
from numpy.typing import NDArray

from maskwright.recording import format
from maskwright.recording.entries import Recording
from maskwright.recording.recorder import Recorder
from maskwright.runtime.compat import launch_spy


def start(folder: str) -> None:
    """Record this process, and those that it forks, into journals in a folder."""

    def append(recording: Recording) -> None:
        with open(os.path.join(folder, f"{os.getpid()}-{threading.get_ident()}"), "ab") as file:
            file.write(format.journal_line(recording))

    interpreted = os.environ.get("TRITON_INTERPRET", "0") not in ("", "0")
    # Asking whether a GPU is present would start CUDA before the program means to.
    no_gpu = interpreted or not torch.backends.cuda.is_built()
    recorder = Recorder(append, _read, testing=False, cpu_is_gpu=no_gpu)
    launch_spy.spy_on_launches(recorder.around, interpreted)
    launch_spy.before_each_backward(recorder.watcher.start)
    recorder.watcher.start()
    if threading.gettrace() is None:
        threading.settrace(recorder.watcher.trace)


def _read(tensor: Any) -> NDArray[Any] | None:
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        return None  # a copy to the host would break the graph
    values: NDArray[Any] = tensor.cpu().numpy()
    return values
