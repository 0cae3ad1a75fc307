"""Fixes for bounds findings, each proven before it is offered."""

from maskwright.fixes.api import for_launch, propose, widening

__all__ = ["for_launch", "propose", "widening"]
