"""The conclusions, tables and figures of each result. Importing the modules registers them."""

from qoelab.ratings._report import comparison, effects, planning, scores

__all__ = ["comparison", "effects", "planning", "scores"]
