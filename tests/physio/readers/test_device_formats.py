"""The layouts follow the files that the programs write; the samples are simulated."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, open_table, physio

UNIX_START = 1_767_261_600


def format_rows(columns, separator=",", number_format="{:.3f}"):
    cells = [[cell if isinstance(cell, str) else number_format.format(cell) for cell in column] for column in columns]
    return "".join(separator.join(row) + "\n" for row in zip(*cells, strict=True))


def format_times(sample_count, rate, time_format="%H:%M:%S.%f"):
    times = pd.to_datetime(UNIX_START + np.arange(sample_count) / rate, unit="s")
    return times.strftime(time_format).str[:-3].tolist()


def count_samples(sample_count, modulus=256):
    return [str(index % modulus) for index in range(sample_count)]


@pytest.mark.parametrize(
    ("channel_count", "states_count", "clock_count", "decimal_mark"),
    [(8, True, 2, "."), (8, False, 1, "."), (4, False, 0, "."), (16, False, 1, "."), (8, False, 1, ",")],
)
def test_openbci_without_header_row(write_file, generate_noise, channel_count, states_count, clock_count, decimal_mark):
    samples = 5000 + generate_noise(channel_count + 3, 2)
    clocks = [format_times(500, 250), [str(1000 * UNIX_START + 4 * index) for index in range(500)]]
    rows = format_rows([count_samples(500), *samples, *clocks[:clock_count]], ", ").replace(".", decimal_mark)
    count_line = f"%Number of channels = {channel_count}" if states_count else "%"
    text = f"%OpenBCI Raw EEG Data\n{count_line}\n%Sample Rate = 250.0 Hz\n%First Column = SampleIndex\n{rows}"
    eeg = physio.read(write_file(text, "raw.txt")).signals["eeg"]
    assert (eeg.rate, eeg.file_unit) == (250, "uV")
    assert_allclose(eeg.samples, samples[:channel_count], atol=1e-3)


def test_openbci_with_header_row_and_marker(write_file, generate_noise):
    samples = generate_noise(3, 2)
    markers = np.where(np.arange(500) == 250, 3, 0)
    header = "Sample Index, EXG Channel 0, EXG Channel 1, Accel Channel 0, Timestamp, Marker Channel"
    rows = format_rows([count_samples(500), *samples, UNIX_START + np.arange(500) / 250, markers], ", ")
    path = write_file(
        f"%OpenBCI Raw EXG Data\n%Number of channels = 2\n%Sample Rate = 250 Hz\n{header}\n{rows}", "raw.txt"
    )
    recording = physio.read(path, names="O1,O2")
    assert recording.signals["eeg"].names == ("O1", "O2")
    assert_allclose(recording.signals["eeg"].samples, samples[:2], atol=1e-3)
    assert [(onset, text) for onset, _, text in recording.annotations] == [(1, "3")]


@pytest.mark.parametrize(
    ("channel_count", "time_index", "rate", "separator"), [(4, 13, 200, "\t"), (8, 22, 250, ","), (16, 30, 125, "\t")]
)
def test_brainflow_boards(write_file, generate_noise, channel_count, time_index, rate, separator):
    samples = generate_noise(time_index - 1, 2, rate)
    indices = np.arange(2 * rate)
    columns = [indices % 256, *samples, UNIX_START + indices / rate, np.where(indices == rate, 5, 0)]
    recording = physio.read(write_file(format_rows(columns, separator, "{:.6f}"), "BrainFlow-RAW_0.csv"))
    assert recording.signals["eeg"].rate == rate
    assert_allclose(recording.signals["eeg"].samples, samples[:channel_count], atol=1e-6)
    assert [(onset, text) for onset, _, text in recording.annotations] == [(1, "5")]


def test_headerless_table_of_another_device_is_not_eeg(write_file, generate_noise):
    with pytest.raises(InputError) as error:
        physio.read(write_file(format_rows(generate_noise(24, 1), "\t")), rate=250)
    assert "channels" in error.value.parameters


@pytest.mark.parametrize(
    "preamble",
    [
        "title:a, sampling:128, labels:COUNTER AF3 T7 GYROX CQ_AF3 TIME_STAMP_s MARKER, units:emotiv",
        "title:a, start timestamp:1.5, sampling rate:eeg_128;mot_32;pow_8, samples:256, version:2.0\n"
        "EEG.Counter,EEG.AF3,EEG.T7,POW.AF3.Theta,CQ.AF3,EEG.Interpolated,MarkerValueInt",
    ],
    ids=["TestBench", "EmotivPRO"],
)
def test_emotiv(qoe, write_file, generate_noise, preamble):
    samples = 4200 + generate_noise(4, 4, 128)
    indices = np.arange(512)
    rows = format_rows([indices % 128, *samples, indices // 128, np.where(indices == 64, 9, 0)])
    path = write_file(f"{preamble}\n{rows}")
    eeg = physio.read(path).signals["eeg"]
    assert (eeg.names, eeg.rate) == (("AF3", "T7"), 128)
    assert_allclose(eeg.samples, samples[:2], atol=1e-3)
    result = qoe("physio", "features", path, "--events", 9, "--duration", 3, "--encoding", "utf-8", "--json").json
    assert result["trials"][0]["onset"] == 0.5


def format_mind_monitor(samples, rate):
    times = format_times(samples.shape[1], rate, "%Y-%m-%d %H:%M:%S.%f")
    return ["TimeStamp,Alpha_TP9,RAW_TP9,RAW_AF7,AUX_RIGHT,Elements", *format_rows([times, *samples]).splitlines()]


def test_mind_monitor_event_rows_are_markers(write_file, generate_noise):
    samples = 800 + generate_noise(4, 4, 256)
    lines = format_mind_monitor(samples, 256)
    for row, event in ((513, "/Marker/1"), (257, "/muse/elements/blink"), (1, "/muse/event/connected Muse-1")):
        lines.insert(row, f"{lines[row].partition(',')[0]},,,,,{event}")
    path = write_file("\n".join(lines))
    recording = physio.read(open_table(path))
    assert recording.signals["eeg"].rate == 256
    assert_allclose(recording.signals["eeg"].samples, samples[1:3], atol=1e-3)
    assert [onset for onset, _, _ in recording.annotations] == [0, 1, 2]
    assert physio.features(path, events="1", duration=2, window=1).per_trial["onset"].item() == 2


@pytest.mark.parametrize("rate", [None, 256])
def test_mind_monitor_summary_rows_are_refused_without_advising_a_rate(write_file, generate_noise, rate):
    path = write_file("\n".join(format_mind_monitor(generate_noise(4, 30, 1), 1)))
    with pytest.raises(InputError, match="Constant") as error:
        physio.read(path, rate=rate)
    assert error.value.parameters == {}


def format_opensignals(devices, columns):
    header = json.dumps({f"00:0{index}": device for index, device in enumerate(devices)})
    rows = format_rows(columns, "\t", "{:.0f}").replace("\n", "\t\n")
    return f"# OpenSignals Text File Format. Version 1\n# {header}\n# EndOfHeader\n{rows}"


def test_opensignals_sensors_are_identified_and_calibrated(write_file, generate_ecg, generate_noise):
    device = {"device": "bitalino_rev", "sampling rate": 100, "sensor": ["ECG", "EEG", "EDA"]}
    device |= {"column": ["nSeq", "I1", "O1", "O2", "A1", "A2", "A3"], "resolution": [4, 1, 1, 1, 10, 10, 10]}
    ecg_mv = generate_ecg(np.arange(0.5, 14, 0.8), 14, 100)
    eeg_uv, eda = generate_noise(2, 14, 100) / 4
    # The transfer function of the data sheets: volts = (count / 2^10 - 1/2) * 3.3 / gain.
    counts = [1024 * (0.5 + volts * gain / 3.3) for volts, gain in ((ecg_mv / 1e3, 1100), (eeg_uv / 1e6, 41_782))]
    path = write_file(format_opensignals([device], [np.arange(1400) % 16, *np.zeros((3, 1400)), *counts, eda]), "a.txt")
    signals = physio.read(path).signals
    assert {kind: signal.names for kind, signal in signals.items()} == {"eeg": ("A2",), "ecg": ("A1",)}
    assert_allclose(signals["eeg"].samples[0], eeg_uv, atol=0.04)  # half a count
    assert_allclose(signals["ecg"].samples[0], 1000 * ecg_mv, atol=1.5)
    assert physio.features(path).per_trial["hr_bpm"].item() == pytest.approx(75, abs=0.1)


def test_opensignals_with_two_devices_and_an_unidentified_sensor(write_file, generate_noise):
    device = {"sampling rate": 250, "column": ["nSeq", "DI", "CH1"]}
    devices = [device | {"sensor": ["RESPIRATION"], "position": 1}, device | {"sensor": ["RAW"], "position": 0}]
    samples = np.round(generate_noise(6, 1)) + 500
    path = write_file(format_opensignals(devices, samples), "a.txt")
    assert physio.read(path).available == ("breathing",)
    signals = physio.read(path, ecg="CH1").signals
    assert_allclose(np.vstack([signals["ecg"].samples, signals["breathing"].samples]), samples[[2, 5]])


def test_opensignals_with_a_damaged_header_names_the_file(write_file):
    with pytest.raises(InputError, match=r"a\.txt"):
        physio.read(write_file("# OpenSignals Text File Format\n# {\n# EndOfHeader\n1\t2\n", "a.txt"))


def test_bursts_of_half_a_second_are_not_gaps(write_file):
    times = np.arange(20_000) / 250
    rows = pd.DataFrame({"EXG Channel 0": 20 * np.sin(20 * np.pi * times), "Timestamp": 1.7e9 + (times * 2 // 1) / 2})
    text = rows.drop(range(5000, 7500)).to_csv(index=False)
    eeg = physio.read(write_file("%OpenBCI Raw EXG Data\n%Sample Rate = 250 Hz\n" + text)).signals["eeg"]
    assert np.flatnonzero(np.isnan(eeg.samples[0])).tolist() == list(range(5000, 7500))
    assert eeg.drift == pytest.approx(1, abs=1e-4)


def format_opensignals_channel(counter, values, sensor="EEG"):
    device = {"device": "biosignalsplux", "sensor": [sensor], "column": ["nSeq", "CH1"], "resolution": [16]}
    header = json.dumps({"00:07": device | {"sampling rate": 100}})
    rows = "".join(f"{number}\t{value}\n" for number, value in zip(counter, values, strict=True))
    return f"# OpenSignals Text File Format\n# {header}\n# EndOfHeader\n{rows}"


@pytest.mark.parametrize("modulus", [16, 2**32])
def test_opensignals_sequence_numbers_reveal_lost_samples(write_file, modulus):
    counter = np.delete(np.arange(200), range(50, 55)) % modulus
    eeg = physio.read(write_file(format_opensignals_channel(counter, [40_000] * 195))).signals["eeg"]
    assert np.flatnonzero(np.isnan(eeg.samples[0])).tolist() == [50, 51, 52, 53, 54]


@pytest.mark.parametrize(("sensor", "value"), [("EEG", 49_152), ("RAW", 49_152), ("EEG", 17.861)])
def test_opensignals_converts_counts_only(write_file, sensor, value):
    path = write_file(format_opensignals_channel(range(200), [value] * 200, sensor))
    assert physio.read(path, channels="CH1").signals["eeg"].samples == pytest.approx(17.861, abs=1e-3)


def test_frequent_packet_loss_keeps_the_sample_times(write_file):
    indices = np.arange(20_000)
    rows = pd.DataFrame({"Sample Index": indices % 256, "EXG Channel 0": 1.0, "Timestamp": 1.7e9 + indices // 125 / 2})
    is_lost = (indices % 100 >= 85) & (indices < 14_000)
    text = rows[~is_lost].to_csv(index=False)
    eeg = physio.read(write_file("%OpenBCI Raw EXG Data\n%Sample Rate = 250 Hz\n" + text)).signals["eeg"]
    assert np.array_equal(np.isnan(eeg.samples[0]), is_lost)
