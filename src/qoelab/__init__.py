"""Quality of Experience: from measurements and ratings to a validated model and a plan."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
