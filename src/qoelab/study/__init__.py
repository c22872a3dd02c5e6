"""Subjective tests in the browser, in a lab or a crowd, from one TOML file."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
