"""Quality of Experience from EEG, ECG and breathing, evaluated on held-out subjects. It needs the ``physio`` extra."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
