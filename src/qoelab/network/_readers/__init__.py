"""Readers of scenarios, recorded traffic and sweep directories, one module a format."""
