import itertools

import pandas as pd
import pytest

from qoelab import ratings


@pytest.fixture(scope="module")
def votes():
    """A simulated long table in which 12 subjects rate 20 stimuli from 1 to 5."""
    return ratings.simulate(stimuli=20, subjects=12).votes


@pytest.fixture(scope="session")
def simulate_experiment():
    """A factory of codec-by-delay experiments, in which each subject and each content has its own effects."""

    def simulate_votes(rng, subject_count=10, content_count=4, effect_size=0.5):
        cells = itertools.product(range(subject_count), range(content_count), ["av1", "h264"], [400, 0, 100])
        table = pd.DataFrame(cells, columns=["subject", "content", "codec", "delay"])
        codec_effects = 10 * effect_size * (table["codec"] == "av1") * (1 + table["delay"] / 200)
        table["score"] = 50 + codec_effects + rng.normal(0, 4, len(table))
        terms = ([], ["codec"], ["delay"], ["codec", "delay"])
        for grouping, factors in itertools.product(("subject", "content"), terms):
            level_ids = table.groupby([grouping, *factors]).ngroup()
            table["score"] += rng.normal(0, 3, level_ids.max() + 1)[level_ids]
        return table

    return simulate_votes
