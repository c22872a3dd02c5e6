"""The results of the video area."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from qoelab.core.result import Result
from qoelab.video._algorithms.bands import compute_bands
from qoelab.video._algorithms.picture import PicturePair
from qoelab.video._algorithms.runs import find_runs
from qoelab.video._options import FrameSize


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Quality(Result):
    """The metrics of a clip.

    Attributes
    ----------
    metrics : dict
        ``psnr_y``, ``ssim_y``, ``ms_ssim``, ``vqm``, ``vqm_dct``, ``vmaf`` and their variants; NaN if left out.
    vmaf_model : str or None
        The name of the VMAF model, if VMAF was computed.
    vmaf_display : (int, int) or None
        The width and height at which VMAF was computed.
    vqm_parameters : dict
        The seven parameters of NTIA's model, before weighting.
    per_frame : DataFrame
        For each reference ``frame``: the ``distorted_frame`` on screen, whether that was ``held`` or ``frozen``, and
        the per-frame metrics.
    pairing : dict
        The ``offset``, and the numbers of held, frozen, unmatched, missing, damaged and identical frames.
    video : dict
        ``width``, ``height``, ``bits`` and ``fps`` as scored, and the distorted clip's own ``distorted_width``,
        ``distorted_height`` and ``bitrate_kbps``.
    cut_short : bool
        Whether the distorted file is truncated, or lacks the start or the end of the reference.
    thresholds : dict
        The minimum value of each metric in `fail_below`.
    """

    reference: str
    distorted: str
    metrics: dict[str, float]
    vmaf_model: str | None
    vmaf_display: FrameSize | None
    vqm_parameters: dict[str, float]
    per_frame: pd.DataFrame
    pairing: dict[str, int]
    video: dict[str, float]
    cut_short: bool
    thresholds: Mapping[str, float]
    vqm_factor: float
    worst_pictures: dict[int, PicturePair]  #: by row of `per_frame`

    @property
    def frames(self) -> int:
        """The number of frame pairs that were scored."""
        return len(self.per_frame)

    @property
    def identical(self) -> bool:
        """Whether both clips are whole and have the same pictures."""
        has_unmatched_frames = self.pairing["unmatched_reference_frames"] or self.pairing["unmatched_distorted_frames"]
        return self.pairing["identical_frames"] == self.frames and not has_unmatched_frames and not self.cut_short

    @property
    def failed_metrics(self) -> list[str]:
        """The metrics of `thresholds` that are below their threshold or could not be computed."""
        return [key for key, threshold in self.thresholds.items() if not self.metrics.get(key, math.nan) >= threshold]

    @property
    def has_failures(self) -> bool:
        """Whether there are `thresholds`, and the clip misses one or is cut short."""
        return bool(self.thresholds) and (self.cut_short or bool(self.failed_metrics))

    @property
    def bands(self) -> dict[str, float]:
        """The MOS bands of Botia and others (2016), and their mean. They are a convention, not ratings."""
        metric_values = {
            "psnr": self.metrics.get("psnr_y", math.nan),
            "ssim": self.metrics.get("ssim_y", math.nan),
            "vqm": self.metrics.get("vqm_dct", math.nan) * self.vqm_factor,
        }
        bands = compute_bands({metric: np.array([value]) for metric, value in metric_values.items()})
        return {name: float(values[0]) for name, values in bands.items()}

    @property
    def freezes(self) -> pd.DataFrame:
        """The first ``frame``, ``start_s`` and ``duration_s`` of each interval in which the picture was frozen."""
        frame_indices = self.per_frame["frame"].to_numpy()
        times_s = self.per_frame["time_s"].to_numpy()
        records = [
            (frame_indices[start], times_s[start], (end - start) / self.video["fps"])
            for start, end in find_runs(self.per_frame["frozen"].to_numpy(bool))
        ]
        return pd.DataFrame(records, columns=["frame", "start_s", "duration_s"])

    def row(self) -> dict[str, object]:
        """Return all values as one table row. An infinite PSNR is NaN there, since spreadsheets have no infinity."""
        row: dict[str, object] = {"stimulus": Path(self.distorted).stem, "content": Path(self.reference).stem}
        row |= {name: value if math.isfinite(value) else math.nan for name, value in self.metrics.items()}
        if self.vmaf_display:
            row |= {"vmaf_model": self.vmaf_model, "vmaf_display": "{}x{}".format(*self.vmaf_display)}
        row |= {f"vqm_{name}": value for name, value in self.vqm_parameters.items()}
        row |= {**self.bands, **self.video, "frames": self.frames, **self.pairing, "cut_short": self.cut_short}
        if self.thresholds:
            row["passed"] = not self.has_failures
        return row


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Batch(Result):
    """The metrics of many clips.

    Attributes
    ----------
    clips : DataFrame
        ``stimulus``, ``content``, the columns of the input table, all values, and the ``error`` of a pair that failed.
    results : list of Quality or None
        The result of each row, or None where it failed.
    """

    clips: pd.DataFrame
    results: list[Quality | None]
    errors: Mapping[int, str] = field(default_factory=dict)  #: by row, with their parameter references

    @property
    def scored_results(self) -> list[tuple[str, Quality]]:
        """The stimulus and the result of each row that was scored."""
        rows = zip(self.clips["stimulus"], self.results, strict=True)
        return [(stimulus, quality) for stimulus, quality in rows if quality is not None]

    @property
    def has_failures(self) -> bool:
        """Whether a pair could not be scored, or failed `fail_below`."""
        return any(quality is None or quality.has_failures for quality in self.results)

    @cached_property
    def per_frame(self) -> pd.DataFrame:
        """The per-frame tables of all clips, concatenated, with a ``stimulus`` column."""
        tables = [quality.per_frame for _, quality in self.scored_results]
        stimuli = [stimulus for stimulus, _ in self.scored_results]
        combined = pd.concat(tables, keys=stimuli, names=["stimulus", "row"])
        return combined.reset_index("stimulus").reset_index(drop=True)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Bands(Result):
    """Metrics as bands of the mean opinion score (MOS).

    Attributes
    ----------
    rows : DataFrame
        The table with ``band_psnr``, ``band_ssim``, ``band_vqm`` and ``band_mean``.
    """

    rows: pd.DataFrame
    metric_columns: dict[str, str]  #: the column that was used for each of psnr, ssim and vqm


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BdRate(Result):
    """Encodings compared with an anchor.

    Attributes
    ----------
    by_content : DataFrame
        ``bd_rate_percent`` (below 0 saves bits), ``bd_quality`` (the mean change of the metric at equal rate), and the
        ``overlap`` of the two quality ranges.
    curves : DataFrame
        The ``rate`` and ``quality`` of each point, and whether it was ``used``.
    """

    by_content: pd.DataFrame
    curves: pd.DataFrame
    anchor: str
    metric: str
    rate: str
    method: str

    @property
    def encodings(self) -> pd.DataFrame:
        """The mean over ``contents`` for each encoding, with the ``lowest`` and the ``highest`` BD-rate."""
        summary = self.by_content.groupby("encoding", sort=False).agg(
            bd_rate_percent=("bd_rate_percent", "mean"),
            lowest=("bd_rate_percent", "min"),
            highest=("bd_rate_percent", "max"),
            contents=("bd_rate_percent", "count"),
            bd_quality=("bd_quality", "mean"),
        )
        return summary.reset_index()
