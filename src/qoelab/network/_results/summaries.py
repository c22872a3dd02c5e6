"""The results that consist of finished tables."""

from dataclasses import dataclass

import pandas as pd

from qoelab.core.bandwidth import Trace
from qoelab.core.result import Result


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sweep(Result):
    """The runs of a sweep.

    Attributes
    ----------
    runs : DataFrame
        ``stimulus``, ``content``, ``condition``, each axis, and the values of `Delivery.row`. With ``received``,
        ``file`` is the absolute path of the received clip.
    """

    runs: pd.DataFrame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Playout(Result):
    """Media after a playout buffer.

    Attributes
    ----------
    media : DataFrame
        For each ``scheme``, ``buffer_ms`` and ``flow``: the ``slice_arrival_ratio``, the fractions ``units_late`` and
        ``units_dropped``, the mean ``output_delay_ms``, and its ``skew_ms`` against the video's.
    """

    media: pd.DataFrame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Streams(Result):
    """The RTP streams of a capture.

    Attributes
    ----------
    streams : DataFrame
        For each stream: ``packets``, ``lost`` as RFC 3550 counts it (duplicates offset it), ``missing`` sequence
        numbers and their fraction ``loss``, ``duplicates``, ``reordered``, ``frames``, and the RFC's jitter.
    packets : DataFrame
        For each received packet: its ``stream``, counted from 1, its extended sequence number ``packet``,
        ``arrival_s``, ``size_bytes`` and the running ``jitter_ms``.
    """

    streams: pd.DataFrame
    packets: pd.DataFrame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Bandwidth(Result, Trace):
    """The rate of a link over time.

    Attributes
    ----------
    ends, rates : ndarray
        Each rate, in bit/s, holds until the corresponding end, in seconds.
    """
