"""The playlists of `design`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qoelab import InputError, ratings


@given(st.lists(st.integers(1, 6), min_size=2, max_size=5), st.integers(1, 2), st.floats(0.2, 1), st.integers(0, 99))
def test_no_content_occurs_twice_in_a_row(content_sizes, repeats, fraction, seed):
    contents = np.repeat(range(len(content_sizes)), content_sizes)
    stimuli = pd.DataFrame({"content": contents, "clip": range(len(contents))})
    length = max(2, round(fraction * len(stimuli)))
    options = {"subjects": 5, "repeats": repeats, "per_subject": length, "seed": seed}
    if np.minimum(content_sizes, (length + (repeats == 1)) // 2).sum() < length:
        with pytest.raises(InputError) as error:
            ratings.design(stimuli, **options)
        assert error.value.parameters == {"content": "none"}
        return
    for _, playlist in ratings.design(stimuli, **options).playlists.groupby("subject"):
        content_sequence = playlist["content"].to_numpy()
        assert (content_sequence[1:] != content_sequence[:-1]).all()
        assert playlist["clip"].value_counts().tolist() == [repeats] * length


def test_positions_are_more_balanced_than_random():
    playlists = ratings.design(contents=6, conditions=8, subjects=24).playlists
    random_order_sd = 48 / np.sqrt(12 * 24)
    assert playlists.groupby("stimulus")["position"].mean().std() < 0.3 * random_order_sd


def test_partial_playlists_use_stimuli_equally():
    result = ratings.design(contents=6, conditions=8, subjects=30, per_subject=10)
    assert set(result.playlists["stimulus"].value_counts()) == {6, 7}
    assert result.uses == (6, 7)
