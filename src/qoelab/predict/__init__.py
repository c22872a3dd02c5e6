"""From measurements to MOS: fit a model, validate it, score new rows, and plan settings."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
