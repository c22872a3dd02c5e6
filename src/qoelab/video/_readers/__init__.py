"""Readers of clips, arrays, tables of pairs and metric logs."""
