"""The features that a trained model needs, and the scaling of a new subject."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.physio._algorithms.scaling import Standardizer, fit_standardizer
from qoelab.physio._api.extraction import extract_features
from qoelab.physio._model import Model
from qoelab.physio._options import FeatureOptions, RecordingOptions, TrialOptions
from qoelab.physio._readers.trials import RecordingsByName, TrialSource
from qoelab.physio._results.features import Features


@dataclass(frozen=True, eq=False)
class ModelFeatureReader:
    """Extracts features with the configuration of `model`."""

    model: Model
    recording_options: RecordingOptions
    trial_options: TrialOptions = field(default_factory=TrialOptions)
    recordings: RecordingsByName | None = None

    def extract_features(self, trials: TrialSource | Features, *, with_baseline: bool = True) -> Features:
        """Extract the features of `trials`, or check those that are already extracted."""
        config = self.model.recipe
        if isinstance(trials, Features):
            if trials.config != config:
                raise InputError("These features were not extracted as the model's were. Pass the trials instead.")
            return trials
        feature_options = FeatureOptions(
            signals=config.signals,
            channels=config.channels or None,
            window=config.window,
            high=config.high,
            causal=config.causal,
            baseline=config.baseline if with_baseline else 0,
            reject=config.reject,
        )
        return extract_features(trials, self.recordings, self.trial_options, feature_options, self.recording_options)


def has_several_subjects(features: Features) -> bool:
    """Return whether the table of trials names more than one subject."""
    frame = features.trial_table.frame
    return "subject" in frame and frame["subject"].nunique() > 1


def fit_calibration(reader: ModelFeatureReader, calibration: TrialSource | Features | None) -> Standardizer | None:
    """Fit one subject's scaling to their trials, or to a recording of theirs. None if the model needs no scaling."""
    model = reader.model
    if not model.normalise:
        if calibration is not None:
            raise InputError(t"This model was trained without normalisation by subject. Omit {Option('calibration')}.")
        return None
    if calibration is None:
        raise InputError(
            t"This model was trained with normalisation by subject. Set {Option('calibration')} to a recording of the "
            t"subject that is at least two trials long and spans good and bad quality."
        )
    features = _extract_calibration_trials(reader, calibration)
    matrices = [matrix for matrix in features.build_input_matrices(model.measures) if len(matrix)]
    if len(matrices) < 2 or has_several_subjects(features):
        raise InputError(
            f"{features.trial_table.table.source}: a calibration needs one subject, and at least two trials or twice "
            f"{model.seconds + model.recipe.baseline:g} s. Give a longer recording, or only that subject's trials."
        )
    return fit_standardizer(np.concatenate(matrices))


def _extract_calibration_trials(reader: ModelFeatureReader, calibration: TrialSource | Features) -> Features:
    """Extract the trials of `calibration`. A single span is split into trials of the training duration."""
    baseline_s = reader.model.recipe.baseline
    # A whole recording has no baseline before it.
    features = reader.extract_features(calibration, with_baseline=False)
    if isinstance(calibration, Features):
        return features
    if len(features.trials) > 1:
        return reader.extract_features(calibration) if baseline_s else features
    (span,) = features.trial_table.frame.to_dict("records")
    period_s = reader.model.seconds + baseline_s
    trial_count = max(int(span["duration"] / period_s + 1e-6), 1)
    onsets = span["onset"] + baseline_s + period_s * np.arange(trial_count)
    trials = pd.DataFrame({"file": span["file"], "onset": onsets, "duration": reader.model.seconds})
    recordings = {span["file"]: calibration, **(reader.recordings or {}), **features.trial_table.recordings}
    return replace(reader, recordings=recordings, trial_options=TrialOptions()).extract_features(trials)
