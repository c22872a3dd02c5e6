"""Reading what screens the subjects: gold and trap trials, response times, and the controls of a MUSHRA test."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import normalize_label, normalize_name, split_name
from qoelab.core.messages import Option
from qoelab.core.tables.answers import parse_label_option
from qoelab.core.tables.roles import CONDITION, CONTENT, Role, find_columns_by_role, resolve_role_column
from qoelab.core.tables.table import Table
from qoelab.ratings._algorithms.controls import compute_gold_tolerance, find_wrong_answers
from qoelab.ratings._options import VoteOptions
from qoelab.ratings._readers import names, rows
from qoelab.ratings._readers.values import read_vote_cells
from qoelab.ratings._readers.votes import RatingData

MUSHRA_SCALE = (0, 100)

_RESPONSE_TIME = Role(
    "response_time",
    ("response time", "rt", "reaction time", "rating time", "decision time", "answer time", "work time in seconds"),
    ignored_words=frozenset({"s", "ms", "sec", "seconds"}),
)
#: Patterns of normalized column names: of an expected answer, and of the outcome of a check.
_EXPECTED_ANSWER = "expected|(expected|correct)(answer|score|rating|vote|response|value)"
_OUTCOME = "pass|passed|correct|ok|fail|failed"
_PASS_LABELS = names.TRUE_LABELS | {"pass", "passed", "correct", "ok"}
_FAIL_LABELS = (names.FLAG_LABELS - names.TRUE_LABELS) | {"fail", "failed", "wrong", "incorrect"}

#: Patterns in the normalized label of any anchor, and of the one that is low-pass filtered at 7 kHz.
_ANCHOR = re.compile(r"anchor|^lpf?(35|70|7k)")
_MID_ANCHOR = re.compile(r"(anchor|^lpf?)(70|7k|7000)|7khz.*anchor|mid.*anchor|anchormid")


@dataclass(frozen=True, eq=False)
class Trials:
    """The answers of the subjects who have votes. They may include answers that are not votes."""

    table: Table
    row_indices: IntArray
    subject_ids: IntArray
    values: FloatArray


@dataclass(frozen=True, eq=False)
class CheckOutcomes:
    """Whether each gold or trap trial was failed."""

    kind: str
    subject_ids: IntArray
    is_failed: BoolArray


@dataclass(frozen=True, eq=False)
class MushraTrials:
    """The scores of a MUSHRA test, and which are those of its controls."""

    trials: Trials
    item_ids: IntArray
    is_reference: BoolArray
    is_mid_anchor: BoolArray
    has_anchor: bool
    condition_column: str | None


def _read_trials(data: RatingData, options: VoteOptions, table: Table | None) -> Trials:
    """Read the answers in `table`, which is long and has more rows than `data`; or by default the votes."""
    subject_column = data.layout.subject_column
    if table is None or data.layout.row_unit != "vote" or subject_column is None:
        return Trials(data.table, data.row_indices, data.votes.subject_ids, data.votes.values)
    label_ids, labels = table.factorize_column(subject_column)
    ids_by_name = {normalize_label(name): index for index, name in enumerate(data.subject_names)}
    subject_ids = np.array([*(ids_by_name.get(normalize_label(label), -1) for label in labels), -1])[label_ids]
    answers = _read_answers(table, data.layout.score_columns[0], options)
    row_indices = np.flatnonzero((subject_ids >= 0) & ~np.isnan(answers))
    return Trials(table, row_indices, subject_ids[row_indices], answers[row_indices])


def _read_answers(table: Table, column: str, options: VoteOptions) -> FloatArray:
    """Read `column` like votes, with NaN for an empty cell."""
    answers = np.full(len(table), np.nan)
    if table.get_column_kind(column) != "empty":
        label_values = parse_label_option(options.labels)
        cells = read_vote_cells(table, [column], label_values, [], rows_are_subjects=True, has_stated_scale=True)
        answers[cells.row_indices] = cells.values
    return answers


def read_check_outcomes(data: RatingData, options: VoteOptions) -> Iterator[CheckOutcomes]:
    """Read the outcomes of the gold and the trap trials, from flags or by comparison with the expected answers."""
    table = data.table if data.unfiltered_table is None else data.unfiltered_table
    key_columns = rows.find_answer_key_columns(table, options)
    for kind, option in (("gold", options.gold), ("trap", options.trap)):
        label = rows.CHECK_LABELS[kind]
        flag_pattern = f"({label})({_OUTCOME})|({_OUTCOME})({label})"
        answer_columns = [column for column_kind, column in key_columns if column_kind == kind]
        flag_columns = [
            column
            for column in rows.find_check_columns(table, option, flag_pattern)
            if column not in answer_columns and _has_outcome_labels(table, column)
        ]
        shared_columns = rows.find_check_columns(table, option, _EXPECTED_ANSWER)
        if not (flag_columns or answer_columns or shared_columns):
            continue
        trials = _read_trials(data, options, data.unfiltered_table)
        tolerance = compute_gold_tolerance(data.votes.scale_width) if kind == "gold" else 0
        if flag_columns:
            yield _read_flag_outcomes(kind, trials, flag_columns[0])
            continue
        expected_answers = _read_answers(trials.table, (answer_columns or shared_columns)[0], options)
        is_check = ~np.isnan(expected_answers)
        if not answer_columns:
            is_check &= _find_rows_of_kind(trials.table, label)
        if option is not None and not is_check.any():
            raise InputError(
                t"{table.source}: {Option(kind, option)} marks no trial. Name a column of pass flags, or one with the "
                t"expected answer in the rows of the {kind} trials alone."
            )
        is_wrong = find_wrong_answers(trials.values, expected_answers[trials.row_indices], tolerance)
        is_check = is_check[trials.row_indices]
        yield CheckOutcomes(kind, trials.subject_ids[is_check], is_wrong[is_check])


def _has_outcome_labels(table: Table, column: str) -> bool:
    return (_PASS_LABELS | _FAIL_LABELS).issuperset(map(normalize_label, table.factorize_column(column)[1]))


def _read_flag_outcomes(kind: str, trials: Trials, column: str) -> CheckOutcomes:
    """Read a column that says whether a check was passed or, if its name says so, failed."""
    label_ids, labels = trials.table.factorize_column(column)
    failure_labels = _FAIL_LABELS
    if "fail" in normalize_name(column):
        failure_labels = (_FAIL_LABELS - names.FLAG_LABELS) | names.TRUE_LABELS
    is_failure_label = np.array([normalize_label(label) in failure_labels for label in labels], dtype=bool)
    label_ids = label_ids[trials.row_indices]
    is_check = label_ids >= 0
    return CheckOutcomes(kind, trials.subject_ids[is_check], is_failure_label[label_ids[is_check]])


def _find_rows_of_kind(table: Table, label_pattern: str) -> BoolArray:
    is_marked = np.zeros(len(table), dtype=bool)
    for column in rows.find_marker_columns(table, label_pattern):
        marked_rows = rows.find_marked_rows(table, column, label_pattern)
        if marked_rows is not None:
            is_marked |= marked_rows
    return is_marked


def read_response_times(data: RatingData, column: str | None) -> FloatArray:
    """Read the response time of each vote from `column`, or by default from the one that is named after it."""
    table = data.table
    candidates = [table.resolve_column(column)] if column else find_columns_by_role(table, _RESPONSE_TIME)
    # Export formats declare their timing columns as metadata, which the search by role skips.
    candidates = candidates or list(filter(None, map(table.find_column, _RESPONSE_TIME.aliases)))
    if not candidates:
        raise InputError(
            t"{table.source}: no column is known to hold response times. Set {Option('response_time')} to it."
        )
    return table.read_numbers(candidates[0])[data.row_indices]


def is_declared_mushra(table: Table) -> bool:
    """Return whether the export format or a column ``method`` says that `table` is from a MUSHRA test."""
    column = table.find_column("method")
    labels = table.factorize_column(column)[1] if column else []
    return table.format_name == "webMUSHRA" or list(map(normalize_name, labels)) == ["mushra"]


def read_mushra_trials(data: RatingData, options: VoteOptions) -> MushraTrials | None:
    """Find the hidden references and the anchors, or return None if no label marks a reference."""
    table = data.unfiltered_table
    if table is not None:
        table = rows.drop_control_rows(table, data.layout.subject_column, (), options, [])
    trials = _read_trials(data, options, table)
    labelings = _read_labelings(data, trials)
    reference = options.reference
    column, is_reference = _find_labeled_trials(labelings, lambda label: _is_reference_label(label, reference))
    is_flagged = _read_reference_flags(trials, reference)
    if is_flagged is not None:
        is_reference = is_flagged
    if reference is None and not is_reference.any():
        column, is_reference = _find_ambiguous_references(labelings, trials)
    if not is_reference.any():
        return None

    anchor_column, is_mid_anchor = _find_labeled_trials(labelings, lambda label: _is_mid_anchor(label, options.anchor))
    if options.anchor is not None and not is_mid_anchor.any():
        raise InputError(t"{data.table.source}: no condition matches {Option('anchor', options.anchor)}. Correct it.")
    is_anchor = _find_labeled_trials(labelings, lambda label: bool(_ANCHOR.search(normalize_name(label))))[1]
    content_column = resolve_role_column(trials.table, CONTENT, options.content)
    if content_column is not None:
        item_ids = trials.table.factorize_column(content_column)[0][trials.row_indices] + 1
    else:
        item_ids = labelings[anchor_column][0] + 1 if is_mid_anchor.any() else np.zeros_like(trials.subject_ids)
    has_anchor = bool(is_anchor.any() or is_mid_anchor.any())
    return MushraTrials(trials, item_ids, is_reference, is_mid_anchor, has_anchor, column)


type _Labelings = dict[str | None, tuple[IntArray, list[str]]]


def _read_labelings(data: RatingData, trials: Trials) -> _Labelings:
    """Read the label ID of each trial, and the labels, in each column that may name conditions. None is the header."""
    if data.layout.row_unit == "subject":
        return {None: (data.votes.stimulus_ids, data.stimuli["stimulus"].tolist())}
    table = trials.table
    columns = [*find_columns_by_role(table, CONDITION), *data.stimuli.columns[1:], *data.layout.stimulus_columns]
    columns += filter(None, map(table.find_column, ("system", "stimulus")))
    labelings: _Labelings = {}
    for column in dict.fromkeys(columns):
        label_ids, labels = table.factorize_column(column)
        labelings[column] = (label_ids[trials.row_indices], labels)
    return labelings


def _find_labeled_trials(labelings: _Labelings, matches_label: Callable[[str], bool]) -> tuple[str | None, BoolArray]:
    """Find the first column in which `matches_label` selects some trials, but at most half, and those trials."""
    trial_count = 0
    for column, (label_ids, labels) in labelings.items():
        is_match = np.array([*map(matches_label, labels), False])[label_ids]
        trial_count = len(is_match)
        if 0 < 2 * is_match.sum() <= trial_count:
            return column, is_match
    return None, np.zeros(trial_count, dtype=bool)


def _find_ambiguous_references(labelings: _Labelings, trials: Trials) -> tuple[str | None, BoolArray]:
    """Find a condition with a name such as ``GT``, if its scores confirm that it is the hidden reference."""
    column, is_match = _find_labeled_trials(
        labelings, lambda label: normalize_name(label) in names.AMBIGUOUS_REFERENCE_NAMES
    )
    is_confirmed = is_match.any() and np.median(trials.values[is_match]) >= names.MIN_REFERENCE_MEDIAN
    return column, is_match & is_confirmed


def _is_reference_label(label: str, reference: str | None) -> bool:
    words = set(split_name(label))
    if reference is not None:
        return words.issuperset(split_name(reference))
    return not words.isdisjoint(names.REFERENCE_WORDS) and not _ANCHOR.search(normalize_name(label))


def _is_mid_anchor(label: str, anchor: str | None) -> bool:
    if anchor is not None:
        return set(split_name(label)).issuperset(split_name(anchor))
    return _MID_ANCHOR.search(normalize_name(label)) is not None


def _read_reference_flags(trials: Trials, reference: str | None) -> BoolArray | None:
    """Read the Boolean column that `reference` names or, without it, that is named after references."""
    table = trials.table
    candidates = [table.find_column(reference)] if reference else [*find_columns_by_role(table, names.IS_REFERENCE)]
    for column in filter(None, candidates):
        label_ids, labels = table.factorize_column(column)
        normalized_labels = pd.Index(map(normalize_label, labels))
        if names.FLAG_LABELS.issuperset(normalized_labels):
            return np.append(normalized_labels.isin(names.TRUE_LABELS), False)[label_ids[trials.row_indices]]
    return None
