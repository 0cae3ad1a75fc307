"""Reads Triton's printed IR into a small structured form."""
