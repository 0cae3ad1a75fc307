"""Tracks what tensors hold, and computes costly contents only when they are needed."""
