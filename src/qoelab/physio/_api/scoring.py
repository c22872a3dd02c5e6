"""The function `score`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.errors import InputError
from qoelab.core.io.archive import resolve_model
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.physio._algorithms.learners.inputs import standardize_within_groups
from qoelab.physio._api.calibration import ModelFeatureReader, fit_calibration, has_several_subjects
from qoelab.physio._model import Model, ModelScorer, load
from qoelab.physio._notes import note_duration_mismatch, note_self_calibrated
from qoelab.physio._options import Names, RecordingOptions, TrialOptions
from qoelab.physio._readers.trials import RecordingsByName, TrialSource
from qoelab.physio._results.evaluation import Fit
from qoelab.physio._results.features import Features
from qoelab.physio._results.scores import Scores

#: A trial that is longer or shorter than the training trials by this factor gets a note.
_MAX_DURATION_RATIO = 2


def score(
    model: Model | Fit | FilePath,
    trials: TrialSource | Features,
    *,
    calibration: TrialSource | Features | None = None,
    recordings: RecordingsByName | None = None,
    events: Names | None = None,
    duration: float | None = None,
    subject: str | None = None,
    stimulus: str | None = None,
    ecg: str | None = None,
    breathing: str | None = None,
    names: Names | None = None,
    rate: float | None = None,
    unit: str | None = None,
) -> Scores:
    """Predict the class probabilities of each trial.

    Parameters
    ----------
    model : qoelab.physio.Model, qoelab.physio.Fit or path
        It determines the signals, the electrodes, the filter and the windows.
    trials : Features, or what `features` accepts
        The trials to score.
    calibration : recording or table, optional
        For a model that was normalised by subject: one subject's trials or recording. By default each subject in
        `trials` is normalised by their own trials, of which there must be two or more.
    recordings, events, duration, subject, stimulus : optional
        As in `features`.
    ecg, breathing, names, rate, unit : optional
        As in `read`.

    Returns
    -------
    Scores
        A row for each trial and factor.

    Examples
    --------
    >>> from qoelab import physio
    >>> study = physio.simulate("study", subjects=3, clips=9, seconds=6, rate=100)
    >>> model = physio.fit(study.trials, target="quality", shuffles=0)
    >>> rows = physio.score(model, study.trials).rows
    >>> rows[["p_low", "p_middle", "p_high"]].shape
    (27, 3)
    """
    trained_model = resolve_model(model, Model, load)
    reader = ModelFeatureReader(
        trained_model,
        RecordingOptions(ecg=ecg, breathing=breathing, names=names, rate=rate, unit=unit),
        TrialOptions(events=events, duration=duration, subject=subject, stimulus=stimulus),
        recordings,
    )
    features = reader.extract_features(trials)
    is_usable = np.array([trial.problem is None for trial in features.trials])
    notes = list(features.notes)
    matrices = _build_normalized_matrices(reader, features, is_usable, calibration, notes)
    usable_matrices = [matrix if usable else matrix[:0] for matrix, usable in zip(matrices, is_usable, strict=True)]
    records_by_trial = ModelScorer(trained_model).score_trials(usable_matrices)

    frame = features.trial_table.frame
    rows = [
        {**keys, **record}
        for keys, records in zip(frame.to_dict("records"), records_by_trial, strict=True)
        for record in records
    ]
    duration_ratios = frame["duration"][is_usable] / trained_model.seconds
    if not duration_ratios.between(1 / _MAX_DURATION_RATIO, _MAX_DURATION_RATIO).all():
        notes.append(note_duration_mismatch(training_duration=trained_model.seconds))
    input_paths = (*trained_model.inputs, *features.origin.inputs)
    origin = Provenance.from_call("physio.score", features.trial_table.table.source, input_paths)
    return Scores(
        model=trained_model, rows=pd.DataFrame(rows), inputs=features.inputs, notes=tuple(notes), origin=origin
    )


def _build_normalized_matrices(
    reader: ModelFeatureReader,
    features: Features,
    is_usable: BoolArray,
    calibration: TrialSource | Features | None,
    notes: list[str],
) -> list[FloatArray]:
    """Build the inputs of each trial, normalized by subject if the model was."""
    matrices = features.build_input_matrices(reader.model.measures)
    subject_rows = features.trial_table.group_rows_by_subject()
    if reader.model.normalise and calibration is None and all(is_usable[rows].sum() != 1 for rows in subject_rows):
        notes.append(note_self_calibrated())
        return standardize_within_groups(matrices, subject_rows)
    # The markers and the duration of the scored trials do not apply to the calibration.
    calibration_reader = replace(reader, trial_options=replace(reader.trial_options, events=None, duration=None))
    standardizer = fit_calibration(calibration_reader, calibration)
    if standardizer is None:
        return matrices
    if has_several_subjects(features):
        raise InputError(
            t"{Option('calibration')} is one subject's, but the trials are of several. Score each subject separately."
        )
    return [standardizer.transform(matrix) for matrix in matrices]
