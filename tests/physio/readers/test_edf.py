import edfio
import numpy as np
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, physio
from qoelab.core.notes import find_note


@pytest.fixture
def write_edf(tmp_path):
    def write(channels, annotations=(), transducer=""):
        """Write `channels` of (label, samples, rate, unit) and `annotations` of (onset, duration, text)."""
        signals = [
            edfio.EdfSignal(samples, rate, label=label, physical_dimension=unit, transducer_type=transducer)
            for label, samples, rate, unit in channels
        ]
        edf_annotations = [edfio.EdfAnnotation(*annotation) for annotation in annotations]
        edfio.Edf(signals, annotations=edf_annotations or None).write(tmp_path / "a.edf")
        return tmp_path / "a.edf"

    return write


def move_records(path, first_onset, record_count, shift_s):
    """Mark a file as EDF+D, and add `shift_s` to the two-digit times of `record_count` records."""
    content = path.read_bytes().replace(b"EDF+C", b"EDF+D")
    for onset in reversed(range(first_onset, first_onset + record_count)):
        for separator in (b"\x14", b"\x15"):
            content = content.replace(b"+%d%s" % (onset, separator), b"+%d%s" % (onset + shift_s, separator))
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("scale", "unit", "expected_unit", "expected_source"),
    [
        (1, "uV", "uV", "file"),
        (1, "", "uV", "assumed"),
        (1, "uv", "uV", "file"),
        (1, "V", "uV", "values"),
        (1e-3, "mV", "mV", "file"),
        (1e-3, "?#", "mV", "values"),
        (1e-3, "uV", "mV", "values"),
    ],
)
def test_blank_garbled_or_wrong_unit_gives_microvolts(
    write_edf, generate_noise, select_values, scale, unit, expected_unit, expected_source
):
    samples = generate_noise(1)
    features = physio.features(write_edf([("Cz", scale * samples[0], 250, unit)]))
    assert_allclose(select_values(features), select_values(physio.features(samples, rate=250)), atol=2e-3)
    assert (find_note(features.notes, "physio.rescaled_unit") is not None) == (expected_source == "values")
    assert features.inputs.to_numpy().tolist() == [["eeg", "Cz", expected_unit, expected_source, 1]]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_annotations_in_either_encoding_and_signals_at_their_own_rates(write_edf, generate_noise, encoding):
    channels = [("EEG Cz", generate_noise(1, 20, 128)[0], 128, "uV"), ("ECG", generate_noise(1, 20, 512)[0], 512, "uV")]
    annotations = [[2, 4, "qualité élevée"], [9, 6, "dégradé"]]
    path = write_edf(channels, annotations)
    for _, _, text in annotations:
        original = text.encode() + b"\x14"
        replacement = (text.encode(encoding) + b"\x14").ljust(len(original), b"\0")
        path.write_bytes(path.read_bytes().replace(original, replacement))
    assert {kind: signal.rate for kind, signal in physio.read(path).signals.items()} == {"eeg": 128, "ecg": 512}
    trials = physio.features(path, events="qualité élevée,dégradé", signals="eeg").per_trial
    assert trials[["onset", "duration", "label"]].to_numpy().tolist() == annotations


def test_table_rows_take_the_occurrences_of_a_marker_in_order(write_edf, generate_noise, write_file):
    write_edf([("Cz", generate_noise(1, 20)[0], 250, "uV")], [(2, 0, "go"), (5, 0, "x"), (11, 0, "go")])
    trials = physio.features(write_file("File;Marker;Duration\na.edf;GO;4,5\na.edf;go;6\n")).per_trial
    assert trials[["onset", "duration"]].to_numpy().tolist() == [[2, 4.5], [11, 6]]
    with pytest.raises(InputError, match=r"row 2.* 2 times"):
        physio.features(write_file("file,event,duration\na.edf,go,4\n"))


def test_annotation_of_several_channels_is_one_marker(write_edf, generate_noise):
    path = write_edf([("Cz", generate_noise(1)[0], 250, "uV")], [(2, 1, "blink@@Cz"), (2, 1, "blink@@Pz")])
    assert physio.read(path).annotations == [(2, 1, "blink")]


def test_pause_is_a_gap_and_later_annotations_keep_their_times(write_edf, generate_noise):
    samples = generate_noise(1, 20, 128)[0]
    channels = [("O1", samples, 128, "uV"), ("ECG", generate_noise(1, 20, 256)[0], 256, "uV")]
    path = write_edf(channels, [(14, 4, "clip")])
    move_records(path, first_onset=12, record_count=8, shift_s=30)
    recording = physio.read(path)
    eeg = recording.signals["eeg"]
    assert recording.annotations == [(44, 4, "clip")]
    assert [signal.end for signal in recording.signals.values()] == [50, 50]
    assert np.isnan(eeg.cut(12, 30)).all()
    assert_allclose(eeg.cut(0, 12)[0], samples[: 12 * 128], atol=0.01)
    assert_allclose(eeg.cut(44, 4)[0], samples[14 * 128 : 18 * 128], atol=0.01)


def test_discontinuous_file_without_a_pause_has_no_gap(write_edf, generate_noise):
    path = write_edf([("O1", generate_noise(1)[0], 250, "uV")], [(1, 0, "start")])
    expected = physio.read(path).signals["eeg"].samples
    move_records(path, first_onset=10, record_count=0, shift_s=0)
    assert_allclose(physio.read(path).signals["eeg"].samples, expected)


def test_overlapping_records_are_an_error(write_edf, generate_noise):
    path = write_edf([("O1", generate_noise(1, 20)[0], 250, "uV")], [(1, 0, "start")])
    move_records(path, first_onset=19, record_count=1, shift_s=-5)
    with pytest.raises(InputError, match=r"a\.edf.*EDF\+D"):
        physio.read(path)


def test_transducer_identifies_numbered_electrodes(write_edf, generate_noise):
    channels = [(label, samples, 250, "uV") for label, samples in zip(["A1", "EXG1"], generate_noise(), strict=True)]
    assert physio.read(write_edf(channels, transducer="Active Electrode")).signals["eeg"].names == ("A1",)
    with pytest.raises(InputError) as error:
        physio.read(write_edf(channels))
    assert "channels" in error.value.parameters


@pytest.mark.parametrize("idle_bits", [0, 0xFF00, 0x190000])
def test_biosemi_status_channel_gives_markers(tmp_path, generate_noise, idle_bits):
    status = np.full(3000, float(idle_bits))
    status[500:525] += 1
    status[2000:2025] += 12
    full_range = (-(2**23), 2**23 - 1)
    signals = [
        edfio.BdfSignal(generate_noise(1)[0], 250, label="Cz", physical_dimension="uV"),
        edfio.BdfSignal(status, 250, label="Status", physical_range=full_range, digital_range=full_range),
    ]
    edfio.Bdf(signals).write(tmp_path / "a.bdf")
    trials = physio.features(tmp_path / "a.bdf", events="1,12", duration=3).per_trial
    assert trials[["onset", "label"]].to_numpy().tolist() == [[2, 1], [8, 12]]
