"""`maskwright verify`: what a GPU wrote, held against what the engine computes."""
