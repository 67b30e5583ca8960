"""MSCD's read-out."""
