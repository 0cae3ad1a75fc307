"""Errors that the stand-ins raise into users' code. Importing this needs no torch."""


class UnknownValue(RuntimeError):
    """Host code needs a tensor's values, and they cannot be had."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"this line needs the values of a tensor, but they {reason}")


class ForeignInternals(RuntimeError):
    """Generated code relies on internals that the installed torch does not have."""
