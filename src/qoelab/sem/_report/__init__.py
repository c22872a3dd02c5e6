"""The conclusion, tables, figures and method text of each result. Importing a module registers its report."""

from qoelab.sem._report import comparison, direction, fit, mse_rule, prediction, simulation

__all__ = ["comparison", "direction", "fit", "mse_rule", "prediction", "simulation"]
