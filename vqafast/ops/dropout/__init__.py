"""Dropout from the counter-based generator."""
