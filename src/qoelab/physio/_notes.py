"""The notes of the physio functions."""

from collections.abc import Mapping, Sequence
from string.templatelib import Template

from qoelab.core.formatting import format_count, format_list, format_number, format_percent
from qoelab.core.messages import Option
from qoelab.core.notes import define_note

#: A trial's number, its file and its onset in seconds.
type TrialLocation = tuple[int, str, float]

#: A class name, and the lowest and the highest rating in it.
type ClassRange = tuple[str, float, float]

_MAX_LISTED_FILES = 4
_MAX_LISTED_TRIALS = 5


def _format_files(files: Sequence[str]) -> str:
    return format_list(files, max_items=_MAX_LISTED_FILES)


def _format_trials(trials: Sequence[TrialLocation]) -> str:
    locations = [f"{number} ({file} at {format_number(onset, 5)} s)" for number, file, onset in trials]
    noun = "trial" if len(trials) == 1 else "trials"
    return f"{noun} {format_list(locations, max_items=_MAX_LISTED_TRIALS)}"


def _format_class_range(name: str, low: float, high: float) -> str:
    if low == high:
        return f"{name} is {format_number(low)}"
    return f"{name} is {format_number(low)} to {format_number(high)}"


# Recordings


@define_note("physio.several_eeg_streams", merge="files")
def note_several_eeg_streams(*, files: Sequence[str], stream: str) -> str:
    return f"{_format_files(files)}: there are several EEG streams. The largest, {stream}, was read."


@define_note("physio.rate_from_file")
def note_rate_from_file(*, file_rate: float, requested_rate: float) -> str:
    return f"A recording that states its sampling rate keeps it: {file_rate:g} Hz, not {requested_rate:g} Hz."


@define_note("physio.interval_list", merge="files")
def note_interval_list(*, files: Sequence[str], unit: str) -> Template:
    return (
        t"{_format_files(files)}: the one unnamed column was read as inter-beat intervals in {unit}. If it is a "
        t"sampled signal, set {Option('rate')}."
    )


@define_note("physio.rescaled_unit", merge="files")
def note_rescaled_unit(*, files: Sequence[str], unit: str, scale: float) -> Template:
    return (
        t"{_format_files(files)}: no EEG has that amplitude in {unit}, so the samples were multiplied by {scale:g}. "
        t"Set {Option('unit')} to override that."
    )


@define_note("physio.unusual_amplitude", merge="files")
def note_unusual_amplitude(*, files: Sequence[str], low_uv: float, high_uv: float) -> Template:
    return (
        t"{_format_files(files)}: the standard deviation of the EEG is outside the usual {low_uv:g} to {high_uv:g} uV. "
        t"If the unit is wrong, set {Option('unit')}."
    )


# Trials and features


@define_note("physio.no_onsets")
def note_no_onsets(*, source: str) -> str:
    return f"{source} has no column 'onset' or 'event', so each trial starts at the start of its recording."


@define_note("physio.lowered_cutoff")
def note_lowered_cutoff(*, rate: float, cutoff_hz: float, last_band: str) -> str:
    return f"At a sampling rate of {rate:g} Hz, the filter and the last band, {last_band}, end at {cutoff_hz:g} Hz."


@define_note("physio.unused_signals")
def note_unused_signals(*, used: str, available: Sequence[str]) -> Template:
    return t"Only the {used.upper()} is used. To fuse the signals, set {Option('signals', list(available))}."


@define_note("physio.excluded_trials")
def note_excluded_trials(*, trials_by_reason: dict[str, list[TrialLocation]]) -> str:
    return " ".join(f"Excluded, {reason}: {_format_trials(trials)}." for reason, trials in trials_by_reason.items())


@define_note("physio.missing_features")
def note_missing_features(*, trials_by_reason: dict[str, list[TrialLocation]]) -> str:
    return " ".join(
        f"Missing features, {reason}: {_format_trials(trials)}." for reason, trials in trials_by_reason.items()
    )


@define_note("physio.truncated_trials")
def note_truncated_trials(*, trials: Sequence[TrialLocation]) -> str:
    return f"Truncated by the end of the recording: {_format_trials(trials)}."


@define_note("physio.flat_channels")
def note_flat_channels(*, channels_by_file: Mapping[str, Sequence[str]]) -> str:
    locations = [f"{format_list(channels)} in {file}" for file, channels in channels_by_file.items()]
    return f"Flat or missing throughout, and therefore without features: {_format_files(locations)}."


@define_note("physio.dropped_windows")
def note_dropped_windows(*, window_count: int) -> str:
    return f"Dropped {format_count(window_count, 'window')} from the electrodes that were flat, missing or marked bad."


@define_note("physio.artefacts")
def note_artefacts(*, fraction: float, limit_uv: float, are_rejected: bool) -> Template:
    finding = f"{format_percent(fraction)} of the windows exceed {limit_uv:g} uV peak to peak."
    if are_rejected:
        return t"{finding} They were dropped from the electrodes concerned."
    return t"{finding} They are retained; {Option('reject', limit_uv)} drops them."


@define_note("physio.baseline_overlap")
def note_baseline_overlap(*, trials: Sequence[int]) -> str:
    return f"The baseline overlaps the previous trial, or starts before the recording: trial {format_list(trials)}."


# Classes and folds


@define_note("physio.class_ranges", merge="factors")
def note_class_ranges(*, factors: Sequence[tuple[str, str, tuple[ClassRange, ...]]]) -> Template:
    sentences = [
        f"{factor}, on the scale {scale}: {format_list(_format_class_range(*bounds) for bounds in ranges)}."
        for factor, scale, ranges in factors
    ]
    return t"{' '.join(sentences)} {Option('edges')} or {Option('scale')} changes that."


@define_note("physio.unrated_trials", merge="counts")
def note_unrated_trials(*, counts: Sequence[tuple[str, int]]) -> str:
    descriptions = [f"{format_count(trial_count, 'trial')} without {factor}" for factor, trial_count in counts]
    return f"Excluded {format_list(descriptions)}."


@define_note("physio.rare_classes", merge="classes")
def note_rare_classes(*, classes: Sequence[tuple[str, str, int]]) -> str:
    descriptions = [f"{name} of {factor} ({trial_count})" for factor, name, trial_count in classes]
    return f"These classes have too few trials to train or evaluate on: {format_list(descriptions)}."


@define_note("physio.single_trial_subjects")
def note_single_trial_subjects(*, trials: Sequence[int]) -> str:
    return f"Excluded, because a subject's only trial cannot be normalised: trial {format_list(trials)}."


@define_note("physio.zero_padded_subjects")
def note_zero_padded_subjects() -> str:
    return "Subjects whose names differ only in leading zeros count as one subject."


@define_note("physio.shared_recording")
def note_shared_recording(*, are_grouped: bool) -> str:
    if are_grouped:
        return "Several subjects share one recording. They are held out together."
    return "Several subjects share one recording. If they are one person, the scores are too high."


@define_note("physio.unshared_stimuli")
def note_unshared_stimuli() -> Template:
    return (
        t"Most stimuli occur for one subject only, so there is no stimulus control. Name the column of shared clips "
        t"with {Option('stimulus')}."
    )


@define_note("physio.fold_column")
def note_fold_column(*, column: str) -> str:
    return f"The folds are those of the column {column!r}."


@define_note("physio.subjects_in_several_folds")
def note_subjects_in_several_folds() -> str:
    return (
        "This split puts each subject in both the training and the test set, so a model can score by recognising "
        "subjects. It does not estimate the performance on a new subject."
    )


@define_note("physio.calibration_needed")
def note_calibration_needed() -> str:
    return "Features are normalised within each subject, so a new subject needs a calibration recording."


# Scoring


@define_note("physio.unreliable_model")
def note_unreliable_model(*, verdict: str) -> str:
    return f"Do not rely on this model. {verdict}"


@define_note("physio.self_calibrated")
def note_self_calibrated() -> Template:
    return (
        t"Each trial is normalised by that subject's trials in this table, which must span good and bad quality. If "
        t"they do not, set {Option('calibration')}."
    )


@define_note("physio.duration_mismatch")
def note_duration_mismatch(*, training_duration: float) -> str:
    return f"The model was trained on trials of about {training_duration:g} s, and some of these differ twofold."


@define_note("physio.damaged_lines")
def note_damaged_lines(*, lines: Sequence[int]) -> str:
    return f"Damaged, and read as missing samples: line {format_list(lines)}."
