"""Proves the memory accesses of Triton kernels in bounds, with no GPU."""
