"""`compare`: whether a change helped."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import parse_name_list
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.tables.missing import MissingCodes
from qoelab.core.tables.read import TableSource, from_frame
from qoelab.core.tables.table import Table
from qoelab.core.tables.times import parse_time_column
from qoelab.core.validation import resolve_choice
from qoelab.playback._algorithms.differences import Contrast, assign_verdicts
from qoelab.playback._api.extraction import PlaybackSource, resolve_features
from qoelab.playback._api.grouping import open_sessions_table, read_cluster_ids, read_group_keys
from qoelab.playback._api.models import ModelSource, apply_calibration
from qoelab.playback._api.scoring import get_measures, score_features
from qoelab.playback._options import MAX_VARIANT_COUNT, LogOptions, Names
from qoelab.playback._readers.sources import open_side_table
from qoelab.playback._results import Comparison

#: A variant with one of these names is the default anchor.
_ANCHOR_NAMES = ("before", "old", "control", "baseline")
_PERIOD_NAMES = ["before", "after"]


def compare(
    log: PlaybackSource,
    after: PlaybackSource | None = None,
    *,
    variant: str | None = None,
    anchor: str | None = None,
    at: str | None = None,
    by: Names | None = None,
    subject: str | None = None,
    model: ModelSource | None = None,
    calibrate: TableSource | None = None,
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
) -> Comparison:
    """Compare the MOS and the failure rates of two logs, two periods or several variants.

    Parameters
    ----------
    log : Features, Simulation, or what `features` takes
    after : optional
        A second log, to compare with the first.
    variant : str, optional
        Instead, a column whose values are compared.
    anchor : str, optional
        The value that the others are compared with; by default the first in order.
    at : str, optional
        Instead, the time of a change, such as ``"2025-03-31 14:00"``.
    by : str or list of str, optional
        Compare within the groups of these columns, so that a different mix of them is no difference.
    subject, model, calibrate : optional
        As in `score`.
    stalls, session, columns, segment_duration, join, on, sheet, decimal, missing, encoding, temp_directory : optional
        As in `features`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from qoelab import playback
    >>> comparison = playback.compare("examples/simulated_log.csv", variant="cdn", by="cell")
    >>> comparison.differences.loc[0, ["variant", "against"]].tolist()
    ['b', 'a']
    """
    if sum(option is not None for option in (after, variant, at)) != 1:
        raise InputError(t"Specify exactly one of a second log, {Option('variant')} and {Option('at')}.")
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
    scored_logs = [
        score_features(resolve_features(source, options), model) for source in (log, after) if source is not None
    ]
    if calibrate is not None:
        scored_logs = apply_calibration(scored_logs, open_side_table(calibrate, options))
    source = " and ".join(scores.features.source for scores in scored_logs)
    table = open_sessions_table(pd.concat([scores.sessions for scores in scored_logs], ignore_index=True), source)
    measures = pd.concat(map(get_measures, scored_logs), ignore_index=True)
    notes = [note for scores in scored_logs for note in scores.notes]

    sides = _assign_sides(table, variant, at, len(scored_logs[0].sessions))
    keys = read_group_keys(table, parse_name_list(by or ()))
    cluster_ids = read_cluster_ids(table, subject, measures["mos"].to_numpy(), notes)
    differences, groups = _compare_sides(
        measures, sides, _select_anchor(sides, anchor, source), keys, cluster_ids, source
    )
    origin = Provenance.from_call(
        "playback.compare",
        source,
        tuple(path for scores in scored_logs for path in scores.origin.inputs),
        variant=variant,
        anchor=anchor,
        at=at,
        by=by,
        subject=subject,
        model=model,
        calibrate=calibrate,
        **options.get_explicit_values(),
    )
    return Comparison(
        differences=differences,
        groups=groups,
        by=list(keys.columns),
        scorer=scored_logs[0].scorer,
        notes=tuple(notes),
        origin=origin,
    )


def _assign_sides(table: Table, variant: str | None, at: str | None, first_log_size: int) -> pd.Series:
    """Return the variant or period of each playback, as a category."""
    if variant is not None:
        return read_group_keys(table, [variant]).iloc[:, 0].cat.remove_unused_categories()
    is_after = np.arange(len(table)) >= first_log_size if at is None else _find_later_playbacks(table, at)
    return pd.Series(pd.Categorical.from_codes(is_after.astype(np.int8), pd.Index(_PERIOD_NAMES)))


def _find_later_playbacks(table: Table, at: str) -> BoolArray:
    start_times = parse_time_column(table, "start_time") if "start_time" in table.columns else np.array([np.nan])
    if np.isnan(start_times).any():
        raise InputError(
            t"{table.source}: {Option('at')} needs the date and time of every playback. Add a column 'timestamp'."
        )
    change_time = parse_time_column(from_frame(pd.DataFrame({"at": [str(at)]}), "The time of the change"), "at")[0]
    is_after: BoolArray = start_times >= change_time
    if is_after.all() or not is_after.any():
        texts = table.read_text("start_time")
        raise InputError(
            t"{table.source}: its playbacks start from {texts.min()} to {texts.max()} (UTC, if it names a zone). Set "
            t"{Option('at')} to a time between them."
        )
    return is_after


def _select_anchor(sides: pd.Series, anchor: str | None, source: str) -> str:
    names: list[str] = sides.cat.categories.tolist()
    if not 2 <= len(names) <= MAX_VARIANT_COUNT:
        raise InputError(
            t"{source}: a comparison needs 2 to {MAX_VARIANT_COUNT} variants, and the playbacks are "
            t"{format_list(map(repr, names))}. Check {Option('variant')}."
        )
    if anchor is not None:
        return resolve_choice(str(anchor), names, "variant")
    return next((name for name in names if name.casefold() in _ANCHOR_NAMES), names[0])


def _compare_sides(
    measures: pd.DataFrame, sides: pd.Series, anchor: str, keys: pd.DataFrame, cluster_ids: IntArray, source: str
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Compare each variant with `anchor`, overall and in each group of `keys`."""
    key_names = list(keys.columns)
    stratum_ids = keys.groupby(key_names).ngroup().to_numpy() if key_names else np.zeros(len(measures), np.intp)
    summaries = []
    strata = []
    for name in sides.cat.categories.drop(anchor):
        is_selected = sides.isin([anchor, name]).to_numpy()
        is_variant = (sides == name).to_numpy()[is_selected]
        contrast = Contrast(measures[is_selected], is_variant, stratum_ids[is_selected], cluster_ids[is_selected])
        if not np.isin(contrast.stratum_ids[is_variant], contrast.stratum_ids[~is_variant]).any():
            raise InputError(
                t"{source}: no group of {format_list(key_names)} has both {anchor} and {name}. Remove a column from "
                t"{Option('by')}."
            )
        summaries.append({"variant": name, "against": anchor, **contrast.summarize()})
        if key_names and contrast.sessions["mos"].notna().any():
            strata.append(contrast.compare_strata(keys[is_selected]).assign(compared=name))
    return assign_verdicts(pd.DataFrame(summaries)), pd.concat(strata, ignore_index=True) if strata else None
