"""The gold and trap questions in a batch of Microsoft's P.808 and P.910 toolkits.

An assignment's control clips are in columns such as ``Input.TP`` and ``Input.gold_clips``, and their expected answers
in ``Input.TP_ANS`` and ``Input.gold_clips_ans``. A test of several scales has ``Input.gold_SCALE_ans`` instead, and a
second gold clip has the suffix ``_2``.
"""

import base64
import re

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.tables.table import Table
from qoelab.ratings._algorithms.controls import compute_gold_tolerance, find_wrong_answers

CHECK_COLUMNS = ("gold_passed", "trap_passed")
#: The groups are the kind of check and the suffix of a second clip.
CONTROL_CLIP_COLUMN = r"input\.(tp|trap|gold).*?([_ ]2)?"

_FIVE_POINT_ANSWERS = range(1, 6)
#: A single expected answer applies to the first of these scales that the test has.
_MAIN_SCALES = ("score", "ovrl", "echo")
#: P.808's comparison tests have an unimpaired pair as their control, and no column with its answer. This is the
#: expected answer by a column that only the page of a degradation test, or of a comparison test, writes.
_UNIMPAIRED_PAIR_ANSWERS = {"answer.audio_n_finish_q_a1": 5, "answer.audio_n_finish_q_1": 0}


def compute_check_outcomes(table: Table, answers: pd.DataFrame, votes: pd.DataFrame) -> dict[str, pd.Series]:
    """Compute the `CHECK_COLUMNS` that apply, with "pass", "fail" or NaN for each row of `table`.

    `answers` has the ``stimulus`` and ``is_swapped`` of each control answer, and `votes` has a column for each scale.
    Both are indexed by the row of `table`.
    """
    # The toolkits' scales have five or nine points, or run from -3 to 3, where one point is accepted too.
    scale_width = np.nanmax(votes.to_numpy(), initial=_FIVE_POINT_ANSWERS[-1]) - _FIVE_POINT_ANSWERS[0]
    gold_tolerance = compute_gold_tolerance(float(scale_width))
    row_indices = answers.index.to_numpy()
    failures: dict[str, list[pd.Series]] = {}
    for column in table.columns:
        match = re.fullmatch(CONTROL_CLIP_COLUMN, column, re.IGNORECASE)
        if match is None:
            continue
        is_clip = answers["stimulus"].to_numpy() == table.read_text(column).to_numpy()[row_indices]
        kind, answer_keys = _read_answer_keys(table, match, list(votes.columns)) if is_clip.any() else ("", {})
        for scale, answer_key in answer_keys.items():
            values = votes[scale].to_numpy()
            if kind == "trap":
                # The trap's instruction refers to the scale as it was displayed, before the page corrected the sign.
                values = np.where(answers["is_swapped"], -values, values)
            expected_values = answer_key[row_indices]
            is_wrong = find_wrong_answers(values, expected_values, gold_tolerance if kind == "gold" else 0)
            is_check: BoolArray = is_clip & ~np.isnan(values + expected_values)
            failures.setdefault(f"{kind}_passed", []).append(pd.Series(is_wrong, row_indices)[is_check])
    return {
        name: pd.concat(parts).groupby(level=0).any().map({True: "fail", False: "pass"}).reindex(range(len(table)))
        for name, parts in failures.items()
    }


def _read_answer_keys(table: Table, clip_match: re.Match[str], scales: list[str]) -> tuple[str, dict[str, FloatArray]]:
    """Return the kind of the check in the column of `clip_match`, and each scale's expected answer in each row."""
    clip_column, prefix, suffix = clip_match[0], clip_match[1], clip_match[2] or ""
    kind = "gold" if prefix.casefold() == "gold" else "trap"
    key_columns = {scale: table.find_column(f"Input.{prefix}_{scale}_ans{suffix}") for scale in scales}
    main_scale = next((scale for scale in _MAIN_SCALES if scale in scales), None)
    if main_scale is not None and not any(key_columns.values()):
        key_column = table.find_column(f"{clip_column}_ans") or table.find_column(f"Input.{prefix}_ans{suffix}")
        key_columns = {main_scale: key_column}
        for page_column, answer in _UNIMPAIRED_PAIR_ANSWERS.items():
            if key_column is None and kind == "trap" and page_column in map(str.casefold, table.columns):
                return "gold", {main_scale: np.full(len(table), float(answer))}
    return kind, {scale: _decode_answer_key(table, key, clip_column) for scale, key in key_columns.items() if key}


def _decode_answer_key(table: Table, key_column: str, clip_column: str) -> FloatArray:
    """Read expected answers, which are numbers or the Base64 encoding of ``CLIP_ANSWER``."""
    if table.get_column_kind(key_column) == "number":
        return table.read_numbers(key_column)
    answers_by_code = {
        base64.b64encode(f"{clip}_{answer}".encode()).decode(): answer
        for clip in table.read_text(clip_column).dropna().unique()
        for answer in _FIVE_POINT_ANSWERS
    }
    return np.asarray(table.read_text(key_column).map(answers_by_code), dtype=np.float64)
