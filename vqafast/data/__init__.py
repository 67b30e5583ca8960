"""Readers of users' files, the prepared dataset, and batches of it."""
