import numpy as np
import pandas as pd
import pytest

from qoelab import InputError, physio
from qoelab.core.notes import find_note

INTERVALS_MS = np.round(np.random.default_rng(0).normal(800, 30, 75))
BEAT_TIMES = np.cumsum(INTERVALS_MS) / 1000


def format_empatica(beat_indices):
    rows = (f"{BEAT_TIMES[index]:.6f},{INTERVALS_MS[index] / 1000:.6f}\n" for index in beat_indices)
    return "1767261600.000000, IBI\n" + "".join(rows)


def format_polar():
    arrival_times = pd.to_datetime(1_767_261_600 + np.ceil(BEAT_TIMES), unit="s")  # one packet a second
    frame = pd.DataFrame({"Phone timestamp": arrival_times, "RR-interval [ms]": INTERVALS_MS.astype(int)})
    return frame.to_csv(sep=";", index=False, date_format="%Y-%m-%dT%H:%M:%S.000")


EXPORTS = {
    "Empatica": format_empatica(range(75)),
    "Polar": format_polar(),
    "list in ms": "".join(f"{interval:.0f}\n" for interval in INTERVALS_MS),
    "list in s": "".join(f"{interval / 1000:.3f}\r\n" for interval in INTERVALS_MS),
    "named column": pd.DataFrame({"RR": INTERVALS_MS}).to_csv(index=False),
    "time in ms": pd.DataFrame({"time": 1000 * BEAT_TIMES, "ibi": INTERVALS_MS}).to_csv(index=False),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_export_gives_the_heart_features_of_its_intervals(write_file, export):
    features = physio.features(write_file(EXPORTS[export]))
    trial = features.per_trial.iloc[0]
    assert trial["beats"] == 75
    assert trial["hr_bpm"] == pytest.approx(60_000 / INTERVALS_MS.mean())
    assert trial["sdnn_ms"] == pytest.approx(INTERVALS_MS.std(ddof=1))
    assert trial["rmssd_ms"] == pytest.approx(np.sqrt(np.mean(np.diff(INTERVALS_MS) ** 2)))
    assert (find_note(features.notes, "physio.interval_list") is not None) == export.startswith("list")


@pytest.mark.parametrize(("separator", "decimal_mark", "newline"), [(";", ",", "\r\n"), ("\t", ".", "\r")])
def test_empatica_file_saved_by_a_spreadsheet_keeps_its_times(write_file, separator, decimal_mark, newline):
    text = format_empatica(range(5, 75)).replace(",", separator).replace(".", decimal_mark).replace("\n", newline)
    assert physio.read(write_file(text)).beats.end_times == pytest.approx(BEAT_TIMES[5:])


def test_skipped_beats_keep_the_later_times_and_do_not_inflate_rmssd(write_file):
    write_file(format_empatica([*range(20), *range(40, 75)]), "IBI.csv")
    trials = physio.features(write_file("file,onset,duration\nIBI.csv,0,70\nIBI.csv,40,70\nIBI.csv,18,12\n")).per_trial
    differences = np.concatenate([np.diff(INTERVALS_MS[:20]), np.diff(INTERVALS_MS[40:])])
    assert trials["rmssd_ms"][0] == pytest.approx(np.sqrt(np.mean(differences**2)))
    assert trials["hr_bpm"][1] == pytest.approx(60_000 / INTERVALS_MS[BEAT_TIMES > 40].mean())
    assert trials["problem"].notna().tolist() == [False, False, True]


def test_respiration_rate_and_a_sampled_signal_are_not_intervals(write_file, generate_ecg):
    with pytest.raises(InputError):
        physio.read(pd.DataFrame({"time": np.arange(60) / 4, "RR": np.linspace(12, 18, 60)}))
    ecg = np.round(500 + 200 * generate_ecg(BEAT_TIMES, 12, 100))
    assert physio.read(write_file("\n".join(map(str, ecg))), rate=100, ecg="column_1").beats is None
    assert physio.read(pd.DataFrame({"ECG": ecg, "RR": 800}), rate=100).beats is None


def test_unnamed_column_that_the_caller_describes_is_not_intervals(write_file):
    with pytest.raises(InputError) as error:
        physio.read(write_file(EXPORTS["list in ms"]), names="TP9")
    assert "rate" in error.value.parameters


def test_rows_that_repeat_intervals_are_an_error():
    with pytest.raises(InputError, match="column 'time'"):
        physio.read(pd.DataFrame({"time": np.arange(300) / 4, "RR": np.repeat(INTERVALS_MS, 4)}))


@pytest.mark.parametrize("header", ["Subject 1\n\n1767261600.0, IBI\n", "1.77E+09, IBI\n", "elapsed,IBI\n", ""])
def test_beat_times_are_recognized_by_their_values(write_file, header):
    beat_indices = [*range(5, 20), *range(40, 75)]
    rows = format_empatica(beat_indices).partition("\n")[2]
    beats = physio.read(write_file(header + rows)).beats
    assert beats.end_times == pytest.approx(BEAT_TIMES[beat_indices])
    assert np.flatnonzero(~beats.follows_previous).tolist() == [15]


def test_beat_number_is_not_a_time():
    intervals_ms = np.tile([990, 998], 200)
    beats = physio.read(pd.DataFrame({"beat": np.arange(400), "RR": intervals_ms})).beats
    assert beats.end_times == pytest.approx(np.cumsum(intervals_ms) / 1000)


def test_polar_pulse_intervals_keep_their_gap(write_file):
    lines = format_polar().replace("Phone timestamp;RR", "Phone Data RX timestamp;PP").splitlines()
    beats = physio.read(write_file("\n".join(lines[:21] + lines[41:]))).beats
    assert beats.end_times[20] == pytest.approx(BEAT_TIMES[40], abs=0.5)


def test_timed_rows_without_a_beat_are_not_missed_beats():
    log = pd.DataFrame({"time": np.arange(700) / 10, "RR": np.nan})
    log.loc[np.ceil(BEAT_TIMES * 10).astype(int), "RR"] = INTERVALS_MS
    assert physio.read(log).beats.follows_previous.all()


def test_interval_sampled_once_a_second_is_an_error():
    times = np.arange(55)
    with pytest.raises(InputError, match="column 'time'"):
        physio.read(pd.DataFrame({"time": times, "RR": INTERVALS_MS[np.searchsorted(BEAT_TIMES, times)]}))


@pytest.mark.parametrize("values", [np.linspace(0.8, 0.9, 400), [1767261600, 4, *INTERVALS_MS / 1000]])
def test_skin_conductance_without_a_header_is_not_intervals(write_file, values):
    with pytest.raises(InputError):
        physio.read(write_file("\n".join(map(str, values))))
