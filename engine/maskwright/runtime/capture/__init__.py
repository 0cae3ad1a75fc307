"""Runs code written for a GPU without one, and hands over each kernel launch."""
