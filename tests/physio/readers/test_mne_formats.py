import json
import struct
from datetime import UTC, datetime

import mffpy
import mne
import numpy as np
import pytest
from antio.libeep import pyeep
from mffpy.bin_writer import BinWriter
from numpy.testing import assert_allclose
from scipy.io import savemat

from qoelab import InputError, physio
from qoelab.physio._algorithms.electrodes import PAPER_ELECTRODES

RATE = 250
NAMES = ("O1", "O2")


def write_eeglab(path, samples, types=("EEG", "EEG")):
    locations = np.rec.fromarrays([np.array(NAMES, dtype=object), np.array(types, dtype=object)], names="labels,type")
    channel_count, sample_count = samples.shape
    fields = {"nbchan": channel_count, "pnts": sample_count, "trials": 1, "srate": RATE, "xmin": 0}
    savemat(path, {"EEG": fields | {"data": samples, "chanlocs": locations, "event": []}}, appendmat=False)


def write_ant_cnt(path, samples):
    channel_info = pyeep.create_channel_info()
    for name in NAMES:
        pyeep.add_channel(channel_info, name, "ref", "uV")
    handle = pyeep.write_cnt(str(path), RATE, channel_info, 0)
    pyeep.add_samples(handle, samples.T.ravel().tolist(), len(samples))
    pyeep.close(handle)


def write_neuroscan_cnt(path, samples):
    """Write the setup block, a block for each channel, 16-bit samples of 0.01 uV and an empty event table."""
    header = bytearray(900 + 75 * len(samples))
    data = np.round(100 * samples.T).astype("<i2").tobytes()
    struct.pack_into("<H", header, 370, len(samples))
    struct.pack_into("<H", header, 376, RATE)
    struct.pack_into("<I", header, 864, samples.shape[1])
    struct.pack_into("<ifi", header, 886, len(header) + len(data), 1, 1)
    for index, name in enumerate(NAMES):
        struct.pack_into("<10s9xff32xf8xf", header, 900 + 75 * index, name.encode(), index, 1, 204.8, 0.01)
    path.write_bytes(header + data + struct.pack("<Bii", 2, 0, 0))


def write_gdf(path, samples):
    """Write GDF 1.25 with one record of 16-bit samples of 0.01 uV."""
    channel_count, sample_count = samples.shape
    header = b"GDF 1.25" + b"X X".ljust(160) + b"2026010110000000"
    header += struct.pack("<q44xqIII", 256 * (1 + channel_count), 1, sample_count // RATE, 1, channel_count)
    header += b"".join(name.encode().ljust(16) for name in NAMES) + b" " * 80 * channel_count
    fields = [("8s", b"uV".ljust(8)), ("d", -300), ("d", 300), ("q", -30_000), ("q", 30_000), ("80s", b" " * 80)]
    for code, value in [*fields, ("i", sample_count), ("i", 3), ("32s", b"")]:
        header += struct.pack(f"<{code}", value) * channel_count
    path.write_bytes(header + np.round(100 * samples).astype("<i2").tobytes() + struct.pack("<B3sI", 1, b"\xfa", 0))


@pytest.mark.parametrize(
    ("file_name", "write_file"),
    [("a.set", write_eeglab), ("a.cnt", write_ant_cnt), ("a.cnt", write_neuroscan_cnt), ("a.gdf", write_gdf)],
)
def test_format_gives_its_samples_in_microvolts(tmp_path, generate_noise, file_name, write_file):
    samples = generate_noise()
    write_file(tmp_path / file_name, samples)
    eeg = physio.read(tmp_path / file_name).signals["eeg"]
    assert (eeg.names, eeg.rate) == (NAMES, RATE)
    assert_allclose(eeg.samples, samples, atol=0.01)


def test_mff_directory_is_read_without_other_output(qoe, generate_noise):
    samples = generate_noise(33).astype(np.float32)
    binary = BinWriter(RATE)
    binary.add_block(samples)
    writer = mffpy.Writer("a.mff")
    writer.addxml("fileInfo", recordTime=datetime(2026, 1, 1, tzinfo=UTC))
    writer.add_coordinates_and_sensor_layout("HydroCel GSN 32 1.0")
    writer.addbin(binary)
    writer.write()
    result = qoe("physio", "features", "a.mff/", "--json").json
    assert result["trials"][0]["de_E1_beta"] == pytest.approx(
        physio.features(samples[0], rate=RATE, names="O1").per_trial["de_O1_beta"].item()
    )


@pytest.mark.parametrize("channel_type", ["EOG", "MISC"])
def test_eeglab_channel_of_another_type_is_in_microvolts(tmp_path, generate_noise, channel_type):
    samples = generate_noise()
    write_eeglab(tmp_path / "a.set", samples, types=(channel_type, "EEG"))
    assert_allclose(physio.read(tmp_path / "a.set", channels="O1,O2").signals["eeg"].samples, samples, atol=1e-4)


def test_eeglab_in_matlab_7_3_format_matches_mne(shared):
    path = shared / "cases/physio/eeglab-v73/sub-01.set"
    expected = mne.io.read_raw_eeglab(path, verbose="error").get_data(units="uV")
    assert_allclose(physio.read(path).signals["eeg"].samples, expected)


def test_trigger_channel_matches_find_events_without_repeating_annotations(generate_noise):
    trigger = np.zeros(3000)
    for start, code in ((250, 3), (1000, 5), (2000, 3)):
        trigger[start : start + 10] = code
    info = mne.create_info(["Cz", "STI 014", "STI 001"], RATE, ["eeg", "stim", "stim"])
    raw = mne.io.RawArray([1e-6 * generate_noise(1)[0], trigger, trigger > 0], info, first_samp=700, verbose="error")
    raw.set_annotations(mne.Annotations([4], [0], ["5"]))
    events = mne.find_events(raw, "STI 014", verbose="error")
    expected = [((sample - raw.first_samp) / RATE, str(code)) for sample, _, code in events]
    assert [(pytest.approx(onset), text) for onset, _, text in physio.read(raw).annotations] == expected


def test_analog_channel_named_trigger_gives_no_markers(generate_noise):
    info = mne.create_info(["Cz", "Trigger"], RATE, ["eeg", "stim"])
    raw = mne.io.RawArray(generate_noise() * [[1e-6], [1]], info, verbose="error")
    assert physio.read(raw).annotations == []


def test_real_files_match_their_reference_readers(shared):
    trigger_codes = {"formats/status_channel.bdf", "formats/brainvision_raw.fif"}  # the reference omits these
    for file, expected in json.loads((shared / "expected/physio/formats.json").read_text()).items():
        path = shared / "data/physio" / file
        recording = physio.read(path)
        eeg = recording.signals["eeg"]
        assert (eeg.rate, eeg.samples.shape[1]) == (expected["fs"], expected["samples"]), file
        statistics = [*eeg.samples[0, :3], eeg.samples[0].mean()]
        assert_allclose(statistics, [*expected["first_uv"], expected["mean_uv"]], rtol=1e-5, atol=1e-3)
        assert not any(word in name for name in eeg.names for word in ("Status", "AUX", "POL", "ECG", "STI", "TRSP"))
        markers = [[round(onset, 4), text] for onset, _, text in recording.annotations]
        if file in trigger_codes:
            raw = mne.io.read_raw(path, verbose="error")
            events = mne.find_events(raw, consecutive=True, shortest_event=1, verbose="error")
            assert markers == [[round(sample / eeg.rate, 4), str(code)] for sample, _, code in events], file
        elif "annotations" in expected:
            assert markers == expected["annotations"], file


def test_hydrocel_net_has_the_papers_electrodes_and_is_too_short(shared):
    path = shared / "data/physio/formats/egi_256.raw"
    assert physio.read(path, channels="paper").signals["eeg"].names == PAPER_ELECTRODES
    with pytest.raises(InputError, match="egi_256") as error:
        physio.features(path)
    assert "window" in error.value.parameters


@pytest.mark.parametrize("suffix", [".edf", ".bdf", ".vhdr", ".set", ".fif", ".raw", ".cnt", ".gdf", ".xdf", ".csv"])
@pytest.mark.parametrize("content", [b"", b"0       not a recording" * 40], ids=["empty", "garbage"])
def test_damaged_recording_raises_input_error(write_file, suffix, content):
    with pytest.raises(InputError, match=f"a{suffix}"):
        physio.features(write_file(content, f"a{suffix}"))
