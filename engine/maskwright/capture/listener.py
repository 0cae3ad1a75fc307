"""Who is told what the user's code does."""

from typing import Protocol

from maskwright.launch import CompileFailure, KernelId, Launch, Place


class Listener(Protocol):
    """Its methods are called from inside the user's code, which waits for them."""

    def wants(self, kernel: KernelId) -> bool:
        """Whether launches of this kernel should be lowered and handed over."""

    def launched(self, launch: Launch) -> None: ...

    def refused(self, kernel: KernelId, failure: CompileFailure, config: str) -> None:
        """The kernel does not compile. The user's code goes on, with its results unknown."""

    def blocked(self, what: str, place: Place | None) -> None:
        """`what` is a sentence for users. File changes are skipped; other attempts raise."""


class CheckListener(Listener, Protocol):
    """The listener with which a session begins."""

    def shortened(self, message: str, place: Place | None) -> None:
        """A loop that only repeated the same launches was ended early."""
