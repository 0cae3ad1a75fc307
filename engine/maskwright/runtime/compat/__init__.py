"""The stand-ins for CUDA and for Triton's launcher, which need private names of both libraries."""
