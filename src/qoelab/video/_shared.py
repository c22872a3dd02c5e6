"""The names that other areas and the command line use, as listed in ``_shared.pyi``. Each is imported on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub("qoelab.video", __file__)
