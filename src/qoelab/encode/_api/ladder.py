"""`build_ladder`: the per-title bitrate ladder of each codec."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import parse_name_list
from qoelab.core.io.files import FilePath, check_output_directory, create_directory
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.validation import check_integer_range, check_number_range
from qoelab.encode._algorithms.fixed_ladder import FixedComparison, compare_fixed_ladder
from qoelab.encode._algorithms.hull import estimate_hull, limit_levels, select_default_heights
from qoelab.encode._algorithms.ladder import TOP_RUNG_TOLERANCE, LadderOutcome, plan_ladder
from qoelab.encode._algorithms.plans import Measurement, Request, merge_plans, run_plan
from qoelab.encode._algorithms.surface import Domain, Surface
from qoelab.encode._api.job import Job, JobConfig, open_job
from qoelab.encode._api.traces import TracesOption, check_traces, rank_ladders
from qoelab.encode._notes import note_fewer_rungs
from qoelab.encode._options import (
    CODECS,
    DEFAULT_CODEC,
    DEFAULT_KEYFRAME_INTERVAL_S,
    DEFAULT_MIN_VMAF,
    DEFAULT_RUNG_COUNT,
    DEFAULT_TOP_VMAF,
    ESTIMATE_FRAME_STEP,
    MAX_RUNG_COUNT,
    METRICS,
    Codec,
    HeightsOption,
    parse_heights,
    resolve_codec,
    resolve_presets,
    resolve_target,
)
from qoelab.encode._readers.source import Source, read_source
from qoelab.encode._results import Ladder
from qoelab.encode._storage.delivery import check_metadata, deliver_encode, select_extension
from qoelab.video._shared import build_measurement_config

_HULL_POINT_COUNT = 21
_CURVE_POINT_COUNT = 12


def build_ladder(
    source: FilePath,
    *,
    codec: str | Sequence[str] = DEFAULT_CODEC,
    heights: HeightsOption | None = None,
    reach: Mapping[str, float] | None = None,
    min_vmaf: float | None = None,
    rungs: int = DEFAULT_RUNG_COUNT,
    estimate: bool = False,
    keyframe_interval: float = DEFAULT_KEYFRAME_INTERVAL_S,
    traces: TracesOption | None = None,
    save: FilePath | None = None,
    preset: str | int | None = None,
    vmaf_model: str | None = None,
    display: str | tuple[int, int] | None = None,
    size: str | tuple[int, int] | None = None,
    pixel_format: str | None = None,
    fps: float | str | None = None,
    cache: FilePath | None = None,
    jobs: int | None = None,
) -> Ladder:
    """Build a per-title bitrate ladder: rungs at even steps of VMAF, each at the height that needs the fewest bits.

    Parameters
    ----------
    source : path
        Any video file that FFmpeg reads, or raw YUV.
    codec : str or list of str, default "h264"
        Any of ``h264``, ``h265``, ``vp9`` and ``av1``. Each gets its own ladder.
    heights : list of int, optional
        The heights to choose from; by default 1, 2/3, 1/2, 1/3 and 1/4 of the source's.
    reach : dict, optional
        The VMAF of the top rung; by default ``{"vmaf": 95}``.
    min_vmaf : float, optional
        The VMAF of the lowest rung; by default 45, or half of `reach` if that is less.
    rungs : int, default 6
        The number of rungs of each codec.
    estimate : bool, default False
        Stop once the hull is known, and predict the rungs instead of encoding them.
    keyframe_interval : float, default 2
        The time between keyframes in seconds. They fall on the same frames in every rung.
    traces : path, DataFrame, number, or a list of them, optional
        Bandwidth traces, as in `qoelab.playback.simulate`, on which the ladders are ranked.
    save : path, optional
        A directory into which each rung is written as it was scored, with the source's audio.
    preset : str or int, optional
        As in `search_crf`; with several codecs, one for each, as in ``"slow,6"``.
    vmaf_model, display, size, pixel_format, fps, cache, jobs : optional
        As in `search_crf`.

    Returns
    -------
    Ladder
        The rungs, the hull of each codec, and the savings against a fixed ladder.

    Examples
    --------
    >>> from qoelab import encode
    >>> clip = "examples/clips/simulated.mp4"
    >>> ladder = encode.build_ladder(clip, heights=[88, 176], rungs=2, preset="veryfast", display="native")
    >>> len(ladder.rungs), ladder.feasible
    (2, True)
    """
    levels = _build_levels(reach, min_vmaf, rungs)
    codecs = list(dict.fromkeys(resolve_codec(name) for name in parse_name_list(codec) or [""]))
    measurement = build_measurement_config(
        vmaf_model=vmaf_model, display=display, size=size, pixel_format=pixel_format, fps=fps
    )
    config = JobConfig(
        presets=resolve_presets(codecs, preset),
        metric=METRICS["vmaf"],
        measurement=measurement,
        keyframe_interval_s=keyframe_interval or 0,
        estimate_frame_step=ESTIMATE_FRAME_STEP,
        cache=cache,
        jobs=jobs,
    )
    notes: list[str] = []
    title = read_source(source, measurement.raw, notes)
    candidate_heights = select_default_heights(title.width, title.height)
    if heights is not None:
        candidate_heights = parse_heights(heights, "heights", title.height)
    if save is not None:
        _check_save_directory(title, codecs, save, is_estimate=estimate)
    trace_paths = () if traces is None else check_traces(traces)

    domains = [Domain(codec, tuple(candidate_heights), title.height) for codec in codecs]
    with open_job(title, config) as job:
        plans = [plan_ladder(domain, levels, is_estimate=estimate) for domain in domains]
        outcomes = dict(zip(codecs, run_plan(merge_plans(plans), job.measure_batch), strict=True))
        all_rungs = [rung for outcome in outcomes.values() for rung in outcome.rungs]
        saved_paths = () if save is None else _save_rungs(job, all_rungs, save)

    origin = Provenance.from_call(
        "encode.build_ladder",
        title.name,
        (title.path, *trace_paths),
        codec=[codec.name for codec in codecs],
        heights=candidate_heights,
        reach=reach,
        min_vmaf=min_vmaf,
        rungs=rungs,
        estimate=estimate or None,
        keyframe_interval=keyframe_interval,
        traces=traces,
        preset=preset,
        vmaf_model=vmaf_model,
        display=display,
        size=size,
        pixel_format=pixel_format,
        fps=fps,
    )
    return _build_result(job, outcomes, levels, traces, saved_paths, notes, origin)


def _build_levels(reach: Mapping[str, float] | None, min_vmaf: float | None, rung_count: int) -> FloatArray:
    """Validate the options, and return the VMAF of each rung in increasing order."""
    target = resolve_target({"vmaf": DEFAULT_TOP_VMAF} if reach is None else reach)
    if target.metric.name != "vmaf":
        raise InputError(t"The rungs of a ladder are steps of VMAF. Set {Option('reach', {'vmaf': 95})}.")
    check_integer_range(rung_count, "rungs", 2, MAX_RUNG_COUNT)
    if min_vmaf is None:
        min_vmaf = min(DEFAULT_MIN_VMAF, target.value / 2)
    check_number_range(min_vmaf, "min_vmaf", 0, target.value - 1)
    return np.linspace(min_vmaf, target.value, rung_count)


def _check_save_directory(source: Source, codecs: list[Codec], directory: FilePath, *, is_estimate: bool) -> None:
    if is_estimate:
        raise InputError(
            t"With {Option('estimate')}, no rung is encoded for {Option('save')}. Leave one of them unset."
        )
    check_output_directory(directory)
    select_extension(source)
    for codec in codecs:
        check_metadata(source, codec)


def _save_rungs(job: Job, rungs: list[Measurement], directory: FilePath) -> tuple[Path, ...]:
    extension = select_extension(job.source)
    paths = []
    for rung in rungs:
        request = rung.request
        name = f"{job.source.path.stem}_{request.codec.name}_{request.height}p_crf{request.crf:g}{extension}"
        paths.append(create_directory(directory) / name)
        deliver_encode(job.source, job.create_task(request).encode_path, paths[-1])
    return tuple(paths)


def _build_result(
    job: Job,
    outcomes: Mapping[Codec, LadderOutcome],
    levels: FloatArray,
    traces: TracesOption | None,
    saved_paths: tuple[Path, ...],
    notes: list[str],
    origin: Provenance,
) -> Ladder:
    fps = float(job.source.frame_rate)
    rungs = job.build_table(rung for outcome in outcomes.values() for rung in outcome.rungs).assign(fps=fps)
    hull_levels = np.linspace(levels[0], levels[-1], _HULL_POINT_COUNT)
    surfaces = [outcome.surface for outcome in outcomes.values()]
    hull = job.build_table(
        point for surface in surfaces for point in estimate_hull(surface, limit_levels(surface, hull_levels))
    )
    fixed = _compare_h264_ladder(outcomes)
    fixed_rungs = job.build_table(fixed.rungs).assign(fps=fps) if fixed else rungs.iloc[:0]
    notes += [
        note_fewer_rungs(codec=codec.name, rung_count=len(outcome.rungs), requested_count=len(levels))
        for codec, outcome in outcomes.items()
        if len(outcome.rungs) < len(levels)
    ]
    playback = None if traces is None else rank_ladders(traces, rungs, fixed_rungs, notes)
    return Ladder(
        rungs=rungs.assign(file=list(map(os.fspath, saved_paths))) if saved_paths else rungs,
        hull=hull,
        curves=job.build_table(point for surface in surfaces for point in _estimate_curves(surface, levels)),
        encodes=job.build_table(job.measurements.values()),
        bd_rates=_compute_bd_rates(hull),
        fixed_rungs=fixed_rungs,
        equal_quality_saving_percent=100 * fixed.equal_quality_saving if fixed else None,
        stopping_saving_percent=100 * fixed.stopping_saving if fixed else None,
        playback=playback,
        top_vmaf=float(levels[-1]),
        codecs_below_target=tuple(
            codec.name for codec, outcome in outcomes.items() if _is_below_target(outcome.rungs[-1], levels[-1])
        ),
        job=job.summarize_work(notes),
        saved_paths=saved_paths,
        notes=tuple(notes),
        origin=origin,
    )


def _is_below_target(top_rung: Measurement, top_vmaf: float) -> bool:
    # The CRF of a predicted rung is rounded to the nearest step, which may be on either side of the target.
    margin = TOP_RUNG_TOLERANCE if top_rung.request.is_estimate else 0
    return top_rung.quality < top_vmaf - margin


def _compare_h264_ladder(outcomes: Mapping[Codec, LadderOutcome]) -> FixedComparison | None:
    outcome = outcomes.get(CODECS["h264"])
    return compare_fixed_ladder(outcome.surface, outcome.rungs[-1]) if outcome else None


def _estimate_curves(surface: Surface, levels: FloatArray) -> list[Measurement]:
    """Predict points along the curve of each height, over the ladder's range of VMAF."""
    points = []
    codec = surface.domain.codec
    for height in surface.domain.heights:
        curve = surface.predict_curve(height)
        crfs = np.linspace(curve.find_crf(levels[0]), curve.find_crf(levels[-1]), _CURVE_POINT_COUNT)
        for crf in dict.fromkeys(map(codec.round_crf, crfs)):
            points.append(Measurement(Request(codec, height, crf, is_estimate=True), *curve.predict_point(crf)))
    return points


def _compute_bd_rates(hull: pd.DataFrame) -> pd.DataFrame:
    """Compare the hull of each codec with that of the first. The BD-rate is NaN where they share no quality."""
    anchor, *other_hulls = [points for _, points in hull.groupby("codec", sort=False)]
    records = [(points["codec"].iloc[0], _compare_hulls(anchor, points)) for points in other_hulls]
    return pd.DataFrame(records, columns=["codec", "bd_rate_percent"])


def _compare_hulls(anchor: pd.DataFrame, hull: pd.DataFrame) -> float:
    from qoelab.video._shared import build_curve, compare_curves

    if min(len(anchor), len(hull)) < 2:
        return np.nan
    columns = {"bitrate_kbps": "rate", "vmaf": "quality"}
    anchor_curve, curve = (build_curve(points.rename(columns=columns), 1) for points in (anchor, hull))
    return compare_curves(anchor_curve, curve, "pchip").rate_percent
