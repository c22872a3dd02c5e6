"""Construction of a `Quality` from a completed measurement."""

import math

import pandas as pd

from qoelab.core.notes import Note
from qoelab.video import _notes
from qoelab.video._algorithms import ntia
from qoelab.video._algorithms.frame_metrics import convert_mse_to_psnr
from qoelab.video._algorithms.pooling import pool_frame_metrics
from qoelab.video._api.diagnostics import collect_notes
from qoelab.video._api.measurement_pass import MeasurementPass
from qoelab.video._options import METRIC_KEYS
from qoelab.video._results import Quality

_BYTES_PER_KILOBIT = 125


def build_quality(measurement: MeasurementPass) -> Quality:
    """Pool the values of `measurement`, and describe how its frames were paired."""
    config = measurement.config
    per_frame = _build_per_frame_table(measurement)
    frame_counts = _count_frames(measurement, per_frame)
    notes = collect_notes(measurement, frame_counts)
    metrics = {METRIC_KEYS[metric]: math.nan for metric in config.metrics}
    metrics |= pool_frame_metrics(per_frame, measurement.target.pixel_format)
    unmet_requirements = dict(measurement.unmet_requirements)
    vqm_parameters: dict[str, float] = {}
    if "vqm" in measurement.metrics:
        vqm_scores, vqm_parameters = _pool_vqm(measurement, notes)
        metrics |= vqm_scores
        if not vqm_scores:
            unmet_requirements["vqm"] = ("duration", ntia.SLICE_DURATION_S)
    if unmet_requirements:
        notes.append(_notes.note_omitted_metrics(requirements=unmet_requirements))
    vmaf_setup = measurement.vmaf_setup
    is_truncated = measurement.distorted.is_truncated and measurement.has_reached_end
    return Quality(
        reference=measurement.reference.name,
        distorted=measurement.distorted.name,
        metrics=metrics,
        vmaf_model=vmaf_setup.model.name if vmaf_setup else None,
        vmaf_display=vmaf_setup.size if vmaf_setup else None,
        vqm_parameters=vqm_parameters,
        per_frame=per_frame,
        pairing=frame_counts,
        video=_describe_video(measurement),
        cut_short=is_truncated or frame_counts["missing_frames"] > 0,
        thresholds=config.thresholds,
        vqm_factor=config.vqm_factor,
        worst_pictures=measurement.worst_pictures,
        notes=tuple(notes),
    )


def _build_per_frame_table(measurement: MeasurementPass) -> pd.DataFrame:
    pairs = pd.DataFrame(measurement.pairer.pairs, columns=["frame", "distorted_frame", "time_s"])
    pairs["held"] = pairs["distorted_frame"].diff().eq(0)
    pairs["frozen"] = measurement.detector.find_frozen_pairs(pairs["held"].to_numpy(bool))
    reference_columns = pairs[["frame", "time_s"]].iloc[measurement.matched_indices].reset_index(drop=True)
    pairs = pairs.iloc[measurement.scored_indices].reset_index(drop=True)
    pairs[["frame", "time_s"]] = reference_columns
    values = measurement.build_value_table()
    if "psnr" in measurement.metrics:
        peak = 2**measurement.target.pixel_format.bits - 1
        pairs["psnr_y"] = [convert_mse_to_psnr(mse, peak) for mse in values["mse_y"]]
    return pd.concat([pairs, values], axis=1)


def _count_frames(measurement: MeasurementPass, per_frame: pd.DataFrame) -> dict[str, int]:
    reference, distorted = measurement.reference, measurement.distorted
    unmatched_reference_count = 0
    unmatched_distorted_count = 0
    if measurement.has_reached_end:
        unmatched_reference_count = reference.frame_count - len(per_frame)
        unmatched_distorted_count = distorted.frame_count - per_frame["distorted_frame"].nunique()
    return {
        "offset": measurement.alignment.offset,
        "held_frames": int(per_frame["held"].sum()),
        "frozen_frames": int(per_frame["frozen"].sum()),
        "unmatched_reference_frames": unmatched_reference_count,
        "unmatched_distorted_frames": unmatched_distorted_count,
        "missing_frames": _count_missing_frames(measurement),
        "damaged_frames": len(distorted.concealed_indices) + distorted.lost_packet_count,
        "identical_frames": int((per_frame.filter(like="mse_") == 0).all(axis=1).sum()),
    }


def _count_missing_frames(measurement: MeasurementPass) -> int:
    """Count the reference frames before the start and after the end of the distorted clip.

    Frames that an explicit `offset` or the limit `frames` excludes are not missing.
    """
    if not measurement.has_reached_end:
        return 0
    pairer = measurement.pairer
    leading_count = pairer.pairs[0].reference_index if measurement.config.offset is None else 0
    trailing_count = measurement.reference.frame_count - 1 - pairer.pairs[-1].reference_index
    # A conversion to another frame rate rounds each end of the clip by up to one of its own frame intervals.
    is_rate_converted = not pairer.is_one_to_one() and pairer.fps != pairer.distorted_fps
    rounding_count = math.ceil(pairer.fps / pairer.distorted_fps) if is_rate_converted else 0
    return sum(count for count in (leading_count, trailing_count) if count > rounding_count)


def _pool_vqm(measurement: MeasurementPass, notes: list[Note]) -> tuple[dict[str, float], dict[str, float]]:
    """Return the scores and the parameters of NTIA's model, which are empty for too short a clip."""
    duration_s = len(measurement.scored_indices) / measurement.fps
    parameters = ntia.pool_slices(measurement.ntia_slices, min(duration_s, ntia.MAX_DURATION_S))
    if parameters is None:
        return {}, {}
    scores = {"vqm": parameters.pop("vqm")}
    if duration_s < ntia.MIN_VALIDATED_DURATION_S:
        notes.append(_notes.note_vqm_short_clip(duration_s=duration_s, min_duration_s=ntia.MIN_VALIDATED_DURATION_S))
    if duration_s >= ntia.MAX_DURATION_S + ntia.SLICE_DURATION_S:
        whole_clip_parameters = ntia.pool_slices(measurement.ntia_slices, duration_s)
        assert whole_clip_parameters is not None
        scores["vqm_whole"] = whole_clip_parameters["vqm"]
        notes.append(_notes.note_vqm_long_clip(max_duration_s=ntia.MAX_DURATION_S, vqm_whole=scores["vqm_whole"]))
    return scores, parameters


def _describe_video(measurement: MeasurementPass) -> dict[str, float]:
    distorted = measurement.distorted
    bitrate_kbps = math.nan
    if distorted.byte_count and len(measurement.pairer.pairs) > 1:
        bitrate_kbps = distorted.byte_count / _BYTES_PER_KILOBIT / distorted.duration_s
    return {
        "width": measurement.target.size[0],
        "height": measurement.target.size[1],
        "bits": measurement.target.pixel_format.bits,
        "fps": measurement.fps,
        "distorted_width": distorted.original_size[0],
        "distorted_height": distorted.original_size[1],
        "bitrate_kbps": bitrate_kbps,
    }
