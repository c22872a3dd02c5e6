"""Properties of every command, and the demo."""

import html
import shutil
from pathlib import Path

import pandas as pd
import pytest

from qoelab import cli

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = "[red]<i>$x^$</i>{{7*7}}"


@pytest.mark.parametrize("words", [[], *cli.iterate_commands()], ids=" ".join)
def test_every_help_has_an_example(qoe, words):
    assert f"Example: qoe {' '.join(words)}" in " ".join(qoe(*words, "--help").out.split())


def test_a_mistyped_command_is_not_taken_for_a_file(qoe):
    assert "Did you mean 'pairs'" in qoe("video", "pair", "t.csv", status=2).err


@pytest.mark.parametrize(
    ("example", "column", "line"),
    [
        ("study", "codec", "predict fit t.csv --target mos --features codec,bitrate_kbps --model ridge --jobs 1"),
        ("votes", "content", "ratings t.csv"),
        ("pairs", "a", "scale pairs t.csv"),
        ("log", "cell", "playback score t.csv --by cell"),
        ("log", "cdn", "playback compare t.csv --variant cdn"),
    ],
)
def test_markup_in_a_label_stays_text(qoe, example, column, line):
    table = pd.read_csv(EXAMPLES / f"simulated_{example}.csv")
    table.replace({column: {table[column][0]: MARKUP}}).to_csv("t.csv", index=False)
    output = qoe(*line.split(), "--report", "r.html").out
    page = Path("r.html").read_text()
    assert "<i>" not in page
    assert MARKUP in html.unescape(page)
    assert "[red]" in output


def test_demo_on_a_user_clip_leaves_working_templates(qoe):
    shutil.copy(EXAMPLES / "clips/simulated.mp4", 'my [1] "clip".mp4')
    result = qoe("demo", "--clip", 'my [1] "clip".mp4', "--json").json
    assert "no person took part" in result["conclusion"]
    assert Path("qoe-demo/simulated_report.html").read_text().count('class="chapter"') == len(result["parts"]) == 8
    assert len(result["parts"][1]["runs"]) == 72
    assert result["parts"][5]["constant"]["beaten"]
    assert qoe("ratings", "qoe-demo/simulated_votes.csv", "--json").json["stimuli"] == result["parts"][2]["stimuli"]
    assert qoe("study", "check", "qoe-demo/simulated_test.toml", "--json").json["test_trial_count"] == 4
    assert "no such file" in qoe("demo", "other", "--clip", "absent.mp4", status=2).err
