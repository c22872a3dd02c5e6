"""Renderers from `qoelab.core.content` to terminal text, JSON, LaTeX, figures and HTML."""
