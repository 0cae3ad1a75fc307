"""Checks one file, stage by stage. All of a check's mutable state is here."""
