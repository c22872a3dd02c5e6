"""The conclusions, tables and figures of each result. Importing a module registers its report."""

from qoelab.physio._report import ablation, evaluation, features, scores, simulation

__all__ = ["ablation", "evaluation", "features", "scores", "simulation"]
