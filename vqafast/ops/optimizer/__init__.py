"""Gradient clipping and Adam, with weight normalisation and the 16-bit copies folded in."""
