"""A complete simulated study, from clips and networks to the settings that reach a target."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
