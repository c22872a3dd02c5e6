"""Conclusions, tables, figures and citations of network results. Importing the modules registers their builders."""

from qoelab.network._report import bandwidth, delivery, playout, streams, sweep, traffic

__all__ = ["bandwidth", "delivery", "playout", "streams", "sweep", "traffic"]
