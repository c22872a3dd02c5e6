"""Video over a network: a packet simulator, the path from encoder to received clip, sweeps, and recorded traffic."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
