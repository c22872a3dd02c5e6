"""Conversion of tables to the arrays that the algorithms take."""
