import gzip
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose

from qoelab import physio

FILE_HEADER_TAG, STREAM_HEADER_TAG, SAMPLES_TAG = 1, 2, 3


def encode_chunk(tag, content):
    return struct.pack("<BIH", 4, len(content) + 2, tag) + content


def encode_stream(stream_id, stream_type, rate, start_time, samples, labels=()):
    """Encode `samples` by sample and channel. A stream without a rate has one string for each sample."""
    channel_count = len(labels) or 1
    channels = "".join(f"<channel><label>{label}</label></channel>" for label in labels)
    header = (
        f"<info><name>EEG</name><type>{stream_type}</type><channel_count>{channel_count}</channel_count>"
        f"<nominal_srate>{rate}</nominal_srate><channel_format>{'double64' if rate else 'string'}</channel_format>"
        f"<desc><channels>{channels}</channels></desc></info>"
    )
    rows = b""
    for index, sample in enumerate(samples):
        rows += struct.pack("<Bd", 8, start_time + index / (rate or 1))
        rows += np.asarray(sample, "<f8").tobytes() if rate else bytes([1, len(sample)]) + sample.encode()
    prefix = struct.pack("<I", stream_id)
    sample_chunk = encode_chunk(SAMPLES_TAG, prefix + struct.pack("<BI", 4, len(samples)) + rows)
    return encode_chunk(STREAM_HEADER_TAG, prefix + header.encode()) + sample_chunk


def encode_file(*streams):
    return b"XDF:" + encode_chunk(FILE_HEADER_TAG, b"<info><version>1.0</version></info>") + b"".join(streams)


@pytest.mark.parametrize("file_name", ["a.xdf", "a.xdfz", "A.XDF.GZ"])
def test_streams_are_selected_by_type(write_file, generate_noise, select_values, file_name):
    samples = generate_noise(1)
    content = encode_file(
        encode_stream(1, "Markers", 0, 104, ["go"]),
        encode_stream(2, "EEG", 250, 0, []),
        encode_stream(3, "Gyro", 500, 99, range(4000)),
        encode_stream(4, "EEG", 250, 100, samples[0]),
    )
    path = write_file(content if file_name == "a.xdf" else gzip.compress(content), file_name)
    features = physio.features(path, events="go", duration=6)
    assert_allclose(select_values(features), select_values(physio.features(samples[:, 1000:2500], rate=250)))


def test_trigger_channel_in_the_eeg_stream_gives_markers(write_file, generate_noise):
    samples = generate_noise()
    samples[1] = 0
    samples[1, 500:525] = 7
    recording = physio.read(
        write_file(encode_file(encode_stream(1, "EEG", 250, 9, samples.T, ["Cz", "Trig1"])), "a.xdf")
    )
    assert recording.signals["eeg"].names == ("Cz",)
    assert recording.annotations == [(2, pytest.approx(0.1), "7")]
