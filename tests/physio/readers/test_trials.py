import pandas as pd
import pytest

from qoelab import physio


@pytest.mark.parametrize(("column", "cell"), [("Onset (ms)", 5000), ("stim_onset", 5), ("start", "0:05")])
def test_onset_in_common_spellings(generate_noise, column, cell):
    trials = pd.DataFrame({"file": ["a"], column: [cell], "duration": [4]})
    assert physio.features(trials, recordings={"a": generate_noise()}, rate=250).per_trial["onset"].item() == 5


def test_bids_path_gives_the_subject(generate_noise):
    recordings = {"sub-01/eeg/sub-01_task-a": generate_noise(), "sub-02/eeg/sub-02_task-a": generate_noise()}
    assert physio.features(recordings, rate=250).per_trial["subject"].tolist() == ["sub-01", "sub-02"]
