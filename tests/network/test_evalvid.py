"""Evalvid dumps that the tests build, whose loss is known by construction."""

import numpy as np
import pytest

from qoelab import network
from qoelab.core.notes import find_note


def write_dump(path, indices, offset_s):
    path.write_text("".join(f"{10 + index / 1000 + offset_s:.4f} id {index % 2**16} udp 1000\n" for index in indices))
    return path


def test_wrapped_identifiers_match_despite_a_clock_offset(tmp_path):
    sent_indices = np.arange(66_000)
    received_indices = np.delete(sent_indices, [7, 300, 65_900])
    paths = [write_dump(tmp_path / "rd", received_indices, -0.5), write_dump(tmp_path / "sd", sent_indices, 0)]
    result = network.analyze(paths)
    assert np.flatnonzero(np.isnan(result.log.arrival_s)).tolist() == [7, 300, 65_900]
    assert find_note(result.notes, "network.clock_offset")


@pytest.mark.parametrize("content", ["", "\n"])
def test_empty_receiver_dump_is_total_loss(tmp_path, content):
    (tmp_path / "rd").write_text(content)
    result = network.analyze([write_dump(tmp_path / "sd", range(9), 0), tmp_path / "rd"])
    assert np.isnan(result.log.arrival_s).tolist() == [True] * 9
