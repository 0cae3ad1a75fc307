"""A call with its sizes as symbols: the calls like it, and which of them fit their kernels."""
