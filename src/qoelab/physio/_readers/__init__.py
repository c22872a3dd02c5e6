"""Recordings, tables of trials and lines of samples as typed arrays."""
