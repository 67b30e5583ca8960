"""Compares finished runs, as tables and as one self-contained page."""
