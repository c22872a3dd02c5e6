"""Conversion of files and tables to arrays of votes."""
