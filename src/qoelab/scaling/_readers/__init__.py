"""Readers from a table of trials to arrays."""
