"""Calls and launches as plain data: taken from a real run, kept in files, and made again.

The recorder runs inside users' programs, so this package needs only torch, triton and numpy.
"""

from maskwright.recording.command import record_command

__all__ = ["record_command"]
