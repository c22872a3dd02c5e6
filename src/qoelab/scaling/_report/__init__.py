"""The conclusions, tables, figures and method text of scaling results. Importing a module registers its reports."""

from qoelab.scaling._report import conjoint, difference, joint, pairs, planning

__all__ = ["conjoint", "difference", "joint", "pairs", "planning"]
