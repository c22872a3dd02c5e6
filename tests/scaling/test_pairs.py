"""Paired comparisons: layouts, ties, references and incomplete comparison graphs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from qoelab import scaling
from qoelab.core.notes import find_note

#: B is 1 JOD above A, and C is 1 JOD above B.
CHAIN = "a,b,a_chosen,count\nA,B,0,75\nA,B,1,25\nB,C,0,75\nC,B,0,25\n"


@pytest.mark.parametrize(
    "text",
    [
        CHAIN,
        "Winner,Loser,Count\nB,A,75\nA,B,25\nC,B,75\nB,C,25\n",
        "item1;item2;wins1;wins2\nA;B;25;75\nB;C;25;75\n",
        "a,b,wins_a,wins_b,ties\nA,B,20,70,10\nB,C,0,50,50\n",
        "a,b,n_a,n_b,n_tie\nA,B,20,70,10\nB,C,0,50,50\n",
        "winner,loser,tie,count\nB,A,no,50\nB,A,yes,50\nC,B,,50\nB,C,1,50\n",
        "left,right,chosen,count\nA,B,b,70\nA,B,A,20\nA,B,tie,10\nB,C,C,75\nC,B,B,25\n",
        "first,second,answer,count\nA,B,second,75\nA,B,First,25\nB,C,second,75\nC,B,second,25\n",
    ],
)
def test_every_layout_gives_steps_of_one_jod(write_file, text):
    result = scaling.pairs(write_file(text))
    assert_allclose(result.scale["value"], special.ndtri(0.75) * np.arange(3), atol=1e-8)
    assert_allclose(result.scale["jod"], [-1, 0, 1], atol=1e-8)
    assert result.fits["trials"][0] == 200
    logit_result = scaling.pairs(write_file(text), model="bradley-terry", reference="b")
    assert_allclose(logit_result.scale["value"], np.log([1 / 3, 1, 3]))


def test_jod_is_relative_to_the_reference_in_every_content():
    counts = pd.DataFrame(
        [("x", "ref", "mid", 75, 25), ("y", "ref", "mid", 75, 25), ("y", "mid", "low", 75, 25), ("z", "a", "b", 6, 4)],
        columns=["content", "a", "b", "wins_a", "wins_b"],
    )
    result = scaling.pairs(counts, reference="ref")
    scale = result.scale.set_index(["content", "item"])
    assert_allclose(scale["jod"], [-1, 0, -2, -1, 0, np.nan, np.nan], atol=1e-8)
    assert scale.loc[("y", "ref"), ["jod_low", "jod_high"]].tolist() == [0, 0]
    assert scale.loc[("x", "mid"), "jod_low"] == pytest.approx(scale.loc[("x", "mid"), "ci_low"] / special.ndtri(0.75))
    assert find_note(result.notes, "scaling.missing_reference").values["scales"] == ["z"]
    assert len(result.figures) == 2


def test_tie_is_half_a_win_for_each_item(write_file):
    result = scaling.pairs(write_file("a,b,a_chosen\n" + "A,B,0\n" * 6 + "A,B,1\n" * 2 + "A,B,0.5\n" * 4), link="logit")
    assert_allclose(result.scale["value"], [0, np.log(2)])
    assert result.fits["trials"][0] == 12


def test_unbeaten_item_is_reported(write_file):
    result = scaling.pairs(write_file(CHAIN + "D,C,1,10\n"), model="bradley-terry")
    assert result.separated
    assert find_note(result.notes, "scaling.separated_items").values["unbeaten"] == ["D"]
    assert result.scale["value"].diff()[3] == pytest.approx(np.log(10.5 / 0.5))  # Firth adds half a win to each


def test_many_separated_contents_give_one_note():
    counts = pd.DataFrame({"content": range(50), "a": "A", "b": "B", "wins_a": 5, "wins_b": 0})
    assert [note.code for note in scaling.pairs(counts).notes] == ["scaling.separated_items"]


def test_disconnected_groups_are_scaled_separately(write_file):
    result = scaling.pairs(write_file(CHAIN + "X,Y,1,10\nX,Y,0,10\n"))
    assert find_note(result.notes, "scaling.disconnected_items").values["groups"] == [["A", "B", "C"], ["X", "Y"]]
    assert result.scale["group"].tolist() == [1, 1, 1, 2, 2]
    assert len(result.differences) == 4


def test_command_reports_the_best_item(qoe, write_file):
    assert "C ranks first" in qoe("scale", "pairs", write_file(CHAIN), "--report", "p.html").out
