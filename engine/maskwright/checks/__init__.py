"""Turns facts about launches into findings; one file for each check."""
