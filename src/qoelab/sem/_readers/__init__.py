"""Readers that convert model texts and tables of answers to arrays."""
