"""The text of a recording: JSON that docs/recordings.md describes. Reading it runs nothing."""

import base64
import hashlib
import json
import math
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from maskwright.model.call import Call, Descriptor, Named, Tensor, Value
from maskwright.recording.entries import Entry, KernelLaunch, Recording, Stamp, merged

NAME = "maskwright-recording"
VERSION = 1

_LARGEST_BLOB = 1 << 24
_LARGEST_STORAGE = 1 << 40
_T = TypeVar("_T")


class Damaged(Exception):
    """The message completes "the recording ..."."""


def dumps(recording: Recording) -> str:
    writer = _Writer(os.path.dirname(recording.path))
    body: dict[str, Any] = {"entries": [writer.entry(entry) for entry in recording.entries]}
    body["data"] = writer.blobs
    if recording.searched:
        body.update(searched=recording.searched, outcome=recording.outcome)
    head = {"format": NAME, "version": VERSION, "checksum": _checksum(body)}
    return json.dumps({**head, **body}, separators=(",", ":"))


def loads(text: str | bytes, path: str) -> Recording:
    """The recording in a text, for the kernels' file at `path`. Raises Damaged."""
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        raise Damaged("is damaged: it is cut short or is not JSON") from None
    if not isinstance(body, dict) or body.pop("format", None) != NAME:
        raise Damaged("is damaged: it is not in Maskwright's format")
    if (version := body.pop("version", None)) != VERSION:
        raise Damaged(f"has format version {version!r:.20}, and this Maskwright reads {VERSION}")
    if body.pop("checksum", None) != _checksum(body):
        raise Damaged("is damaged: its checksum does not match")
    try:
        reader = _Reader(os.path.dirname(path), body["data"])
        entries = tuple(map(reader.entry, body["entries"]))
        return Recording(
            path, entries, *(_a(str, body.get(k, "")) for k in ("searched", "outcome"))
        )
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
        zlib.error,
    ) as error:
        raise Damaged(f"is damaged: a field is missing or wrong ({error!s:.80})") from None


def _checksum(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, separators=(",", ":")).encode()).hexdigest()


class _Writer:
    def __init__(self, folder: str) -> None:
        self.blobs: dict[str, str] = {}
        self._folder = folder

    def entry(self, entry: Entry) -> Any:
        return {
            "origin": entry.origin,
            "call": entry.call and self._call(entry.call),
            "launches": [self._launch(launch) for launch in entry.launches],
            "stamps": [self._stamp(stamp) for stamp in entry.stamps],
        }

    def _launch(self, launch: KernelLaunch) -> Any:
        return {
            "kernel": launch.kernel,
            "traits": sorted(launch.traits),
            "call": launch.call and self._call(launch.call),
            "launcher": launch.launcher and self._stamp(launch.launcher),
        }

    def _stamp(self, stamp: Stamp) -> Any:
        return {"file": self._file(stamp.path), "function": stamp.function, "digest": stamp.digest}

    def _file(self, path: str) -> str:
        return os.path.relpath(path, self._folder).replace(os.sep, "/")

    def _call(self, call: Call) -> Any:
        return {
            "file": self._file(call.path),
            "function": call.function,
            "arguments": {name: self._value(value) for name, value in call.arguments.items()},
            "gradients": call.gradients and [self._tensor(each) for each in call.gradients],
            "grid": call.grid,
        }

    def _value(self, value: Value) -> Any:
        match value:
            case Tensor():
                return {"tensor": self._tensor(value)}
            case Named():
                return {value.kind: value.name}
            case Descriptor():
                return {"descriptor": {**vars(value), "base": self._tensor(value.base)}}
            case tuple():
                return {"tuple": [self._value(item) for item in value]}
            case list():
                return [self._value(item) for item in value]
            case dict():
                return {"dict": {key: self._value(item) for key, item in value.items()}}
            case float() if not math.isfinite(value):
                return {"float": str(value)}
        return value

    def _tensor(self, tensor: Tensor) -> Any:
        key = None
        if tensor.data is not None:
            key = hashlib.sha256(tensor.data).hexdigest()[:16]
            if key not in self.blobs:
                self.blobs[key] = base64.b64encode(zlib.compress(tensor.data)).decode()
        return {**vars(tensor), "data": key}


class _Reader:
    def __init__(self, folder: str, blobs: dict[str, str]) -> None:
        self._folder = folder
        self._blobs = {key: _inflated(text) for key, text in blobs.items()}

    def entry(self, raw: Any) -> Entry:
        return Entry(
            _a(str, raw["origin"]),
            self._call(raw["call"]),
            tuple(map(self._launch, raw["launches"])),
            tuple(map(self._stamp, raw["stamps"])),
        )

    def _launch(self, raw: Any) -> KernelLaunch:
        traits = frozenset(_a(str, trait) for trait in raw["traits"])
        launcher = None if raw["launcher"] is None else self._stamp(raw["launcher"])
        return KernelLaunch(_a(str, raw["kernel"]), traits, self._call(raw["call"]), launcher)

    def _stamp(self, raw: Any) -> Stamp:
        return Stamp(self._path(raw["file"]), _a(str, raw["function"]), _a(str, raw["digest"]))

    def _path(self, raw: Any) -> str:
        return os.path.realpath(os.path.join(self._folder, _a(str, raw)))

    def _call(self, raw: Any) -> Call | None:
        if raw is None:
            return None
        return Call(
            self._path(raw["file"]),
            _a(str, raw["function"]),
            {name: self._value(value) for name, value in raw["arguments"].items()},
            None if raw["gradients"] is None else tuple(map(self._tensor, raw["gradients"])),
            None if raw["grid"] is None else _sizes(raw["grid"]),
        )

    def _value(self, raw: Any) -> Value:
        match raw:
            case None | bool() | int() | float() | str():
                return raw
            case list():
                return [self._value(item) for item in raw]
            case {"tensor": tensor}:
                return self._tensor(tensor)
            case {"tuple": list(items)}:
                return tuple(map(self._value, items))
            case {"dict": dict(items)}:
                return {key: self._value(item) for key, item in items.items()}
            case {"float": str(text)}:
                return float(text)
            case {"descriptor": fields}:
                sizes = (_sizes(fields[key]) for key in ("shape", "strides", "block_shape"))
                return Descriptor(self._tensor(fields["base"]), *sizes)
        ((kind, name),) = raw.items()
        if kind not in ("torch.dtype", "torch.device", "triton.dtype"):
            raise ValueError(f"unknown kind of value {kind!r}")
        return Named(kind, _a(str, name))

    def _tensor(self, raw: Any) -> Tensor:
        offset, storage_size = _sizes([raw["offset"], raw["storage_size"]])
        tensor = Tensor(
            _a(str, raw["dtype"]),
            _sizes(raw["shape"]),
            _sizes(raw["strides"]),
            offset,
            None if raw["storage"] is None else _a(int, raw["storage"]),
            storage_size,
            _a(bool, raw["on_gpu"]),
            _a(bool, raw["requires_grad"]),
            None if raw["data"] is None else self._blobs[raw["data"]],
        )
        if len(tensor.shape) != len(tensor.strides) or tensor.span > _LARGEST_STORAGE:
            raise ValueError("impossible shape and strides")
        if tensor.data is not None:
            width = np.dtype(tensor.dtype).itemsize if tensor.holds_indices else -1
            if len(tensor.data) not in (width, width * tensor.span):
                raise ValueError("contents that do not fit their tensor")
        return tensor


def _a(kind: type[_T], raw: Any) -> _T:
    if type(raw) is not kind:
        raise TypeError(f"expected {kind.__name__}")
    return raw


def _sizes(raw: Any) -> tuple[int, ...]:
    sizes = tuple(_a(int, size) for size in raw)
    if not all(0 <= size <= _LARGEST_STORAGE for size in sizes):
        raise ValueError("a size is out of range")
    return sizes


def _inflated(text: str) -> bytes:
    stream = zlib.decompressobj()
    data = stream.decompress(base64.b64decode(text, validate=True), _LARGEST_BLOB)
    if not stream.eof:
        raise ValueError("contents are cut short or too large")
    return data


def journal_line(recording: Recording) -> bytes:
    return f"{json.dumps(recording.path)}\t{dumps(recording)}\n".encode()


def entries_by_file(lines: Iterable[bytes]) -> dict[str, list[Entry]]:
    """The entries in the journal lines that recording processes wrote."""
    found: dict[str, list[Entry]] = defaultdict(list)
    for each in lines:
        head, _, body = each.partition(b"\t")
        try:
            recording = loads(body, json.loads(head))
        except (Damaged, ValueError):
            continue  # its process was killed while writing it
        found[recording.path] += recording.entries
    return {path: merged(entries) for path, entries in found.items()}
