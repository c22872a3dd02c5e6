from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from qoelab import InputError, physio
from qoelab.core.notes import find_note


@pytest.mark.parametrize(
    ("normalise", "epochs", "min_linear_f1", "min_bilstm_f1"), [("none", None, 0.70, 0.66), ("subject", 10, 0.92, 0.85)]
)
def test_mental_arithmetic_is_detected_in_real_eeg(shared, normalise, epochs, min_linear_f1, min_bilstm_f1):
    features = physio.features(shared / "data/physio/eegmat/trials.csv", signals="eeg")
    linear = physio.evaluate(features, normalise=normalise, folds="fold")
    assert linear.cv["f1"] >= min_linear_f1
    assert linear.findings["above_chance"]
    assert abs(linear.controls["shuffled"] - 0.5) < 0.06
    bilstm = physio.evaluate(features, normalise=normalise, model="bilstm", epochs=epochs, shuffles=0, jobs=1)
    assert bilstm.cv["f1"] >= min_bilstm_f1


@pytest.mark.parametrize(("name", "stimulus_f1", "subject_f1"), [("liking", 0.682, 0.568), ("vr_ecg", 0.577, 0.44)])
def test_signal_does_not_beat_the_stimulus_on_real_opinions(shared, qoe, name, stimulus_f1, subject_f1):
    result = qoe("physio", "evaluate", shared / f"data/physio/{name}/trials.csv", "--json").json
    assert result["findings"]["beats_stimulus"] is False
    assert result["controls"]["stimulus_only"] == pytest.approx(stimulus_f1, abs=0.005)
    assert result["controls"]["subject_only"] == pytest.approx(subject_f1, abs=0.03)


def test_simulated_effect_is_found_and_no_other(eeg_features):
    result = physio.evaluate(eeg_features, target="quality,interest")
    assert result.models["above_chance"].tolist() == [True, False]
    assert result.cv["f1"] > result.controls["stimulus_only"]
    assert result.findings["adds_to_stimulus"]
    assert "No signal was found for interest" in result.conclusion
    predictions = result.predictions.query("factor == 'quality'")
    assert predictions.groupby("subject")["fold"].nunique().max() == 1
    expected = metrics.precision_recall_fscore_support(predictions["actual"], predictions["predicted"], average="macro")
    assert_allclose([result.cv[name] for name in ("precision", "recall", "f1")], expected[:3])
    assert result.confusion.query("factor == 'quality'")["trials"].sum() == 150


@pytest.mark.parametrize(("split", "tested_count"), [("trial", 150), ("paper", 30)])
def test_recognizing_subjects_is_not_a_finding(eeg_features, add_columns, split, tested_count):
    features = add_columns(eeg_features, taste=np.repeat(list("abbabaabab"), 15))
    assert not physio.evaluate(features, target="taste", shuffles=0).findings["above_chance"]
    result = physio.evaluate(features, target="taste", split=split, shuffles=0)
    assert result.cv["f1"] > 0.85
    assert result.controls["subject_only"] == 1
    assert find_note(result.notes, "physio.subjects_in_several_folds")
    assert not result.findings["above_chance"]
    assert len(result.predictions) == tested_count


def test_split_by_trial_finds_a_real_effect(eeg_features, quick_options):
    assert physio.evaluate(eeg_features, split="trial", **quick_options).findings["above_chance"]


def test_fold_column_that_splits_a_subject_is_an_error(eeg_features, add_columns, quick_options):
    with pytest.raises(InputError) as error:
        physio.evaluate(add_columns(eeg_features, fold=np.arange(150) % 5), **quick_options)
    assert error.value.parameters == {"folds": 5, "split": "trial"}


@pytest.mark.parametrize("infix", ["0", "_again"])
def test_subject_under_two_names_stays_in_one_fold(eeg_features, quick_options, infix):
    frame = eeg_features.trial_table.frame
    names = frame["subject"].where(frame.index % 2 == 0, frame["subject"].str.replace("_", f"_{infix}"))
    trial_table = replace(eeg_features.trial_table, frame=frame.assign(subject=names, stimulus=frame["trial"]))
    result = physio.evaluate(replace(eeg_features, trial_table=trial_table), **quick_options)
    assert result.predictions.groupby("file")["fold"].nunique().max() == 1
    assert result.controls["stimulus_only"] is None, "no stimulus is shared"


def test_overlapping_trials_of_unequal_length_stay_in_one_fold(trial_frame, quick_options):
    trials = trial_frame[:30]
    trials = pd.concat([trials, trials.assign(onset=trials["onset"] + 5, duration=7)])
    result = physio.evaluate(trials, split="trial", model="bilstm", epochs=1, folds=3, **quick_options)
    folds = result.predictions["fold"].tolist()
    assert folds[:30] == folds[30:]


def test_unknown_subjects_need_an_explicit_option(trial_frame, quick_options):
    trials = trial_frame[:45].drop(columns="subject")
    with pytest.raises(InputError) as error:
        physio.evaluate(trials, **quick_options)
    result = physio.evaluate(physio.features(trials, signals="eeg", **error.value.parameters), **quick_options)
    assert result.predictions.groupby("file")["fold"].nunique().tolist() == [1, 1, 1]


def test_extracted_features_accept_no_extraction_option(eeg_features, quick_options):
    with pytest.raises(InputError, match="window"):
        physio.evaluate(eeg_features, window=2, **quick_options)
    with pytest.raises(TypeError, match="windw"):
        physio.evaluate(eeg_features, windw=2)
