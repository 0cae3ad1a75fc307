"""One launch as a real GPU ran it."""

from collections.abc import Mapping
from dataclasses import dataclass

from maskwright.model.launch import Buffer, Bytes, Launch


@dataclass(frozen=True)
class GpuRun:
    launch: Launch  # its buffers hold their contents from before
    after: Mapping[Buffer, Bytes]  # empty if the launch brought the GPU down
    ttir: str
    ttgir: str
    options: Mapping[str, object]  # for compiling it again
    setting: str  # the GPU and the versions of the libraries
