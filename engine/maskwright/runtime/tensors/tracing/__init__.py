"""Follows sizes through host code, so that each integer of a launch has an origin."""
