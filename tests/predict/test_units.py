"""Units of features, which must agree between training and scoring."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, predict


def fit_ridge(study_table, name, cells):
    frame = study_table[["content", "mos"]].assign(**{name: cells})
    return predict.fit(frame, target="mos", model="ridge", jobs=1).model


@pytest.fixture(scope="module")
def rates_kbps(study_table):
    return study_table["bitrate_kbps"].round().astype(int)


@pytest.mark.parametrize(
    ("name", "training_unit", "accepted", "refused"),
    [
        ("bitrate", " kbps", "2000 kbit/s", "250 kB/s"),
        ("bitrate", " kB/s", "2000 kBps", "2000 kb/s"),
        ("Bitrate [kbit/s]", "", "2000 kbps", "2 Mbps"),
        ("Bitrate (kb/s)", "", "2M", "250 KB/s"),
        ("bitrate_kbit_s", "", "2000 KBPS", "2 Mbit/s"),
    ],
)
def test_a_rate_in_another_unit_is_refused(study_table, rates_kbps, name, training_unit, accepted, refused):
    model = fit_ridge(study_table, name, rates_kbps.astype(str) + training_unit)
    assert_allclose(model.predict({name: accepted}), model.predict({name: 2000}))
    with pytest.raises(InputError, match="Convert the column"):
        model.predict({name: refused})


def test_a_duration_is_refused_if_the_model_has_another_unit(study_table, rates_kbps):
    model = fit_ridge(study_table, "delay", rates_kbps.astype(str) + "ms")
    for rows in ({"delay": pd.Timedelta("2s")}, pd.DataFrame({"delay": pd.to_timedelta([2], "s")})):
        with pytest.raises(InputError, match="are in s, and the model was trained on ms"):
            model.predict(rows)
    model = fit_ridge(study_table, "delay_ms", rates_kbps)
    assert_allclose(model.predict({"delay_ms": pd.Timedelta("2s")}), model.predict({"delay_ms": 2000}))


def test_rates_as_ffmpeg_writes_them_are_numbers(study_table, rates_kbps):
    cells = np.where(rates_kbps > 2000, (rates_kbps / 1000).astype(str) + "M", rates_kbps.astype(str) + "k")
    model = fit_ridge(study_table, "bitrate", cells)
    assert model.features[0].unit == "kbps"
    rows = {"bitrate": [500, 3000]}
    assert_allclose(model.predict(rows), fit_ridge(study_table, "bitrate", rates_kbps).predict(rows))


def test_the_scored_table_keeps_units_and_versions(study_table, rates_kbps, write_file):
    model = fit_ridge(study_table, "delay", rates_kbps.astype(str) + "ms")
    scored = predict.score(model, write_file("delay,app_version,level\n600ms,1.10,1.50\n")).scored
    assert scored.iloc[0, :3].tolist() == ["600ms", "1.10", 1.5]
