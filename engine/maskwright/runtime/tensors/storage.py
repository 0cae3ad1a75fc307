"""CPU memory that costs nothing until it is touched."""

import mmap
from typing import Any, NamedTuple

import numpy as np
import torch

from maskwright.model.launch import Bytes
from maskwright.model.layout import Layout

Tensor = Any
Storage = Any

LARGE = 32 << 20  # bytes from which memory is mapped without being reserved
LARGEST = 1 << 40  # more than any GPU holds
CPU = torch.device("cpu")

_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)
# Bound now, since the public names are replaced while users' code runs.
_empty, _zeros, _empty_strided = torch.empty, torch.zeros, torch.empty_strided
_frombuffer = torch.frombuffer


class _Fields(NamedTuple):
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0


class TorchLayout(_Fields, Layout):
    """The layout of a live tensor, with its torch type and its offset into its storage."""

    @classmethod
    def of(cls, tensor: Tensor) -> "TorchLayout":
        parts = tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()
        return tuple.__new__(cls, parts)  # twice as fast, on the path of every operation

    @property
    def nbytes(self) -> int:
        """The size of the smallest storage that holds it."""
        span = self.span
        return span and int((self.offset + span) * self.dtype.itemsize)

    def over(self, storage: Storage) -> Tensor:
        return _empty(0, dtype=self.dtype).set_(storage, self.offset, self.shape, self.strides)


def fills_storage(tensor: Tensor) -> bool:
    nbytes = tensor.untyped_storage().nbytes()
    return bool(tensor.nbytes == nbytes == TorchLayout.of(tensor).nbytes)


def allocate(layout: TorchLayout, nbytes: int) -> Tensor:
    """A tensor with arbitrary contents; zeros where `nbytes` is LARGE or more."""
    if nbytes < LARGE:
        return _empty_strided(layout.shape, layout.strides, dtype=layout.dtype)
    return layout.over(zeroed(nbytes))


def zeroed(nbytes: int) -> Storage:
    if nbytes < LARGE:
        return _zeros(nbytes, dtype=torch.uint8).untyped_storage()
    if nbytes > LARGEST:
        raise torch.cuda.OutOfMemoryError(
            f"tried to allocate {nbytes / 2**30:,.0f} GiB, which is more than any GPU holds"
        )
    pages = mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    return _frombuffer(pages, dtype=torch.uint8).untyped_storage()


def bytes_of(storage: Storage) -> Bytes:
    """The same memory as an array."""
    # `Tensor.numpy` would forbid resizing the storage ever after.
    return np.asarray(_Borrowed(storage))


def storage_of(data: Bytes) -> Storage:
    """The same memory as a storage, unless the array is strided or read-only."""
    if not data.size:
        return zeroed(0)
    if not (data.flags.c_contiguous and data.flags.writeable):
        data = data.copy()
    return _frombuffer(data, dtype=torch.uint8).untyped_storage()


class _Borrowed:
    """Lends a storage's memory to NumPy, and keeps it alive."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.__array_interface__ = {
            "version": 3,
            "shape": (storage.nbytes(),),
            "typestr": "|u1",
            "data": (storage.data_ptr() or 1, False),  # NumPy refuses null even for no bytes
        }
