"""Ratings: from votes to scores with confidence intervals, differences between conditions, and effects of factors."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
