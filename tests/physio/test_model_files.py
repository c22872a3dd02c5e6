import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, physio

STORED_DIRECTORY = Path(__file__).parent / "stored"


@pytest.mark.parametrize("kind", ["linear", "trees", "bilstm", "transformer", "convlstm"])
def test_format_1_file_gives_its_recorded_scores(kind):
    samples = 10 * np.sin(np.arange(2 * 1280).reshape(2, -1) ** 1.5)
    rows = physio.score(STORED_DIRECTORY / f"format1_{kind}.qoe", samples, rate=128, names="O1,O2").rows
    expected = pd.read_csv(STORED_DIRECTORY / "format1_scored.csv", index_col="model").loc[kind]
    assert_allclose(rows[expected.index].iloc[0].astype(float), expected, atol=1e-4)


def test_network_with_a_missing_weight_is_refused(tmp_path):
    with (
        zipfile.ZipFile(STORED_DIRECTORY / "format1_bilstm.qoe") as original,
        zipfile.ZipFile(tmp_path / "m.qoe", "w") as damaged,
    ):
        for name in original.namelist():
            damaged.writestr(name, original.read(name).replace(b"first.weight_hh_l0", b"first.other"))
    with pytest.raises(InputError, match=r"m\.qoe"):
        physio.load(tmp_path / "m.qoe")
