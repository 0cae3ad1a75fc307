"""Fixes for bounds findings, each proven before it is offered."""
