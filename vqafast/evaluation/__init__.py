"""The official metric, and the evaluation of trained runs."""
