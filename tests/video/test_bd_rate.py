"""BD-rate on curves with a known difference."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, video
from qoelab.core.notes import find_note


@pytest.fixture
def encodes():
    """Two curves, of which the second needs 30 % fewer bits at every quality."""
    rates = np.array([500, 1000, 2200, 5000.0])
    table = pd.DataFrame({"codec": ["old"] * 4 + ["new"] * 4, "bitrate": [*rates, *0.9 * rates]})
    return table.assign(psnr=4 * np.log(table["bitrate"] / np.where(table["codec"] == "new", 0.7, 1)))


@pytest.mark.parametrize("method", ["pchip", "cubic"])
@pytest.mark.parametrize(("metric", "sign"), [("psnr", 1), ("error", -1)])
def test_known_saving_is_recovered(encodes, method, metric, sign):
    table = pd.concat([encodes, encodes[:1].assign(bitrate=600, psnr=10)])
    table["error"] = 50 - table["psnr"]
    result = video.bd_rate(table, metric=metric, method=method)
    assert_allclose(result.encodings[["bd_rate_percent", "bd_quality"]], [[-30, -4 * sign * np.log(0.7)]])
    assert find_note(result.notes, "video.dominated_rows").values["rows"] == [9]


def test_mixed_resolutions_use_their_convex_hull(encodes):
    # The added point is better than every cheaper one, but lies below the chord between its neighbors.
    added_point = pd.DataFrame([{"codec": "old", "bitrate": 2000, "psnr": 28, "height": 360}])
    result = video.bd_rate(pd.concat([encodes.assign(height=720), added_point]))
    assert_allclose(result.encodings["bd_rate_percent"], [-30])
    assert find_note(result.notes, "video.convex_hull").values["rows"] == [9]
    assert video.bd_rate(pd.concat([encodes, added_point]).assign(height=720)).curves["used"].all()


def test_cut_short_row_is_left_out(encodes, write_file):
    table = pd.concat([encodes.assign(cut_short=False), encodes[:1].assign(bitrate=100, psnr=60, cut_short=True)])
    for source in (table, write_file(table.to_csv(index=False))):
        result = video.bd_rate(source)
        assert result.encodings["bd_rate_percent"][0] == pytest.approx(-30)
        assert find_note(result.notes, "video.cut_short_rows")
    with pytest.raises(InputError, match="'cut_short', row"):
        video.bd_rate(encodes.assign(cut_short="partly"))


def test_missing_columns_name_their_parameters(encodes):
    with pytest.raises(InputError) as raised:
        video.bd_rate(encodes.rename(columns={"codec": "x", "bitrate": "y"}))
    assert set(raised.value.parameters) == {"by", "rate"}
