"""The preparation of features and ratings for cross-validation: classes, groups and folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_count, format_list
from qoelab.core.messages import Option
from qoelab.core.stats.splitters import assign_group_folds
from qoelab.core.tables.roles import Role, factorize_required_column, is_role_disabled, resolve_role_column
from qoelab.core.tables.table import Table
from qoelab.core.validation import check_integer_range
from qoelab.physio import _notes
from qoelab.physio._algorithms.evaluation.groups import (
    count_distinct_in_group,
    encode_subjects,
    group_overlapping_trials,
    link_subjects_by_recording,
)
from qoelab.physio._algorithms.evaluation.task import TRAINING_ONLY_FOLD, ClassificationTask
from qoelab.physio._options import DatasetOptions, Split, TargetOptions
from qoelab.physio._readers.labels import Factor, read_factors
from qoelab.physio._readers.trials import TrialTable
from qoelab.physio._results.features import Features

_FOLD = Role("fold", ("fold", "folds", "cv fold", "kfold"), parameter="folds")

_DEFAULT_FOLD_COUNT = 5
_MAX_FOLD_COUNT = 1000
_MIN_TRIAL_COUNT = 6

#: A smaller class gets a note.
_MIN_CLASS_SIZE = 5


@dataclass(frozen=True, eq=False)
class _TrialGroups:
    """The arrays that all factors share, with an element for each row of the table of trials."""

    is_usable: BoolArray
    group_ids: IntArray
    subject_ids: IntArray
    stimulus_ids: IntArray | None
    fold_ids: IntArray | None  #: from a column of the table


def build_tasks(
    features: Features, target_options: TargetOptions, options: DatasetOptions, seed: int
) -> tuple[list[ClassificationTask], list[str]]:
    """Build the classification task of each target column, and the notes on how that was done."""
    trial_table = features.trial_table
    frame = trial_table.frame
    notes: list[str] = []
    stimulus_ids = pd.factorize(frame["stimulus"])[0] if "stimulus" in frame else None
    factors = read_factors(
        trial_table.table,
        target_options,
        notes,
        labels_are_markers=trial_table.labels_are_markers,
        stimulus_ids=stimulus_ids,
    )
    subject_ids = _encode_subjects(trial_table, notes)
    is_usable = _find_usable_trials(features, subject_ids, options, notes)
    group_ids = _build_group_ids(trial_table, subject_ids, options.split, notes)
    if stimulus_ids is not None and (count_distinct_in_group(group_ids, stimulus_ids) == 1).mean() > 0.5:
        notes.append(_notes.note_unshared_stimuli())
        stimulus_ids = None
    fold_ids = _read_fold_column(trial_table.table, group_ids, options, notes)
    groups = _TrialGroups(is_usable, group_ids, subject_ids, stimulus_ids, fold_ids)
    tasks = [_build_task(factor, groups, options, seed, trial_table.table.source, notes) for factor in factors]
    if options.split != "subject":
        notes.append(_notes.note_subjects_in_several_folds())
    if options.normalise == "subject":
        notes.append(_notes.note_calibration_needed())
    return tasks, notes


def _encode_subjects(trial_table: TrialTable, notes: list[str]) -> IntArray:
    frame = trial_table.frame
    if "subject" not in frame and not trial_table.is_subject_disabled:
        raise InputError(
            t"{trial_table.table.source}: the subject of each recording is unknown, and a subject in both the training "
            t"and the test set inflates the scores. Give a table with a 'subject' column, or set "
            t"{Option('subject', 'none')} if each file is another subject."
        )
    names = frame["subject" if "subject" in frame else "file"].tolist()
    subject_ids = encode_subjects(names)
    if subject_ids.max() + 1 < len(set(names)):
        notes.append(_notes.note_zero_padded_subjects())
    return subject_ids


def _find_usable_trials(
    features: Features, subject_ids: IntArray, options: DatasetOptions, notes: list[str]
) -> BoolArray:
    is_usable = np.array([trial.problem is None for trial in features.trials])
    if options.normalise == "subject":
        is_only_trial = is_usable & (np.bincount(subject_ids, is_usable)[subject_ids] == 1)
        if is_only_trial.any():
            trial_numbers = features.trial_table.frame["trial"][is_only_trial].tolist()
            notes.append(_notes.note_single_trial_subjects(trials=trial_numbers))
            is_usable &= ~is_only_trial
    return is_usable


def _build_group_ids(trial_table: TrialTable, subject_ids: IntArray, split: Split, notes: list[str]) -> IntArray:
    """Group the trials that must be in one fold: those of a subject, or at least those that overlap."""
    overlap_ids = group_overlapping_trials(trial_table.frame)
    has_several_subjects = count_distinct_in_group(subject_ids, overlap_ids) > 1
    if has_several_subjects.any():
        table = trial_table.table
        raise InputError(
            f"{table.source}, row {table.rows[has_several_subjects.argmax()]}: this span of the recording is also "
            "listed for another subject. Correct the file or the subject."
        )
    if split != "subject":
        return overlap_ids
    # Subjects who share a recording are most likely one person under two names.
    linked_ids = link_subjects_by_recording(subject_ids, pd.factorize(trial_table.frame["file"])[0])
    can_hold_out = bool(linked_ids.max() > 0)
    if linked_ids.max() < subject_ids.max():
        notes.append(_notes.note_shared_recording(are_grouped=can_hold_out))
    return linked_ids if can_hold_out else subject_ids


def _read_fold_column(table: Table, group_ids: IntArray, options: DatasetOptions, notes: list[str]) -> IntArray | None:
    """Read the folds from the column that `options.folds` names, or by default from a column ``fold``."""
    folds = options.folds
    if folds is not None and options.split == "paper":
        raise InputError(
            t"The paper's split tests on one fifth of the trials. Omit {Option('folds')}, or set "
            t"{Option('split', 'trial')}."
        )
    if str(folds).isdecimal() or (folds is None and options.split != "subject"):
        return None
    column = resolve_role_column(table, _FOLD, None if folds is None else str(folds))
    if column is None:
        return None
    fold_ids: IntArray = factorize_required_column(table, column, "folds")[0]
    is_split = count_distinct_in_group(fold_ids, group_ids) > 1
    if is_split.any():
        location = table.format_cell_location(column, int(is_split.argmax()))
        advice = t"Set {Option('folds', _DEFAULT_FOLD_COUNT)} for folds that do not"
        if options.split == "subject":
            raise InputError(
                t"{location}: these folds put a subject on both sides of a split. {advice}, or "
                t"{Option('split', 'trial')} if that is intended."
            )
        raise InputError(t"{location}: these folds put overlapping trials on both sides of a split. {advice}.")
    if folds is None:
        notes.append(_notes.note_fold_column(column=column))
    return fold_ids


def _build_task(
    factor: Factor, groups: _TrialGroups, options: DatasetOptions, seed: int, source: str, notes: list[str]
) -> ClassificationTask:
    is_rated = factor.class_indices >= 0
    rows = np.flatnonzero(groups.is_usable & is_rated)
    if unrated_count := int((groups.is_usable & ~is_rated).sum()):
        notes.append(_notes.note_unrated_trials(counts=[(factor.name, unrated_count)]))
    present_indices, y = np.unique(factor.class_indices[rows], return_inverse=True)
    classes = tuple(factor.classes[index] for index in present_indices)
    _check_class_sizes(factor.name, classes, y, source, notes)
    if groups.fold_ids is None:
        rng = np.random.default_rng(seed)
        fold_ids = assign_group_folds(groups.group_ids[rows], _resolve_fold_count(options.folds), rng, stratify_by=y)
    else:
        fold_ids = groups.fold_ids[rows]
    if len(np.unique(fold_ids)) < 2:
        group_noun = "subjects" if options.split == "subject" else "trials"
        noun = group_noun if groups.fold_ids is None else "folds"
        raise InputError(
            t"{source}: cross-validation needs two or more {noun}. For the trials of one subject, set "
            t"{Option('split', 'trial')}."
        )
    return ClassificationTask(
        name=factor.name,
        classes=classes,
        rows=rows,
        y=y,
        fold_ids=np.where(fold_ids == 0, 0, TRAINING_ONLY_FOLD) if options.split == "paper" else fold_ids,
        group_ids=groups.group_ids[rows],
        subject_ids=groups.subject_ids[rows],
        stimulus_ids=None if groups.stimulus_ids is None else groups.stimulus_ids[rows],
    )


def _check_class_sizes(factor: str, classes: Sequence[str], y: IntArray, source: str, notes: list[str]) -> None:
    if len(classes) < 2 or len(y) < _MIN_TRIAL_COUNT:
        raise InputError(
            t"{source}, column {factor!r}: training needs {_MIN_TRIAL_COUNT} trials and two classes, and there are "
            t"{format_count(len(y), 'trial')} of {format_list(classes) or 'no class'}. Add trials, or change "
            t"{Option('edges')}."
        )
    class_sizes = zip(classes, np.bincount(y).tolist(), strict=True)
    rare_classes = [(factor, name, size) for name, size in class_sizes if size < _MIN_CLASS_SIZE]
    if rare_classes:
        notes.append(_notes.note_rare_classes(classes=rare_classes))


def _resolve_fold_count(folds: str | int | None) -> int:
    if folds is None or is_role_disabled(folds):
        return _DEFAULT_FOLD_COUNT
    check_integer_range(int(folds), "folds", 2, _MAX_FOLD_COUNT)
    return int(folds)
