"""Encoder settings that reach a quality: the constant rate factor (CRF) of an encode, and bitrate ladders."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
