"""Parsers that turn the content of a file into a `Table`, one module for each file format."""
