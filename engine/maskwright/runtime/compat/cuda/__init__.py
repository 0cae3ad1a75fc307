"""A stand-in for CUDA that keeps its tensors in CPU memory."""
