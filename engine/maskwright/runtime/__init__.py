"""Runs users' GPU code on the CPU, and hands over each kernel launch."""
