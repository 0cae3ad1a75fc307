"""Evaluates one launch exactly, for all programs, iterations and lanes at once."""
