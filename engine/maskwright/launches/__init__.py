"""Causes the launches of a file's kernels: by examples, scripts, recordings, tests or guesses."""
