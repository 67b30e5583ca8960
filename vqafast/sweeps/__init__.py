"""Trains each row of one of the papers' tables, and reports them."""
