"""The reports of encoding jobs. Importing this package registers them."""

from qoelab.encode._report import ladder, search

__all__ = ["ladder", "search"]
