"""Labels and lines of the shared charts."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from qoelab import predict
from qoelab.core.formatting import wrap_label
from qoelab.core.render.charts import plot_intervals, plot_series
from qoelab.core.render.layout import enlarge_for_labels


@pytest.mark.parametrize(
    ("label", "expected"),
    [("starlightmini", "starlightmini"), ("big_buck_bunny_8bit", "big_buck_\nbunny_8bit"), ("a\nb", "a b"), ("", "")],
)
def test_label_wraps_between_words(label, expected):
    assert wrap_label(label, 12) == expected


def test_extremely_long_label_loses_only_its_end():
    assert wrap_label("x" * 10_000).replace("\n", "") == "x" * 150 + "\u2026"


@pytest.mark.parametrize(
    ("categories", "has_line"),
    [
        ([1, 2, 8], True),
        (["360p", "720p", "1080p"], True),
        (["0", "5 %", "10 %"], True),
        (["h264", "h265", "h266"], False),
        (["1080p", "360p", "720p"], False),
    ],
)
def test_only_ordered_quantities_are_joined(categories, has_line):
    table = pd.DataFrame({"x": categories, "series": "a", "y": [1, 2, 3]})
    ax = plot_series(Figure().add_subplot(), table, "x", "series", "y", "y")
    assert (ax.lines[0].get_linestyle() == "-") == has_line


def test_figure_grows_until_wrapped_labels_fit():
    figure = Figure(figsize=(3.2, 2.4), layout="constrained")
    labels = [f"american_football_harmonic_{index}_15000kbps_2160p_hevc" for index in range(12)]
    table = pd.DataFrame({"y": np.arange(12), "ci_low": 0, "ci_high": 12})
    ax = plot_intervals(figure.add_subplot(), labels, table, "y", "score")
    enlarge_for_labels(ax)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert not any(upper.overlaps(lower) for upper, lower in pairwise(boxes))
    assert min(box.x0 for box in boxes) >= 0


def test_metric_scatter_plot_has_a_color_for_each_content():
    rng = np.random.default_rng(0)
    vmaf = rng.uniform(20, 90, 30)
    table = pd.DataFrame({"content": ["a", "b", "c"] * 10, "vmaf": vmaf, "mos": vmaf / 22 + rng.uniform(0.2, 0.6, 30)})
    ax = predict.validate(table, target="mos").plot("mapping_1_vmaf", Figure().add_subplot())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b", "c"]
    assert len({line.get_color() for line in ax.lines[:3]}) == 3
    assert sorted(ax.lines[1].get_xdata()) == pytest.approx(sorted(vmaf[1::3]))
