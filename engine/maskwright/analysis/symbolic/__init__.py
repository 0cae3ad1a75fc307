"""Evaluates one lane of one program as a formula."""
