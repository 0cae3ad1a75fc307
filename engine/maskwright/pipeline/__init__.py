"""Checks one file: finds launches, analyses them and builds the report."""
