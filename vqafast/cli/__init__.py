"""Thin commands over the Python calls."""
