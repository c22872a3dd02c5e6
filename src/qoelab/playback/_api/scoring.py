"""`score`: the MOS of each playback, its causes, and the groups that suffer."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from qoelab.core.identifiers import parse_name_list
from qoelab.core.io.files import FilePath
from qoelab.core.result import Provenance
from qoelab.core.tables.missing import MissingCodes
from qoelab.core.tables.read import TableSource
from qoelab.core.tables.table import append_result_columns
from qoelab.playback._algorithms.features import compute_outcome_indicators, compute_rebuffering_ratio
from qoelab.playback._algorithms.groups import LOSS_COLUMNS, rank_groups, summarize_operator_metrics
from qoelab.playback._api.extraction import PlaybackSource, resolve_features
from qoelab.playback._api.grouping import open_sessions_table, read_cluster_ids, read_group_keys
from qoelab.playback._api.models import ModelSource, apply_calibration, predict_scores
from qoelab.playback._options import LogOptions, Names
from qoelab.playback._readers.sources import open_side_table
from qoelab.playback._results import Features, Scores


def score(
    log: PlaybackSource,
    *,
    model: ModelSource | None = None,
    calibrate: TableSource | None = None,
    by: Names | None = None,
    subject: str | None = None,
    stalls: TableSource | None = None,
    session: Names | None = None,
    columns: Mapping[str, str] | None = None,
    segment_duration: float | None = None,
    join: TableSource | None = None,
    on: Names | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    missing: MissingCodes | None = None,
    encoding: str | None = None,
    temp_directory: FilePath | None = None,
) -> Scores:
    """Estimate the mean opinion score (MOS) of each playback, and its losses to start-up, stalls and picture quality.

    Parameters
    ----------
    log : Features, Simulation, or what `features` takes
    model : qoelab.predict.Model, qoelab.predict.Fit or path, optional
        A model that was trained on the columns of `features`. By default the built-in model.
    calibrate : path or DataFrame, optional
        Your own ratings of at least five playbacks, as ``session`` and ``mos``. They set the scores' offset, slope
        and intervals.
    by : str or list of str, optional
        Rank the groups that these columns define. A log with times also has ``hour`` and ``date``.
    subject : str, optional
        The column of viewers, if its name is unusual; or ``"none"``. A viewer's playbacks are one independent unit.
    stalls, session, columns, segment_duration, join, on, sheet, decimal, missing, encoding, temp_directory : optional
        As in `features`.

    Returns
    -------
    Scores

    Examples
    --------
    >>> from qoelab import playback
    >>> scores = playback.score("examples/simulated_log.csv", by="cdn")
    >>> scores.groups["playbacks"].sum() == len(scores.sessions)
    np.True_
    """
    options = LogOptions(
        stalls=stalls,
        session=session,
        columns=columns,
        segment_duration=segment_duration,
        join=join,
        on=on,
        sheet=sheet,
        decimal=decimal,
        missing=missing,
        encoding=encoding,
        temp_directory=temp_directory,
    )
    result = score_features(resolve_features(log, options), model)
    if calibrate is not None:
        result = apply_calibration([result], open_side_table(calibrate, options))[0]
    notes = list(result.notes)
    rankings = _rank_all_groups(result, parse_name_list(by or ()), subject, notes)
    origin = Provenance.from_call(
        "playback.score",
        result.features.source,
        result.origin.inputs,
        model=model,
        calibrate=calibrate,
        by=by,
        subject=subject,
        **options.get_explicit_values(),
    )
    return replace(result, rankings=rankings, notes=tuple(notes), origin=origin)


def score_features(features: Features, model: ModelSource | None) -> Scores:
    """Score each playback of `features`, without groups."""
    prediction = predict_scores(features, model)
    added = prediction.rows.assign(rebuffering_ratio=compute_rebuffering_ratio(features.sessions))
    sessions = append_result_columns(features.sessions, added)
    indicators = compute_outcome_indicators(features.terms["outcome"].to_numpy())
    metrics = summarize_operator_metrics(features.sessions.assign(**indicators), np.zeros(len(sessions), np.intp))
    return Scores(
        sessions=sessions,
        rankings={},
        metrics={str(name): float(values.iloc[0]) for name, values in metrics.items()},
        features=features,
        scorer=prediction.scorer,
        notes=(*features.notes, *prediction.notes),
        origin=replace(features.origin, inputs=features.origin.inputs + prediction.paths),
    )


def get_measures(scores: Scores) -> pd.DataFrame:
    """Return what groups and variants are compared by: the score, its losses, the waits and the outcome indicators."""
    measures = scores.sessions[["mos", *LOSS_COLUMNS, "duration_s", "initial_delay_s", "stall_total_s"]]
    return measures.join(compute_outcome_indicators(scores.features.terms["outcome"].to_numpy()))


def _rank_all_groups(scores: Scores, by: list[str], subject: str | None, notes: list[str]) -> dict[str, pd.DataFrame]:
    """Rank the groups of all columns in `by` together, and then those of each alone."""
    if not by and subject is None:
        return {}
    table = open_sessions_table(scores.sessions, scores.features.source)
    keys = read_group_keys(table, by)
    cluster_ids = read_cluster_ids(table, subject, scores.sessions["mos"].to_numpy(), notes)
    measures = get_measures(scores)
    selections = {
        ", ".join(names): names for names in [list(keys.columns), *([name] for name in keys.columns)] if names
    }
    return {
        title: rank_groups(measures, keys[names], cluster_ids, scores.scorer.scale)
        for title, names in selections.items()
    }
