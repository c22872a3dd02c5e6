"""Scores features with the built-in model or the user's own, and calibrates the scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_count
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.tables.read import from_frame
from qoelab.core.tables.table import Table, format_flagged_names
from qoelab.playback import _notes
from qoelab.playback._algorithms.calibration import MIN_RATING_COUNT, Calibration, fit_calibration
from qoelab.playback._algorithms.features import STALL_FEATURES
from qoelab.playback._algorithms.formula import INTERVAL_HALF_WIDTH, MOS_SCALE, RATED_DURATIONS_S, compute_mos
from qoelab.playback._algorithms.groups import LOSS_COLUMNS
from qoelab.playback._algorithms.playbacks import Outcome
from qoelab.playback._readers.coefficients import read_fitted_formula
from qoelab.playback._readers.ratings import read_ratings
from qoelab.playback._readers.stall_tables import match_names
from qoelab.playback._results import Features, Scorer, Scores, UserModel

if TYPE_CHECKING:
    from qoelab import predict

type ModelSource = predict.Model | predict.Fit | FilePath


@dataclass(frozen=True, eq=False)
class Prediction:
    """The columns that a model adds to the table of playbacks."""

    rows: pd.DataFrame
    scorer: Scorer
    notes: list[str]
    paths: tuple[Path, ...] = ()


def predict_scores(features: Features, model: ModelSource | None) -> Prediction:
    """Score each playback. A failed start has the lowest score, and an exit before the start has none."""
    prediction = _predict_with_formula(features) if model is None else _predict_with_user_model(features, model)
    rows = _override_unstarted(prediction.rows, features, prediction.scorer.scale)
    if rows["mos"].isna().all():
        if (features.terms["outcome"] == Outcome.EXIT_BEFORE_START).all():
            raise InputError(f"{features.source}: no playback starts or fails, so none has a score. Check the log.")
        raise InputError(
            t"{features.source} has no bitrate, resolution or quality metric, one of which the built-in model needs. "
            t"Set {Option('columns', {'bitrate': 'NAME'})}, or pass your own {Option('model')}."
        )
    unscored_count = int((rows["mos"].isna() & (features.terms["outcome"] != Outcome.EXIT_BEFORE_START)).sum())
    notes = [_notes.note_unscored(count=unscored_count)] if unscored_count else []
    return replace(prediction, rows=rows, notes=[*prediction.notes, *notes])


def compute_range_features(sessions: pd.DataFrame) -> pd.DataFrame:
    """Compute the features whose range in the training data the built-in model records."""
    duration = sessions["duration_s"].where(sessions["duration_s"] > 0)
    range_features = sessions.reindex(columns=["bitrate_geomean_kbps", "initial_delay_s"])
    return range_features.assign(
        duration_s=duration,
        stalls_per_minute=60 * sessions["stall_count"] / duration,
        stall_ratio=sessions["stall_total_s"] / duration,
    )


def apply_calibration(scored_logs: list[Scores], ratings_table: Table) -> list[Scores]:
    """Fit one calibration to the rated playbacks of `scored_logs`, and apply it to all of their playbacks."""
    ratings, scale = read_ratings(ratings_table)
    names = [name for scores in scored_logs for name in scores.sessions["session"].tolist()]
    model_scores = np.concatenate(
        [
            scores.sessions["mos"].mask(scores.features.terms["outcome"] == Outcome.START_FAILURE)
            for scores in scored_logs
        ]
    )
    rated_scores = np.append(model_scores, np.nan)[match_names(ratings.index.tolist(), names)]
    is_usable = ~np.isnan(rated_scores)
    if is_usable.sum() < MIN_RATING_COUNT or np.ptp(rated_scores[is_usable]) < 1e-6:
        raise InputError(
            t"{ratings_table.source} rates {format_count(int(is_usable.sum()), 'playback')} of the log, and "
            t"{Option('calibrate')} needs at least {MIN_RATING_COUNT} that differ in quality. Check the sessions' "
            t"spelling, or rate more."
        )
    calibration = fit_calibration(rated_scores[is_usable], ratings.to_numpy()[is_usable], scale)
    notes = list(ratings_table.notes)
    if not is_usable.all():
        unmatched = ratings.index[~is_usable].tolist()
        notes.append(_notes.note_unmatched_ratings(source=ratings_table.source, sessions=unmatched))
    if calibration.slope == 0:
        notes.append(_notes.note_uncorrelated_ratings(source=ratings_table.source))
    return [
        replace(
            _calibrate_scores(scores, calibration),
            notes=(*scores.notes, *notes),
            origin=replace(scores.origin, inputs=scores.origin.inputs + ratings_table.paths),
        )
        for scores in scored_logs
    ]


def _calibrate_scores(scores: Scores, calibration: Calibration) -> Scores:
    sessions = scores.sessions
    model_scores = sessions["mos"].to_numpy()
    mos = calibration.predict(model_scores)
    low, high = calibration.compute_interval(model_scores)
    scale = calibration.scale
    if not np.isfinite(scale).all():  # ratings on no usual scale, such as z-scores
        lowest, highest = calibration.predict(np.array(scores.scorer.scale))
        scale = (float(min(lowest, np.nanmin(low))), float(max(highest, np.nanmax(high))))
    waiting_loss = (sessions["loss_startup"] + sessions["loss_stalls"]).to_numpy()
    mos_without_waits = calibration.predict(model_scores + waiting_loss)
    loss_factor = (mos_without_waits - mos) / np.where(waiting_loss == 0, 1, waiting_loss)
    calibrated = sessions.assign(
        mos=mos,
        low=low,
        high=high,
        loss_startup=sessions["loss_startup"] * loss_factor,
        loss_stalls=sessions["loss_stalls"] * loss_factor,
        loss_picture=scale[1] - mos_without_waits,
    )
    return replace(
        scores,
        sessions=_override_unstarted(calibrated, scores.features, scale),
        scorer=replace(scores.scorer, scale=scale, calibration=calibration),
    )


def _override_unstarted(rows: pd.DataFrame, features: Features, scale: tuple[float, float]) -> pd.DataFrame:
    """Set the columns of the playbacks that never started. A failed start loses the whole scale to start-up."""
    outcomes = features.terms["outcome"]
    is_unstarted = outcomes.isin([Outcome.START_FAILURE, Outcome.EXIT_BEFORE_START])
    if not is_unstarted.any():
        return rows
    low, high = scale
    rows = rows.copy()
    columns = ["mos", "low", "high", *LOSS_COLUMNS]
    rows.loc[is_unstarted, columns] = np.nan
    rows.loc[outcomes == Outcome.START_FAILURE, columns] = [low, low, low, high - low, 0, 0]
    rows.loc[is_unstarted, ["outside", "missing"]] = ""
    rows["extrapolated"] &= ~is_unstarted
    return rows


def _attribute_losses(
    predict_mos: Callable[[pd.DataFrame], FloatArray],
    inputs: pd.DataFrame,
    no_startup: Mapping[str, float | pd.Series],
    no_stalls: Mapping[str, float | pd.Series],
    best_score: float,
) -> pd.DataFrame:
    """Predict MOS, and split its distance from `best_score` into `LOSS_COLUMNS`.

    The picture loses what would be lost without waiting. The two kinds of wait share the rest by their Shapley values.
    """
    mos = predict_mos(inputs)
    without_startup = predict_mos(inputs.assign(**no_startup))
    without_stalls = predict_mos(inputs.assign(**no_stalls))
    without_waits = predict_mos(inputs.assign(**no_startup, **no_stalls))
    startup_loss = ((without_startup - mos) + (without_waits - without_stalls)) / 2
    stall_loss = ((without_stalls - mos) + (without_waits - without_startup)) / 2
    return pd.DataFrame(
        {
            "mos": mos,
            "loss_startup": startup_loss,
            "loss_stalls": stall_loss,
            "loss_picture": best_score - without_waits,
        }
    )


def _predict_with_formula(features: Features) -> Prediction:
    rows = _attribute_losses(compute_mos, features.terms, {"startup": 0}, {"stalls": 0}, MOS_SCALE[1])
    values = compute_range_features(features.sessions)
    ranges = read_fitted_formula().ranges | {"duration_s": RATED_DURATIONS_S}
    lows, highs = np.array(list(ranges.values())).T
    ranged_values = values[list(ranges)].to_numpy(float)
    is_outside = (ranged_values < lows) | (ranged_values > highs)
    rows = rows.assign(
        low=(rows["mos"].to_numpy() - INTERVAL_HALF_WIDTH).clip(*MOS_SCALE),
        high=(rows["mos"].to_numpy() + INTERVAL_HALF_WIDTH).clip(*MOS_SCALE),
        extrapolated=is_outside.any(axis=1),
        outside=format_flagged_names(is_outside, list(ranges)),
        missing=format_flagged_names(values.isna().to_numpy(), list(values.columns)),
    )
    notes: list[str] = [
        _notes.note_outside_range(feature=name, low=low, high=high, count=int(count))
        for (name, (low, high)), count in zip(ranges.items(), is_outside.sum(axis=0), strict=True)
        if count
    ]
    return Prediction(rows, Scorer(scale=MOS_SCALE), notes)


def _predict_with_user_model(features: Features, model: ModelSource) -> Prediction:
    from qoelab import predict

    sessions = features.sessions
    scored = predict.score(model, from_frame(sessions, f"The table of features from {features.source}"))
    trained = scored.model
    no_stalls: dict[str, float | pd.Series] = {"since_last_stall_s": sessions["duration_s"]}
    no_stalls |= dict.fromkeys(STALL_FEATURES, 0)
    rows = _attribute_losses(trained.predict, sessions, {"initial_delay_s": 0}, no_stalls, trained.scale[1])
    user_model = UserModel(label=trained.label, validation_data=trained.held_out, rmse=trained.cv.rmse)
    return Prediction(
        rows.join(scored.rows.drop(columns=["row", "prediction"])),
        Scorer(scale=trained.scale, user_model=user_model),
        [*trained.warning, *scored.notes],
        trained.inputs,
    )
