"""The quality of one clip against its reference."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from qoelab.core.execution.parallel import count_workers
from qoelab.core.result import Provenance
from qoelab.video._api.alignment_search import AlignmentSearch
from qoelab.video._api.quality import build_quality
from qoelab.video._options import (
    DEFAULT_MAX_OFFSET,
    DEFAULT_VQM_FACTOR,
    DeinterlaceMode,
    MeasurementConfig,
    MetricsOption,
    ScoringKeywords,
    SizeOption,
    build_measurement_config,
    select_changed_keywords,
)
from qoelab.video._readers.sources import ClipSource
from qoelab.video._results import Quality


def compare(
    reference: ClipSource,
    distorted: ClipSource,
    *,
    metrics: MetricsOption | None = None,
    vmaf_model: str | None = None,
    display: SizeOption | None = None,
    fail_below: Mapping[str, float] | None = None,
    offset: int | None = None,
    max_offset: int = DEFAULT_MAX_OFFSET,
    by_index: bool = False,
    skip_held: bool = False,
    keep_bars: bool = False,
    deinterlace: DeinterlaceMode | None = None,
    frames: int | None = None,
    size: SizeOption | None = None,
    pixel_format: str | None = None,
    fps: float | str | None = None,
    bits: int | None = None,
    vqm_factor: float = DEFAULT_VQM_FACTOR,
    jobs: int | None = None,
) -> Quality:
    """Score a clip or a picture against its reference, on the frames that a viewer would have seen.

    Parameters
    ----------
    reference, distorted : path or array
        Any file that FFmpeg reads, or raw YUV. An array has the shape (frames, rows, columns), with a last axis of 3
        for RGB. A tuple holds Y, Cb and Cr arrays.
    metrics : str or list of str, optional
        Any of ``psnr``, ``ssim``, ``ms_ssim``, ``vqm``, ``vqm_dct``, ``vmaf`` and ``siti``; by default all.
    vmaf_model : str, optional
        ``4k``, ``phone``, ``neg``, ``4k_neg``, ``v1``, ``v1_4k``, ``v1_phone``, ``v1_hfr``, or the name of a model in
        libvmaf. The default is ``vmaf_v0.6.1``, and ``vmaf_4k_v0.6.1`` for a reference above 1440p.
    display : "native", str or (int, int), optional
        The display that both clips are scaled to fit for VMAF, as in ``"1280x720"``. By default it is the one that
        the model assumes. ``"native"`` is the size of the reference, and gives the value of FFmpeg's filter.
    fail_below : dict, optional
        Minimum values, as in ``{"vmaf": 93}``. `Quality.has_failures` is true if the clip misses one or is cut short.
    offset : int, optional
        Distorted frame j shows reference frame j + `offset`. By default the offset, and whether to pair frames by
        index, are detected from the pictures. Any value, including 0, disables both.
    max_offset : int, default 60
        The largest offset that is detected, in frames.
    by_index : bool, default False
        Pair frames by index, and ignore their timestamps.
    skip_held : bool, default False
        Score only the frames that the distorted clip kept, so that a lower frame rate is not penalized.
    keep_bars : bool, default False
        Never crop black bars. By default they are cropped if that halves the median error.
    deinterlace : {"field", "bwdif", "yadif"}, optional
        Compare only the lines of the first field, or deinterlace the interlaced clip with that FFmpeg filter.
    frames : int, optional
        Score only this many frames from the start.
    size : str or (int, int), optional
        The frame size of raw YUV whose name does not state it, as in ``"1920x1080"``.
    pixel_format : str, optional
        The pixel format of raw YUV, as in ``"yuv420p10le"``.
    fps : float or str, optional
        The frame rate of raw YUV, bare streams, pictures and arrays, as in ``"30000/1001"``.
    bits : int, optional
        The bit depth of arrays that are not ``uint8``.
    vqm_factor : float, default 10
        The factor by which the DCT VQM is multiplied for its MOS band.
    jobs : int, optional
        The number of threads; by default one for each core.

    Returns
    -------
    Quality
        The pooled and the per-frame metrics, and how the frames were paired.

    Examples
    --------
    >>> from qoelab import video
    >>> quality = video.compare("examples/clips/simulated.mp4", "examples/clips/slow_39.mp4", metrics="psnr,ssim")
    >>> 20 < quality.metrics["psnr_y"] < 40
    True
    >>> quality.pairing["offset"], quality.cut_short
    (0, False)
    """
    options = ScoringKeywords(
        metrics=metrics,
        vmaf_model=vmaf_model,
        display=display,
        fail_below=fail_below,
        offset=offset,
        max_offset=max_offset,
        by_index=by_index,
        skip_held=skip_held,
        keep_bars=keep_bars,
        deinterlace=deinterlace,
        frames=frames,
        size=size,
        pixel_format=pixel_format,
        fps=fps,
        bits=bits,
        vqm_factor=vqm_factor,
    )
    search = AlignmentSearch(reference, distorted, build_measurement_config(**options), count_workers(jobs))
    quality = build_quality(search.measure_clips())
    paths = tuple(Path(source).absolute() for source in (reference, distorted) if isinstance(source, str | os.PathLike))
    origin = Provenance.from_call(
        "video.compare", quality.reference, paths, distorted=quality.distorted, **select_changed_keywords(options)
    )
    return replace(quality, origin=origin)


def score_clip_pair(
    reference: ClipSource, distorted: ClipSource, config: MeasurementConfig, worker_count: int
) -> Quality:
    """Score frames that were derived from `reference` without any change of geometry, so that no bars are cropped."""
    search = AlignmentSearch(reference, distorted, replace(config, keep_bars=True), worker_count)
    return build_quality(search.measure_clips())
