import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, physio
from qoelab.core.notes import find_note

RATE = 128
WINDOW_SIZE = 3 * RATE


@pytest.fixture(scope="module")
def linear_fit(eeg_features, quick_options):
    return physio.fit(eeg_features, **quick_options)


@pytest.fixture(scope="module")
def eeg(trial_frame):
    return physio.read(trial_frame["file"][0]).signals["eeg"]


@pytest.fixture(scope="module")
def window_frame(eeg):
    """One window as a table, with the electrodes in reverse order and a column of text."""
    return pd.DataFrame(eeg.samples[::-1, :WINDOW_SIZE].T, columns=eeg.names[::-1]).assign(note="x")


@pytest.mark.parametrize(
    "options",
    [
        {"model": "bilstm", "epochs": 1},
        {"model": "transformer", "epochs": 1, "baseline": 10, "measures": "de,power,asymmetry"},
        {"model": "convlstm", "epochs": 1, "signals": "eeg,ecg,breathing", "reject": 90},
        {"model": "trees", "signals": "ecg"},
        {"normalise": "subject"},
    ],
    ids=["bilstm", "transformer", "convlstm", "trees", "normalised"],
)
def test_stream_matches_batch_scores_for_any_chunks(trial_frame, quick_options, tmp_path, options):
    physio.fit(trial_frame[:45], folds=2, **quick_options, **options).save(tmp_path / "m.qoe")
    model = physio.load(tmp_path / "m.qoe")
    trial = trial_frame[-15:][:1]
    calibration = trial["file"].item() if model.normalise else None
    signals = physio.read(trial["file"].item(), signals=model.recipe.signals).signals
    baseline_s = model.recipe.baseline
    samples = np.vstack([signal.cut(10 - baseline_s, 40) for signal in signals.values()])
    split_indices = np.sort(np.random.default_rng(0).integers(0, samples.shape[1], 200))
    stream = physio.Stream(model, RATE, calibration=calibration)
    live = pd.DataFrame(record for chunk in np.split(samples, split_indices, axis=1) for record in stream.push(chunk))
    assert_allclose(np.diff(live["time_s"]), 1.5)
    expected = physio.score(model, trial, calibration=calibration).rows.filter(like="p_")
    assert_allclose(live[live["time_s"] == baseline_s + 15].filter(like="p_").astype(float), expected, atol=1e-6)
    assert pd.DataFrame(physio.Stream(model, RATE, calibration=calibration).push(samples)).equals(live)


def test_stream_command_prints_before_its_input_ends(linear_fit, eeg, window_frame, tmp_path):
    linear_fit.save(tmp_path / "m.qoe")
    command = [sys.executable, "-m", "qoelab", "physio", "stream", tmp_path / "m.qoe", "--sample-rate", str(RATE)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(window_frame.to_csv(index=False, sep=";", decimal=","), file=process.stdin, flush=True)
        record = json.loads(process.stdout.readline())
    assert process.returncode == 0
    (expected,) = physio.Stream(linear_fit, RATE).push(eeg.samples[:, :WINDOW_SIZE])
    assert record == pytest.approx(expected)


def test_stream_in_volts_needs_its_unit(linear_fit, eeg):
    with pytest.raises(InputError) as error:
        physio.Stream(linear_fit, RATE).push(eeg.samples * 1e-6)
    assert "unit" in error.value.parameters


def test_flat_window_gives_no_prediction(linear_fit, eeg):
    samples = np.hstack([eeg.samples[:, : 3 * WINDOW_SIZE], np.zeros((8, WINDOW_SIZE // 2))])
    records = physio.Stream(linear_fit, RATE).push(samples)
    assert [record["predicted"] is None for record in records] == [False] * 5 + [True]


def test_damaged_line_is_noted(linear_fit, window_frame):
    scores = physio.stream_lines(linear_fit, [*window_frame.to_csv(index=False).splitlines(), "1.5,2"], RATE)
    assert len(scores.rows) == len(scores.notes) == 1
    assert find_note(scores.notes, "physio.damaged_lines").values["lines"] == [386]


def test_example_converges_to_the_middle_of_the_ladder():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/steer_bitrate.py"))
    bitrates_kbps = example["run_session"]()
    assert bitrates_kbps[0] == 6000
    assert np.median(bitrates_kbps[4:]) in (1500, 2500)
