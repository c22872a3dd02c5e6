"""The results of encoding jobs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from qoelab.core.result import Result
from qoelab.encode._options import Target


@dataclass(frozen=True, kw_only=True)
class JobSummary:
    """How the encodes of a job were made and scored."""

    source: str
    presets: Mapping[str, str]  #: by codec
    vmaf_model: str | None
    vmaf_display: tuple[int, int] | None
    keyframe_interval: int | None  #: in frames
    sampled_fraction: float | None  #: of a long title's frames, in its estimates
    encode_count: int


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _JobResult(Result):
    job: JobSummary
    encodes: pd.DataFrame
    saved_paths: tuple[Path, ...]

    @property
    def encode_count(self) -> int:
        """The number of encodes that the result rests on, including those of samples and those from the cache."""
        return self.job.encode_count


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CrfSearch(_JobResult):
    """The result of `search_crf`.

    Attributes
    ----------
    best : dict
        ``codec``, ``width``, ``height``, ``crf``, ``bitrate_kbps`` and the metric of the selected encode.
    reason : {"quality_limit", "bitrate_cap"} or None
        Why the target was missed.
    encodes : DataFrame
        Every probe in order. ``estimated`` marks those of samples.
    saved_paths : tuple of Path
        The file that `save` wrote, if any.
    """

    best: Mapping[str, str | float]
    reason: Literal["quality_limit", "bitrate_cap"] | None
    target: Target
    percentile: float | None

    @property
    def feasible(self) -> bool:
        """Whether `best` reaches the target within the cap."""
        return self.reason is None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Ladder(_JobResult):
    """The result of `build_ladder`. In each table, ``estimated`` marks the rows that were not scored in full.

    Attributes
    ----------
    rungs : DataFrame
        ``codec``, ``width``, ``height``, ``crf``, ``bitrate_kbps``, ``vmaf`` and ``fps``, from the lowest rung up.
        `qoelab.playback.simulate` takes it as its `ladder`.
    hull, curves : DataFrame
        The estimated convex hull of each codec, and the estimated curve of each height.
    encodes : DataFrame
        Every measurement in order.
    bd_rates : DataFrame
        ``codec`` and ``bd_rate_percent`` of each hull against that of the first codec.
    fixed_rungs : DataFrame
        The estimated quality of a fixed H.264 ladder on this title. It is empty without the codec ``h264``.
    equal_quality_saving_percent, stopping_saving_percent : float or None
        The estimated savings against that ladder: by the choice of heights, and by ending at the target.
    playback : DataFrame or None
        With `traces`, the mean opinion score (``mos``) and ``data_mb`` of each candidate ladder, the best first.
    saved_paths : tuple of Path
        The files that `save` wrote, one for each rung.
    """

    rungs: pd.DataFrame
    hull: pd.DataFrame
    curves: pd.DataFrame
    bd_rates: pd.DataFrame
    fixed_rungs: pd.DataFrame
    equal_quality_saving_percent: float | None
    stopping_saving_percent: float | None
    playback: pd.DataFrame | None
    top_vmaf: float
    codecs_below_target: tuple[str, ...]

    @property
    def feasible(self) -> bool:
        """Whether the top rung of every codec reaches the target."""
        return not self.codecs_below_target
