import numpy as np
import pandas as pd
import pytest

from qoelab import InputError, physio
from qoelab.physio._readers.channels import classify_channel, select_channels


def test_electrodes_match_in_any_spelling():
    names = ["EEG Fp1-CPz", "fp2-le", "FPz", "T7..", "Fp1-F7", "EEG O1 - A1", "Status"]
    assert select_channels("fp1,FP2,Fpz,T3,O1", names, "a") == [0, 1, 2, 3, 5]


@pytest.mark.parametrize(
    ("selection", "names", "absent_name"),
    [("F7", ["EEG Fp1-CPz", "Fp1-F7"], "F7"), ("paper", [f"E{number}" for number in range(1, 129)], "Fp1")],
)
def test_no_other_electrode_replaces_an_absent_one(selection, names, absent_name):
    with pytest.raises(InputError, match=rf"channel {absent_name}.*{names[0]}") as error:
        select_channels(selection, names, "a")
    assert set(error.value.parameters) == {"channels", "names"}


@pytest.mark.parametrize(
    ("name", "channel_type", "expected_kind"),
    [
        *((name, "", "eeg") for name in ("Cz", "RAW_TP9", "Fp1-F7", "EEG 001", "eegRawValue", "EXG Channel 3")),
        *((name, "", "unknown") for name in ("ch1", "column_2", "A2", "x", "value")),
        *((name, "eeg", "other") for name in ("EXG1", "Status", "EEG.Counter", "Alpha_TP9", "EOG left")),
        ("A2", "eeg", "eeg"),
        ("O1", "digital", "other"),
        ("EKG", "eeg", "ecg"),
        ("A2", "resp", "breathing"),
    ],
)
def test_channel_kind_follows_name_and_header(name, channel_type, expected_kind):
    assert classify_channel(name, channel_type) == expected_kind


def test_numbered_columns_are_eeg_only_on_request(generate_noise):
    first, second, dial = generate_noise(3)
    frame = pd.DataFrame({"time": np.arange(3000) / 250, "ch1": first, "ch2": second, "dial": dial})
    with pytest.raises(InputError, match="ch1, ch2 and dial") as error:
        physio.read(frame)
    assert set(error.value.parameters) == {"channels", "names", "ecg", "breathing"}
    assert physio.read(frame, channels="ch1,ch2").signals["eeg"].names == ("ch1", "ch2")
    assert physio.read(frame, names="O1,O2,dial").signals["eeg"].names == ("O1", "O2")
    assert physio.read(frame, ecg="ch2").available == ("ecg",)


def test_unknown_columns_beside_a_known_signal_are_ignored(generate_noise):
    ecg, first, second = generate_noise(3)
    recording = physio.read(pd.DataFrame({"ECG": ecg, "x1": first, "x2": second}), rate=250)
    assert recording.available == ("ecg",)
