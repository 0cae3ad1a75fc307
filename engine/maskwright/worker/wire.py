"""The messages between the client, the warm process and its children. None is a pickle."""

import socket
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple, TypeVar

from cattrs.preconf.json import make_converter

HEADER = struct.Struct("!BII")  # kind, ticket, length of the body

T = TypeVar("T")

_converter = make_converter()


class Kind(IntEnum):
    # Towards the children
    JOB = 1  # a Job
    CANCEL = 2
    # Between the warm process and a child, either way
    MEMO = 3  # the key, a zero byte, the value
    # From a child to the warm process
    PROGRESS = 4  # the stage; sent when the stage or the activity changes
    IMPORTED = 5  # names of installed modules
    # Towards the client
    REPORT = 6  # a Report; the one whose stage is "done" ends the check
    STOPPED = 7  # a Stop; ends the check
    READY = 8
    UNUSABLE = 9  # why the worker cannot start


class Message(NamedTuple):
    kind: Kind
    ticket: int = 0  # the check that it belongs to
    body: bytes = b""

    def packed(self) -> bytes:
        return HEADER.pack(self.kind, self.ticket, len(self.body)) + self.body


@dataclass(frozen=True)
class Stop:
    """How a check ended without its last report."""

    cause: Literal["timeout", "memory", "signal", "exit", "internal", "unusable"]
    detail: str = ""
    stack: str = ""  # as faulthandler writes it


def encode(value: object) -> bytes:
    return _converter.dumps(value, default=_plain_number).encode()


def decode(body: bytes, kind: type[T]) -> T:
    return _converter.loads(body, kind)


def _plain_number(value: object) -> object:
    if item := getattr(value, "item", None):  # a NumPy scalar
        return item()
    raise TypeError(f"cannot send {value!r}")


def memo_message(key: str, value: bytes) -> Message:
    return Message(Kind.MEMO, body=key.encode("utf-8", "surrogatepass") + b"\0" + value)


def memo_entry(message: Message) -> tuple[str, bytes]:
    key, _, value = message.body.partition(b"\0")
    return key.decode("utf-8", "surrogatepass"), value


class Channel:
    """One end of a blocking socket."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._received = bytearray()

    def send(self, *messages: Message) -> None:
        self.socket.sendall(b"".join(message.packed() for message in messages))

    def receive(self) -> list[Message]:
        """Read once, and give the messages that this completes. Raises EOFError."""
        try:
            data = self.socket.recv(1 << 18)
        except ConnectionError:
            data = b""
        if not data:
            raise EOFError
        self._received += data
        messages = []
        while len(self._received) >= HEADER.size:
            kind, ticket, length = HEADER.unpack_from(self._received)
            end = HEADER.size + length
            if len(self._received) < end:
                break
            messages.append(Message(Kind(kind), ticket, bytes(self._received[HEADER.size : end])))
            del self._received[:end]
        return messages
