"""The ranking of candidate ladders by simulated playback on bandwidth traces."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from qoelab import playback
from qoelab.core.tables.read import TableSource
from qoelab.encode._notes import note_extrapolated_playback, note_unranked_ladders

type TracesOption = TableSource | float | Sequence[TableSource | float]

_PLAYBACK_COLUMNS = ["codec", "width", "height", "bitrate_kbps", "vmaf", "fps"]
#: Each ladder is also tried without up to this many of its top rungs, which trades quality for data and stalls.
_MAX_OMITTED_RUNG_COUNT = 2
_FIXED_LADDER_NAME = "fixed h264"
#: `playback.simulate` rejects a ladder with a lower median rate as being in the wrong unit.
_MIN_MEDIAN_KBPS = 10


def check_traces(traces: TracesOption) -> tuple[Path, ...]:
    """Read `traces`, so that an error in one is reported before any encode. Return their files."""
    return playback.simulate(traces, ladder=[1000], seconds=4).origin.inputs


def rank_ladders(
    traces: TracesOption, rungs: pd.DataFrame, fixed_rungs: pd.DataFrame, notes: list[str]
) -> pd.DataFrame | None:
    """Play each candidate on `traces`, and order them by mean opinion score. The notes are appended to `notes`."""
    candidates = {}
    for codec, ladder in rungs.groupby("codec", sort=False):
        for rung_count in range(len(ladder), max(len(ladder) - _MAX_OMITTED_RUNG_COUNT - 1, 0), -1):
            candidates[f"{codec}, {rung_count} of {len(ladder)} rungs"] = ladder.head(rung_count)
    if len(fixed_rungs):
        candidates[_FIXED_LADDER_NAME] = fixed_rungs.drop_duplicates("bitrate_kbps")
    unranked_names = [name for name, ladder in candidates.items() if ladder["bitrate_kbps"].median() < _MIN_MEDIAN_KBPS]
    if unranked_names:
        notes.append(note_unranked_ladders(ladders=unranked_names, min_kbps=_MIN_MEDIAN_KBPS))
    candidates = {name: ladder for name, ladder in candidates.items() if name not in unranked_names}
    if not candidates:
        return None
    simulation = playback.simulate(
        traces, ladder={name: ladder[_PLAYBACK_COLUMNS] for name, ladder in candidates.items()}
    )
    notes += simulation.notes
    if extrapolated_fraction := simulation.scores.sessions["extrapolated"].mean():
        notes.append(note_extrapolated_playback(fraction=float(extrapolated_fraction)))
    return simulation.variants.drop(columns="rule").sort_values(
        "mos", ascending=False, kind="stable", ignore_index=True
    )
