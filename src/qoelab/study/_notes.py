"""The notes of the study functions."""

from collections.abc import Mapping, Sequence
from string.templatelib import Template

from qoelab.core.formatting import format_count, format_list
from qoelab.core.messages import Option
from qoelab.core.notes import define_note


@define_note("study.long_session")
def note_long_session(*, minutes: float, max_minutes: float) -> str:
    return (
        f"A session takes about {minutes:.0f} min, and ITU-R BT.500 advises at most {max_minutes:g}. "
        "design.trials_per_subject shortens it."
    )


@define_note("study.few_subjects")
def note_few_subjects(*, subject_count: int, min_subject_count: int) -> str:
    return f"design.subjects is {subject_count}, and ITU-R BT.500 advises at least {min_subject_count}."


@define_note("study.long_mushra_items")
def note_long_mushra_items(*, contents: Sequence[str], max_duration_s: float) -> str:
    return f"{format_list(contents)} last longer than the {max_duration_s:g} s that ITU-R BS.1534 advises."


@define_note("study.scaled_stimuli")
def note_scaled_stimuli(*, stimuli: Sequence[str]) -> str:
    return (
        f"Resized, so that all stimuli of a content have the same size: {format_list(stimuli, max_items=4)}. "
        "media.size sets another."
    )


@define_note("study.crowd_without_checks")
def note_crowd_without_checks() -> str:
    return "The crowd gets no [[gold]] or [[traps]], so inattentive participants may go unnoticed."


@define_note("study.excluded_participants")
def note_excluded_participants(*, subjects_by_reason: Mapping[str, Sequence[str]]) -> Template:
    groups = "; ".join(f"{format_list(subjects)} ({reason})" for reason, subjects in subjects_by_reason.items())
    return t"Left out by screening: {groups}. {Option('include_excluded', True)} exports their answers too."


@define_note("study.unfinished_sessions")
def note_unfinished_sessions(*, subjects: Sequence[str]) -> str:
    return f"{format_count(len(subjects), 'session')} did not finish: {format_list(subjects)}. Their answers are kept."


@define_note("study.missing_recordings")
def note_missing_recordings(*, subjects: Sequence[str]) -> str:
    return f"The onsets leave out {format_list(subjects)}, who have no row in the table of recordings."


@define_note("study.analysis_failed")
def note_analysis_failed(*, reason: str) -> Template:
    return t"The answers cannot be analyzed yet. {reason}"


@define_note("study.ignored_files")
def note_ignored_files(*, files: Sequence[str]) -> str:
    return (
        f"Not used as stimuli, because of their extension: {format_list(files, max_items=4)}. Convert any stimulus "
        "among them to MP4, WAV or PNG."
    )


@define_note("study.short_traps")
def note_short_traps(*, duration_s: float) -> str:
    return (
        f"A trap's instruction is drawn on a clip of {duration_s:.1f} s, which may be too short to read it. Give the "
        "trap its own files."
    )
