import numpy as np
import pandas as pd
import pytest

from qoelab import InputError, physio


@pytest.mark.parametrize("burst_size", [1, 12])
def test_rounded_repeated_and_jumping_timestamps(generate_noise, burst_size):
    indices = np.delete(np.arange(256 * 40), slice(2400, 2400 + 600))
    timestamps = np.round(1.6e9 + indices // burst_size * burst_size / 256, 3)
    frame = pd.DataFrame({"timestamps": timestamps, "TP9": generate_noise(1, 41)[0, indices]})
    eeg = physio.read(frame).signals["eeg"]
    assert eeg.rate == 256
    assert abs(np.isnan(eeg.samples).sum() - 600) <= 2
    frame.loc[5000:, "timestamps"] -= 9
    with pytest.raises(InputError, match="row 5001"):
        physio.read(frame)


def test_rate_reveals_the_unit_of_the_timestamps_or_contradicts_them(generate_noise):
    frame = pd.DataFrame({"time": np.arange(3000) * 4, "O1": generate_noise()[0], "dial": generate_noise()[1]})
    eeg = physio.read(frame, rate=250).signals["eeg"]
    assert (eeg.names, eeg.end) == (("O1",), 12)
    with pytest.raises(InputError, match="250 Hz") as error:
        physio.read(frame.assign(time=frame["time"] / 1000), rate=500)
    assert "rate" in error.value.parameters


def test_empty_electrode_column_is_a_flat_channel(generate_noise):
    frame = pd.DataFrame({"O1": generate_noise()[0], "O2": np.nan})
    assert physio.features(frame, rate=250).quality["flat_channels"].item() == "O2"


def test_row_without_values_or_marker_is_a_missing_sample(generate_noise):
    frame = pd.DataFrame({"time": np.arange(3000) / 250, "O1": generate_noise()[0], "marker": 0})
    frame.loc[100, "O1"] = np.nan
    frame.loc[500:749, "marker"] = 4
    recording = physio.read(frame)
    assert np.flatnonzero(np.isnan(recording.signals["eeg"].samples)).tolist() == [100]
    assert recording.annotations == [(2, 1, "4")]


def test_real_tables_as_saved(shared):
    directory = shared / "data/physio/as_saved"
    names = [f"C{number}" for number in range(14)]
    features = physio.features(directory / "liking_s01_p01.txt", rate=128, names=names, channels="C1")
    assert features.config.channels == ("C1",)
    assert physio.features(directory / "vr_ecg_P1_V1.csv").per_trial["hr_bpm"].between(50, 120).all()
