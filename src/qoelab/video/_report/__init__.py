"""The conclusions, tables, figures and citations of video results. Importing a module registers its report."""

from qoelab.video._report import bands, batch, bd_rate, quality

__all__ = ["bands", "batch", "bd_rate", "quality"]
