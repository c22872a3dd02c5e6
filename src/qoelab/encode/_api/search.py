"""`search_crf`: the cheapest encode that reaches a quality."""

from collections.abc import Mapping
from pathlib import Path

from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.encode._algorithms.crf_search import create_search_space, plan_sampled_search, plan_search
from qoelab.encode._algorithms.plans import run_plan
from qoelab.encode._api.job import JobConfig, open_job
from qoelab.encode._notes import note_larger_than_source
from qoelab.encode._options import DEFAULT_CODEC, parse_heights, resolve_codec, resolve_presets, resolve_target
from qoelab.encode._readers.source import read_source
from qoelab.encode._results import CrfSearch
from qoelab.encode._storage.delivery import check_delivery, deliver_encode
from qoelab.video._shared import build_measurement_config


def search_crf(
    source: FilePath,
    *,
    reach: Mapping[str, float],
    codec: str = DEFAULT_CODEC,
    height: int | str | None = None,
    percentile: float | None = None,
    tolerance: float | None = None,
    max_bitrate_kbps: float | None = None,
    keyframe_interval: float | None = None,
    save: FilePath | None = None,
    preset: str | int | None = None,
    vmaf_model: str | None = None,
    display: str | tuple[int, int] | None = None,
    size: str | tuple[int, int] | None = None,
    pixel_format: str | None = None,
    fps: float | str | None = None,
    cache: FilePath | None = None,
    jobs: int | None = None,
) -> CrfSearch:
    """Find the constant rate factor (CRF) of the cheapest encode that reaches a quality.

    Parameters
    ----------
    source : path
        Any video file that FFmpeg reads, or raw YUV.
    reach : dict
        One of ``vmaf``, ``psnr``, ``ssim`` and ``ms_ssim`` with its value, as in ``{"vmaf": 93}``.
    codec : {"h264", "h265", "vp9", "av1"}, default "h264"
        Encoded by x264, x265, libvpx and SVT-AV1.
    height : int or str, optional
        The height of the encode, as in 720 or ``"720p"``; by default that of the source.
    percentile : float, optional
        Apply `reach` to this percentile of the frames, from 0 to 50, instead of their mean.
    tolerance : float, optional
        How far above `reach` the result may be; by default 0.5 for VMAF.
    max_bitrate_kbps : float, optional
        A cap on the mean bit rate of the video, which takes precedence over `reach`.
    keyframe_interval : float, optional
        The fixed time between keyframes in seconds; by default the encoder places them.
    save : path, optional
        Write the encode that was scored, with the source's audio, to this ``.mp4``, ``.mkv`` or ``.webm`` file.
    preset : str or int, optional
        The encoder's speed; by default ``medium`` for h264 and h265, 3 for vp9 and 8 for av1.
    vmaf_model, display, size, pixel_format, fps : optional
        As in `qoelab.video.compare`.
    cache : path, optional
        A directory that retains every encode and score, so that a stopped or repeated job reuses them.
    jobs : int, optional
        The number of workers; by default one for each core. The result does not depend on it.

    Returns
    -------
    CrfSearch
        The selected encode. If the target is out of reach, it is the best one, and ``feasible`` is false.

    Examples
    --------
    >>> from qoelab import encode
    >>> search = encode.search_crf("examples/clips/simulated.mp4", reach={"psnr": 36}, preset="veryfast")
    >>> search.feasible, search.best["psnr_y"] >= 36
    (True, True)
    """
    target = resolve_target(reach, tolerance, max_bitrate_kbps)
    resolved_codec = resolve_codec(codec)
    measurement = build_measurement_config(
        vmaf_model=vmaf_model, display=display, size=size, pixel_format=pixel_format, fps=fps
    )
    config = JobConfig(
        presets=resolve_presets([resolved_codec], preset),
        metric=target.metric,
        percentile=percentile,
        measurement=measurement,
        keyframe_interval_s=keyframe_interval,
        cache=cache,
        jobs=jobs,
    )
    notes: list[str] = []
    title = read_source(source, measurement.raw, notes)
    heights = [title.height] if height is None else parse_heights(height, "height", title.height)
    if len(heights) != 1:
        raise InputError(t"{Option('height')} must be one number, not {height!r}.")
    if save is not None:
        check_delivery(title, resolved_codec, save)

    space = create_search_space(resolved_codec, heights[0], title.height, target)
    with open_job(title, config) as job:
        plan = plan_sampled_search(space, target) if job.sample_indices else plan_search(space, target)
        outcome = run_plan(plan, job.measure_batch)
        if save is not None:
            deliver_encode(title, job.create_task(outcome.best.request).encode_path, save)
    if outcome.best.bitrate_kbps > title.bitrate_kbps:
        notes.append(note_larger_than_source(bitrate_kbps=outcome.best.bitrate_kbps, source_kbps=title.bitrate_kbps))

    origin = Provenance.from_call(
        "encode.search_crf",
        title.name,
        (title.path,),
        reach=dict(reach),
        codec=resolved_codec.name,
        height=None if height is None else heights[0],
        percentile=percentile,
        tolerance=tolerance,
        max_bitrate_kbps=max_bitrate_kbps,
        keyframe_interval=keyframe_interval,
        preset=preset,
        vmaf_model=vmaf_model,
        display=display,
        size=size,
        pixel_format=pixel_format,
        fps=fps,
    )
    return CrfSearch(
        best=job.build_record(outcome.best),
        reason=outcome.failure_reason,
        target=target,
        percentile=percentile,
        encodes=job.build_table(outcome.probes),
        job=job.summarize_work(notes),
        saved_paths=() if save is None else (Path(save),),
        notes=tuple(notes),
        origin=origin,
    )
