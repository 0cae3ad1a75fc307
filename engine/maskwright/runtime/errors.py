"""Errors that the stand-ins raise into users' code. Importing this needs no torch."""

from maskwright.model.reasons import Reason


class UnknownValue(RuntimeError):
    """Host code needs a tensor's values, and they cannot be had."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(f"this line needs the values of a tensor, but they {reason}")
        self.reason = reason


class ForeignInternals(RuntimeError):
    """Generated code relies on internals that the installed torch does not have."""


class ForeignOption(KeyError):
    """A launch passes an option that only another vendor's GPUs take."""


class Unusable(Exception):
    """This Python environment cannot run a check. The message is for users."""


class BadArguments(TypeError):
    """The arguments of a launch, or of a call in a kernel, do not match the parameters."""


BadArguments.__name__ = BadArguments.__qualname__ = "TypeError"  # as Triton's own is shown
