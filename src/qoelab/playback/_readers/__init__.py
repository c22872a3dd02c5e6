"""Reads player logs, ladders and ratings into typed arrays."""
