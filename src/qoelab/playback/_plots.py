"""The figures. Each takes and returns matplotlib axes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.formatting import wrap_label
from qoelab.core.render.palette import BLUE, GREY, ORANGE, RED, SERIES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EVENT_COLUMNS = ["start_s", "state", "position_s", "duration_s"]
_RULE_MARKERS = "osD^v"
_MAX_LEGEND_ENTRIES = 20


def plot_timeline(ax: Axes, events: pd.DataFrame) -> Axes:
    """Plot the first measurement that a playback has, usually its bitrate, with the waits shaded."""
    durations = events["duration_s"].fillna(0)
    end_time = durations.sum()
    measurements = events.drop(columns=_EVENT_COLUMNS).dropna(axis=1, how="all")
    for name, values in list(measurements.items())[:1]:
        ax.stairs(values.fillna(0), [*events["start_s"], end_time], color=BLUE, fill=True, alpha=0.8)
        ax.set_ylabel(str(name).replace("_kbps", ", kb/s"))
    for state, color in (("start-up", ORANGE), ("stall", RED)):
        is_state = events["state"] == state
        spans = list(zip(events["start_s"][is_state], durations[is_state], strict=True))
        ax.broken_barh(spans, (0, 1), transform=ax.get_xaxis_transform(), color=color, alpha=0.45, label=state)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    ax.set(xlabel="time, s", xlim=(0, end_time or 1))
    return ax


def plot_losses(ax: Axes, labels: list[str], groups: pd.DataFrame, causes: Mapping[str, str]) -> Axes:
    """Plot the losses of each group as stacked bars. `causes` maps each loss column to its label."""
    positions = np.arange(len(groups))
    left_edges = np.zeros(len(groups))
    for (column, cause), color in zip(causes.items(), (ORANGE, RED, BLUE), strict=True):
        losses = groups[column].fillna(0).to_numpy()
        ax.barh(positions, losses, left=left_edges, color=color, height=0.65, label=cause)
        left_edges = left_edges + losses
    ax.set_yticks(positions, [wrap_label(label, 34) for label in labels])
    ax.set(xlabel="MOS lost", ylim=(len(groups) - 0.4, -0.6))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    ax.grid(axis="y", visible=False)
    return ax


def plot_trade_off(ax: Axes, variants: pd.DataFrame) -> Axes:
    """Plot MOS against data volume, with a line through the Pareto front."""
    front = variants[variants["efficient"]].sort_values("data_mb")
    ax.plot(front["data_mb"], front["mos"], color=GREY, linewidth=1)
    ladder_ids = variants["ladder"].factorize()[0]
    rule_ids = variants["rule"].factorize()[0]
    handles = []
    for data_mb, mos, ladder_id, rule_id in zip(
        variants["data_mb"], variants["mos"], ladder_ids, rule_ids, strict=True
    ):
        marker = _RULE_MARKERS[rule_id % len(_RULE_MARKERS)]
        handles += ax.plot(data_mb, mos, marker, color=SERIES[ladder_id % len(SERIES)])
    labels = [wrap_label(label) for label in variants["ladder"] + ", " + variants["rule"]]
    ax.legend(handles[:_MAX_LEGEND_ENTRIES], labels[:_MAX_LEGEND_ENTRIES], loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlabel="MB a playback", ylabel="estimated MOS")
    return ax
