"""The conclusions, tables, figures and method text of each result. Importing a module registers its reports."""

from qoelab.predict._report import compare, export, fit, holdout, plan, posterior, score, validate

__all__ = ["compare", "export", "fit", "holdout", "plan", "posterior", "score", "validate"]
