"""Runs single programs on made-up data, to see where certain lanes' values go."""
