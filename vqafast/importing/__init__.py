"""Turns the research code's checkpoints into runs."""
