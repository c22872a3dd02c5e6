"""Readers of stimulus lists and media files."""
