import weakref

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, physio
from qoelab.core import validation
from qoelab.core.notes import find_note
from qoelab.physio._api import extraction


def test_unit_is_inferred_from_the_amplitude_unless_it_is_stated(generate_noise, select_values):
    expected = select_values(physio.features(generate_noise(), rate=250))
    in_volts = physio.features(generate_noise() * 1e-6, rate=250)
    in_millivolts = physio.features(generate_noise(), rate=250, unit="mV")
    assert_allclose(select_values(in_volts), expected, atol=1e-5)
    assert_allclose(select_values(in_millivolts), expected + np.log(1000), atol=1e-5)
    assert in_volts.inputs.loc[0, ["unit", "unit_source"]].tolist() == ["V", "values"]
    assert in_millivolts.inputs.loc[0, ["unit", "unit_source"]].tolist() == ["mV", "option"]


def test_every_result_states_its_channels_and_unit(simulation, quick_options):
    options = {"channels": "O1,O2", "folds": 2, **quick_options}
    fit = physio.fit(simulation.trials, **options)
    expected = [{"signal": "eeg", "channels": "O1, O2", "unit": "V", "unit_source": "file", "recordings": 10}]
    for result in (fit, fit.features, physio.score(fit, fit.features), physio.ablate(simulation.trials, **options)):
        assert result.to_dict()["inputs"] == expected
        assert "O1 and O2, in V" in result.conclusion


def test_one_nan_affects_only_its_windows(generate_noise, select_values):
    samples = generate_noise(2, 30)
    expected = physio.features(samples, rate=250)
    samples[0, 3000] = np.nan
    actual = physio.features(samples, rate=250)
    assert len(select_values(actual)) == len(select_values(expected)) - 2 * 5
    assert actual.quality["broken_windows"].item() == 2
    assert_allclose(select_values(actual, window=16), select_values(expected, window=16), atol=1e-5)


def test_bad_span_affects_only_its_windows_and_not_the_callers_recording(generate_noise):
    info = mne.create_info(["C3", "C4"], 250, "eeg")
    raw = mne.io.RawArray(generate_noise(2, 30) * 1e-6, info, first_samp=500, verbose="error")
    raw.set_annotations(mne.Annotations([12.1], [1], ["BAD_blink"]))
    assert set(range(19)) - set(physio.features(raw).table["window"]) == {7, 8}
    assert np.isfinite(raw.get_data()).all()


def test_real_flat_channel_and_padding_give_no_features(shared, select_values):
    directory = shared / "data/physio"
    with_flat_channel = physio.features(directory / "formats/eeglab/test_raw_chanloc.set", window=1)
    assert with_flat_channel.quality["flat_channels"].item() == "Fp1"
    assert "Fp1" not in set(with_flat_channel.table["channel"])
    padded = physio.features(directory / "as_saved/eegmat_Subject00_2.edf", signals="eeg")
    assert padded.table["window"].max() == 38
    assert padded.quality["broken_windows"].item() == 1
    assert select_values(padded).min() > 0


def test_short_and_truncated_trials_are_noted(generate_noise):
    trials = pd.DataFrame({"file": "a", "onset": [0, 4, 8], "duration": [3, 3 - 1 / 250, 9]})
    options = {"recordings": {"a": generate_noise()}, "rate": 250}
    features = physio.features(trials, **options)
    assert set(features.table["trial"]) == {1, 3}
    excluded = find_note(features.notes, "physio.excluded_trials").values["trials_by_reason"]
    assert excluded == {"shorter than a window of 3 s": [(2, "a", 4)]}
    assert find_note(features.notes, "physio.truncated_trials").values["trials"] == [(3, "a", 8)]
    with pytest.raises(InputError, match="in seconds"):
        physio.features(trials.assign(onset=[0, 4000, 8000]), **options)


def test_blinks_are_counted_and_rejected_only_on_request(generate_noise, select_values):
    samples = generate_noise(1, 30) / 2
    samples[0, 3200:3250] += 400 * np.hanning(50)
    retained = physio.features(samples, rate=250)
    assert retained.quality["artefact_share"].item() == 2 / 19
    assert len(select_values(retained)) == 95
    assert len(select_values(physio.features(samples, rate=250, reject=200))) == 85


def test_one_recording_is_in_memory_at_a_time(simulation, monkeypatch):
    references = []
    read_recording = extraction.read_recording

    def read_and_track(*arguments, **keywords):
        assert all(reference() is None for reference in references)
        recording = read_recording(*arguments, **keywords)
        references.append(weakref.ref(recording.signals["eeg"].samples))
        return recording

    monkeypatch.setattr(extraction, "read_recording", read_and_track)
    physio.features(simulation.trials, signals="eeg")
    assert len(references) == 10


def test_command_without_the_extra_gives_the_install_command(qoe, simulation, monkeypatch):
    monkeypatch.setattr(validation, "find_spec", lambda name: None)
    for arguments in (["evaluate", simulation.trials], ["compare", simulation.trials], ["simulate", "x"]):
        assert 'pip install ".[physio]"' in qoe("physio", *arguments, status=2).err


def test_command_spells_the_rate_parameter_as_its_flag(qoe, write_file):
    assert "--sample-rate" in qoe("physio", "features", write_file("O1,O2\n1,2\n3,4\n"), status=2).err
