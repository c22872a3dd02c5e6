"""Turns a study file into everything that the server needs, and compares it with the stored design."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.study._algorithms.design import StudyDesign, Trial
from qoelab.study._algorithms.planning import BREAK_S, DEFAULT_BLOCK_S, INTRODUCTION_S, estimate_trial_duration
from qoelab.study._algorithms.schedule import Schedule
from qoelab.study._options.config import MAX_SESSION_TRIAL_COUNT, StudyConfig
from qoelab.study._readers.study_file import MediaRecipe, StudyFile, raise_faults, read_design
from qoelab.study._storage.database import Database
from qoelab.study._storage.media import PreparedMedia, prepare_media

#: MUSHRA loops all signals at the length of the shortest. Codec padding and delay stay below this difference.
_MAX_MUSHRA_DURATION_DIFFERENCE_S = 0.25


@dataclass(frozen=True, eq=False)
class PreparedStudy:
    """A study without faults. `recipes` and `media` have an element for each stimulus, None for a live task."""

    config: StudyConfig
    design: StudyDesign
    schedule: Schedule
    recipes: list[MediaRecipe | None]
    media: list[PreparedMedia | None]

    @cached_property
    def durations_s(self) -> list[float]:
        """The duration of each stimulus; 0 for an image or a live task."""
        return [media.duration_s if media else 0.0 for media in self.media]

    @cached_property
    def break_interval(self) -> int:
        """The largest number of trials between two breaks."""
        if self.config.design.break_every is not None:
            return self.config.design.break_every
        trials = self.schedule.build_session(0, MAX_SESSION_TRIAL_COUNT, np.random.default_rng(0))
        return max(1, round(DEFAULT_BLOCK_S * len(trials) / self._estimate_duration(trials)))

    @cached_property
    def example_session(self) -> list[Trial]:
        """The trials of the first slot. All sessions have as many."""
        return self.schedule.build_session(0, self.break_interval, np.random.default_rng(0))

    @cached_property
    def session_minutes(self) -> float:
        """The expected length of a session."""
        break_count = sum(trial.follows_break for trial in self.example_session)
        return (INTRODUCTION_S + BREAK_S * break_count + self._estimate_duration(self.example_session)) / 60

    def _estimate_duration(self, trials: list[Trial]) -> float:
        return sum(estimate_trial_duration(self.design, trial, self.durations_s) for trial in trials)


def prepare_study(
    study_file: StudyFile, database: Database | None, jobs: int | None, notes: list[str]
) -> PreparedStudy:
    """Read the design, reject it if `database` has answers to another, and prepare its schedule and media."""
    design, recipes = read_design(study_file, notes)
    if database is not None:
        _check_design_unchanged(study_file, design, database)
    media, faults = prepare_media(recipes, study_file.media_directory, jobs)
    if design.method == "mushra" and not faults:
        faults += _find_truncating_signals(design, media)
    try:
        schedule = Schedule(design, study_file.config.design)
    except InputError as error:
        faults.append(str(error))
    raise_faults(study_file.path, faults)
    return PreparedStudy(study_file.config, design, schedule, recipes, media)


def _find_truncating_signals(design: StudyDesign, media: list[PreparedMedia | None]) -> list[str]:
    """Return a fault for each MUSHRA signal that would cut the loop of its reference short."""
    durations_s = [file.duration_s if file else 0.0 for file in media]
    reference_durations_s = {
        stimulus.content: duration_s
        for stimulus, duration_s in zip(design.stimuli, durations_s, strict=True)
        if stimulus.is_reference
    }
    faults = []
    for stimulus, duration_s in zip(design.stimuli, durations_s, strict=True):
        reference_duration_s = reference_durations_s.get(stimulus.content, 0.0)
        if stimulus.role != "question" and duration_s < reference_duration_s - _MAX_MUSHRA_DURATION_DIFFERENCE_S:
            faults.append(
                f"{stimulus.name} lasts {duration_s:.2f} s, and its reference {reference_duration_s:.2f} s. MUSHRA "
                "loops all signals of a content together, so give them the same length."
            )
    return faults


def _check_design_unchanged(study_file: StudyFile, design: StudyDesign, database: Database) -> None:
    stored_design = database.read_design()
    if stored_design is not None and stored_design != design and database.has_answers():
        changes = format_list(design.list_changes(stored_design))
        raise InputError(
            f"{study_file.path}: the design changed after answers came in ({changes}). Undo that change to continue. "
            f'To start over, export the answers, and add database = "{database.path.stem}-2.db" at the top of the '
            f"study file; {database.path.name} is kept."
        )
