"""Differential scores, their references and their sample sizes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, ratings
from qoelab.core.notes import find_note

WIDE_TABLE = "content,condition,ann,bo,cy\nA,ref,4,5,3\nA,low,5,5,4\nB,low,2,2,3\n"


def simulate_reference_study(rng, subject_count, *, is_paired):
    """Simulate 10 contents in 4 conditions. Without `is_paired`, each condition has its own subjects."""
    index = pd.MultiIndex.from_product(
        [range(subject_count), range(10), range(4)], names=["subject", "content", "step"]
    )
    table = index.to_frame(index=False)
    steps = table.pop("step")
    if not is_paired:
        table["subject"] += steps * subject_count
    biases = rng.normal(0, 4, 4 * subject_count)[table["subject"]]
    scores = 65 - 10 * steps + biases + rng.normal(0, 6, len(table))
    return table.assign(condition=np.array(["ref", "high", "mid", "low"])[steps], score=scores)


def test_content_without_reference_is_named(write_file):
    result = ratings.scores(write_file(WIDE_TABLE), method="dmos")
    assert_allclose(result.stimuli["score"], [5, 5 + 2 / 3, np.nan])
    assert find_note(result.notes, "ratings.missing_references").values["names"] == ["B"]
    assert "Higher is better" in result.conclusion


def test_reference_option_names_the_condition(write_file):
    path = write_file(WIDE_TABLE.replace("ref", "top"))
    with pytest.raises(InputError) as error:
        ratings.scores(path, method="dmos")
    assert "reference" in error.value.parameters
    assert ratings.scores(path, method="dmos", reference="Top").stimuli["n"][1] == 3


@pytest.mark.parametrize("is_paired", [True, False])
def test_recommended_sample_size_gives_requested_precision(is_paired):
    rng = np.random.default_rng(0)
    pilot = ratings.scores(simulate_reference_study(rng, 24, is_paired=is_paired), method="dmos", precision=2)
    subject_count = int(pilot.needed.set_index("size").loc[2, "for_interval"])
    stimuli = ratings.scores(simulate_reference_study(rng, subject_count, is_paired=is_paired), method="dmos").stimuli
    assert stimuli.query("condition != 'ref'")["ci"].mean() == pytest.approx(2, rel=0.08)
