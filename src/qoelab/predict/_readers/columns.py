"""Selection of the feature columns. Identifiers and columns that reveal the target are excluded."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.identifiers import normalize_name, split_name
from qoelab.core.tables.roles import CONTENT, SUBJECT, find_columns_by_role, find_key_columns
from qoelab.core.tables.table import Table
from qoelab.core.tables.wordings import find_scale_wordings, normalize_wording
from qoelab.predict._algorithms import leakage
from qoelab.predict._readers.identifiers import is_numeric_identifier, is_personal_column, is_text_identifier
from qoelab.predict._readers.units import read_ffmpeg_rates


class Exclusion(StrEnum):
    """The reason why a column is not a feature, as the ``left_out`` table states it."""

    STATISTIC = "a statistic of the ratings"
    OPINION = "another opinion score"
    PREDICTION = "a model's prediction"
    IDENTIFIER = "an identifier"
    FOLD = "a fold number"
    COPY = "a copy of the target"
    METADATA = "metadata of the export"
    GROUP_COLUMN = "the group"
    FOLD_COLUMN = "the folds"
    CONSTANT = "the same in every row"
    EMPTY = "empty"


def _parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_STATISTIC_WORDS = _parse_words(
    "ci sd std stdev stddev sigma dev se sem stderr err error var variance iqr lcl ucl n num count votes ratings "
    "subjects raters observers obs low high lower upper lo hi min max mean median deviation confidence interval conf "
    "gob pow sos kurtosis skewness halfwidth"
)
#: Words that may accompany a statistic's name without being one.
_QUALIFIER_WORDS = _parse_words("of standard width half int delta all total sample bound limit tests participants")
_STATISTIC_NAMES = _parse_words("halfwidth samplesize pctgood pctbad pctpoor goodorbetter poororworse")
_OPINION_WORDS = _parse_words(
    "mos dmos zmos mosz vmos cmos qoe score scores rating ratings vote votes opinion acr zscore"
)
_METRIC_WORDS = _parse_words(
    "vmaf psnr ssim msssim ssimplus vqm vif lpips niqe brisque pesq polqa visqol stoi motion complexity"
)
_MEASUREMENT_WORDS = _METRIC_WORDS | _parse_words(
    "delay latency lag rtt jitter loss plr bitrate rate bandwidth throughput stall stalls stalling buffering buffer "
    "duration qp crf fps height snr ms s sec bps kbps mbps bytes pct percent db"
)
#: A level may be a setting, or a class of the target; its values decide.
_SETTING_WORDS = _MEASUREMENT_WORDS | {"level"}
_PREDICTION_WORDS = _parse_words("prediction predicted pred hat yhat fitted residual extrapolated")
_IDENTIFIER_WORDS = _parse_words(
    "id uid uuid index idx row record no nr num number name trial order run seed database dataset test block trace "
    "date time timestamp datetime url path sample item"
)
_SPLIT_WORDS = _parse_words("fold folds kfold split cv set partition train test is holdout group")
#: The votes of one subject in a wide table, such as ``user12``.
_SUBJECT_VOTE_NAME = re.compile(rf"({'|'.join(SUBJECT.aliases)}|obs)\d+")

_MIN_VOTE_COLUMN_COUNT = 3
#: The mean distance of one subject's votes from the target, as a fraction of the target's range.
_MAX_VOTE_DISTANCE = 0.35
#: The mean distance of the mean vote from the target, in standard deviations of the target.
_MAX_MEAN_VOTE_DISTANCE = 0.15


def select_features(
    table: Table, target_column: str, target: FloatArray, reserved_columns: Mapping[str, Exclusion]
) -> tuple[list[str], dict[str, Exclusion]]:
    """Select the default features, and return them with the reason for excluding each other column."""
    candidates = [name for name in table.columns if name != target_column and name not in reserved_columns]
    exclusions = {**reserved_columns, **find_suspect_columns(table, target_column, target, candidates)}
    for name in candidates:
        if name not in exclusions and (distinct_count := _count_distinct_values(table, name)) < 2:
            exclusions[name] = Exclusion.CONSTANT if distinct_count else Exclusion.EMPTY
    features = [name for name in candidates if name not in exclusions]
    copies = [name for name in candidates if exclusions.get(name) is Exclusion.COPY]
    if not features and len(copies) == 1 and _is_swept_setting(table, copies[0], target):
        # The target is a formula of the table's only setting, so there is no other predictor for a copy to displace.
        del exclusions[copies[0]]
        return copies, exclusions
    return features, exclusions


def find_suspect_columns(
    table: Table, target_column: str, target: FloatArray, columns: Sequence[str]
) -> dict[str, Exclusion]:
    """Find those of `columns` that should not be features, each with the reason."""
    key_columns = find_key_columns(table)
    exclusions: dict[str, Exclusion] = {}
    for name in columns:
        reason = _classify_name(name, target_column)
        if reason is None and (name in key_columns or is_personal_column(table, name)):
            reason = Exclusion.IDENTIFIER
        if reason is None and name in table.metadata_columns:
            reason = Exclusion.METADATA
        reason = reason or _classify_values(table, name, target)
        if reason is not None:
            exclusions[name] = reason
    candidates = [name for name in columns if exclusions.get(name) in (None, Exclusion.OPINION, Exclusion.STATISTIC)]
    numeric_columns = {name: values for name in candidates if (values := _read_clean_numbers(table, name)) is not None}
    exclusions |= dict.fromkeys(leakage.find_interval_bounds(numeric_columns, target), Exclusion.STATISTIC)
    votes = {
        name: values for name, values in numeric_columns.items() if exclusions.get(name) is not Exclusion.STATISTIC
    }
    exclusions |= dict.fromkeys(_find_vote_columns(votes, target), Exclusion.OPINION)
    return {name: exclusions[name] for name in columns if name in exclusions}


def _classify_name(name: str, target_column: str) -> Exclusion | None:
    name_parts = split_name(name)
    key = normalize_name(name)
    words = {re.sub(r"\d+$", "", part) for part in name_parts} - {""}
    target_words = set(split_name(target_column))
    other_words = words - target_words - _OPINION_WORDS - {"joined"}
    if key.startswith(("p1203", "p1204")) or (words & _PREDICTION_WORDS and not words & _SETTING_WORDS):
        return Exclusion.PREDICTION
    is_statistic = other_words & _STATISTIC_WORDS and other_words <= _STATISTIC_WORDS | _QUALIFIER_WORDS
    if is_statistic or key in _STATISTIC_NAMES:
        return Exclusion.STATISTIC
    contains_target_name = target_words and target_words <= set(name_parts)
    is_opinion = words & _OPINION_WORDS and not words & _METRIC_WORDS
    if is_opinion or contains_target_name or _SUBJECT_VOTE_NAME.fullmatch(key):
        return Exclusion.OPINION
    if "fold" in words or (words - {"test"} and words <= _SPLIT_WORDS):
        return Exclusion.FOLD
    is_unnamed = "unnamed" in words and words <= {"column", "unnamed"}
    has_id_word = name_parts and ("id" in name_parts or name_parts[-1] in ("uid", "uuid"))
    if is_unnamed or has_id_word or (words and words <= _IDENTIFIER_WORDS):
        return Exclusion.IDENTIFIER
    return None


def _classify_values(table: Table, name: str, target: FloatArray) -> Exclusion | None:
    words = set(split_name(name))
    is_measurement = bool(words & _MEASUREMENT_WORDS)
    if read_ffmpeg_rates(table, name) is not None:
        return None
    if table.get_column_kind(name) == "text":
        if is_text_identifier(table, name):
            return Exclusion.IDENTIFIER
        return Exclusion.COPY if _is_text_copy(table, name, target, is_measurement) else None
    values = _read_clean_numbers(table, name)
    if values is None or np.isnan(values).all():
        return None
    if leakage.is_target_copy(values, target, is_measurement=is_measurement):
        return Exclusion.COPY
    # A swept delay may count 0, 1, 2 like a row number.
    if not words & _SETTING_WORDS and is_numeric_identifier(values):
        return Exclusion.IDENTIFIER
    if leakage.is_group_mean(values, target) or leakage.is_vote_sum(values, target):
        return Exclusion.STATISTIC
    for column in [*find_columns_by_role(table, CONTENT)[:1], *find_columns_by_role(table, SUBJECT)[:1]]:
        group_ids = table.factorize_column(column)[0]
        if leakage.is_rank_within_groups(values, target, group_ids, is_measurement=is_measurement):
            return Exclusion.COPY
    return None


def _is_text_copy(table: Table, name: str, target: FloatArray, is_measurement: bool) -> bool:
    codes, labels = table.factorize_column(name)
    if leakage.is_labelled_target(np.where(codes < 0, np.nan, codes), target, is_measurement=is_measurement):
        return True
    # The wordings of a known scale have values, which are conclusive in a shorter table.
    wordings = [normalize_wording(label) for label in labels]
    scale_wordings = find_scale_wordings(wordings)
    if scale_wordings is None:
        return False
    values = np.array([*(scale_wordings.index(wording) + 1 for wording in wordings), np.nan])[codes]
    return leakage.is_target_copy(values, target, is_measurement=is_measurement)


def _find_vote_columns(columns: Mapping[str, FloatArray], target: FloatArray) -> list[str]:
    """Find the columns, under any names, that resemble single subjects' votes and average to the target."""
    votes = {}
    for name, values in columns.items():
        key = normalize_name(name)
        is_metric = any(metric in key for metric in _METRIC_WORDS)
        if not is_metric and pd.Series(values - target).abs().mean() < _MAX_VOTE_DISTANCE * np.ptp(target):
            votes[name] = values
    if len(votes) < _MIN_VOTE_COLUMN_COUNT:
        return []
    mean_distance = (pd.DataFrame(votes).mean(axis=1) - target).abs().mean()
    return list(votes) if mean_distance < _MAX_MEAN_VOTE_DISTANCE * target.std() else []


def _is_swept_setting(table: Table, name: str, target: FloatArray) -> bool:
    values = _read_clean_numbers(table, name)
    if values is None or not set(split_name(name)) & _MEASUREMENT_WORDS:
        return False
    steps = np.diff(values)
    is_evenly_spaced = np.allclose(steps, steps[0])
    return is_evenly_spaced and not leakage.is_rounded_target(values, target)


def _read_clean_numbers(table: Table, name: str) -> FloatArray | None:
    """Read a numeric column, or return None if it is text or has an invalid cell, which is reported if it is used."""
    if table.get_column_kind(name) != "number":
        return None
    values = table.to_frame([name])[name]
    return values.to_numpy(dtype=float, na_value=np.nan) if values.dtype.kind in "iuf" else None


def _count_distinct_values(table: Table, name: str) -> int:
    kind = table.get_column_kind(name)
    if kind == "empty":
        return 0
    return len(table.factorize_column(name)[1]) if kind == "text" else table.to_frame([name])[name].nunique()
