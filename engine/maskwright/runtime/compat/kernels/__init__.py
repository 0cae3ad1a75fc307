"""Turns calls of Triton kernels into launches."""
