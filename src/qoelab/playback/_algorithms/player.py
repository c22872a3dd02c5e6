"""Plays bitrate ladders over bandwidth traces."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.bandwidth import Trace
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.playback import _kernels
from qoelab.playback._algorithms.playbacks import Outcome, Playbacks, split_waits
from qoelab.playback._algorithms.rows import RowGroups
from qoelab.playback._algorithms.rules import Rule, State, compute_thresholds
from qoelab.playback._options import MAX_SIMULATED_SEGMENTS, PlayerOptions


@dataclass(frozen=True, eq=False)
class VariantRun:
    """The playbacks of one ladder under one rule."""

    ladder_name: str
    rule_name: str
    ladder: pd.DataFrame  #: a row for each level, and a column for each segment value that it states
    durations: FloatArray  #: of the segments of one playback
    levels: IntArray  #: by playback and segment
    records: FloatArray  #: by quantity, playback and segment

    def get_log_columns(self) -> dict[str, FloatArray]:
        """Return the wait before each segment, and the time and buffer length at its request."""
        return {
            "stall_s": self.records[_kernels.STALL].ravel(),
            "request_s": self.records[_kernels.REQUEST_TIME].ravel(),
            "buffer_s": self.records[_kernels.REQUEST_BUFFER].ravel(),
        }

    def build_playbacks(self, selection: slice) -> Playbacks:
        """Convert the playbacks in `selection` to the representation of logged ones."""
        playback_count, segment_count = self.levels[selection].shape
        levels = self.levels[selection].ravel().astype(np.intp)
        groups = RowGroups(np.arange(playback_count) * segment_count, len(levels))
        duration = np.tile(self.durations, playback_count)
        initial_delay, stalls = split_waits(groups, self.records[_kernels.STALL, selection].ravel(), duration)
        values = {name: self.ladder[name].to_numpy(np.float64)[levels] for name in self.ladder.columns}
        return Playbacks(
            groups=groups,
            duration=duration,
            values=values | {"level": levels.astype(np.float64)},
            stalls=stalls,
            initial_delay=initial_delay,
            outcome=np.full(playback_count, Outcome.UNKNOWN, np.int8),
            has_stall_data=np.ones(playback_count, np.bool_),
            has_duration=np.ones(playback_count, np.bool_),
            missing_duration=np.zeros(playback_count),
        )


def assign_traces(playback_count: int, trace_count: int) -> IntArray:
    """Divide the playbacks evenly among the traces, and return the trace of each."""
    boundaries = np.arange(trace_count + 1) * playback_count // trace_count
    return np.repeat(np.arange(trace_count), np.diff(boundaries))


def simulate_variants(
    traces: Sequence[Trace],
    ladders: Mapping[str, pd.DataFrame],
    rules: Mapping[str, Rule],
    playback_count: int,
    options: PlayerOptions,
) -> list[VariantRun]:
    """Play every ladder under every rule, from the same starting points in the traces."""
    segment_count = int(np.ceil(options.seconds / options.segment_duration - 1e-9))
    total_count = len(ladders) * len(rules) * playback_count * segment_count
    if not 0 < total_count <= MAX_SIMULATED_SEGMENTS:
        raise InputError(
            t"That makes {total_count:,} segments, and 1 to {MAX_SIMULATED_SEGMENTS:,} can be simulated. Reduce "
            t"{Option('playbacks')}."
        )
    durations = np.diff(np.minimum(np.arange(segment_count + 1.0) * options.segment_duration, options.seconds))
    shape = (playback_count, segment_count)
    runs = [
        VariantRun(name, rule_name, ladder, durations, np.zeros(shape, np.int8), np.empty((3, *shape), np.float32))
        for name, ladder in ladders.items()
        for rule_name in rules
    ]
    trace_groups = RowGroups.from_sorted_ids(assign_traces(playback_count, len(traces)))
    start_fractions = np.random.default_rng(options.seed).random(playback_count)
    start_fractions[trace_groups.offsets] = 0
    for trace, first, last in zip(traces, trace_groups.offsets, trace_groups.last_rows, strict=True):
        selection = slice(int(first), int(last) + 1)
        trace_array = np.array([trace.ends, trace.carried / 1000, trace.rates / 1000])
        start_times = start_fractions[selection] * trace.ends[-1]
        for run in runs:
            _play_trace(run, rules[run.rule_name], selection, trace_array, start_times, options)
    return runs


def _play_trace(
    run: VariantRun, rule: Rule, selection: slice, trace: FloatArray, start_times: FloatArray, options: PlayerOptions
) -> None:
    """Fill in the levels and records of the playbacks in `selection`."""
    ladder_kbps = run.ladder["bitrate"].to_numpy(np.float64, copy=True)
    state = np.zeros((len(start_times), _kernels.HISTORY + _kernels.HISTORY_LENGTH))
    levels = run.levels[selection]

    def play(first_segment: int, stop_segment: int, selector: int, thresholds: FloatArray) -> None:
        _kernels.play_segments(
            trace,
            start_times,
            ladder_kbps,
            run.durations,
            first_segment,
            stop_segment,
            selector,
            thresholds,
            float(options.buffer),
            options.rtt_ms / 1000,
            state,
            levels,
            run.records[:, selection],
        )

    if isinstance(rule, str):
        selector = _kernels.BY_THROUGHPUT if rule == "throughput" else _kernels.BY_BUFFER
        thresholds = compute_thresholds(rule, ladder_kbps, options.buffer - options.segment_duration)
        play(0, len(run.durations), selector, thresholds)
        return
    for segment in range(len(run.durations)):
        _call_rule(run, rule, segment, state, selection)
        play(segment, segment + 1, _kernels.BY_CALLER, ladder_kbps)


def _call_rule(
    run: VariantRun, rule: Callable[[State], int], segment: int, state: FloatArray, selection: slice
) -> None:
    """Store the level that a user's `rule` selects for `segment` in each playback of `selection`."""
    ladder_kbps = tuple(run.ladder["bitrate"].tolist())
    levels = run.levels[selection]
    history_slots = np.arange(max(segment - _kernels.HISTORY_LENGTH, 0), segment) % _kernels.HISTORY_LENGTH
    throughputs = (1 / state[:, _kernels.HISTORY + history_slots]).tolist()
    previous_levels = levels[:, segment - 1].tolist() if segment else [-1] * len(state)
    for index, buffer in enumerate(state[:, _kernels.BUFFER].tolist()):
        playback = selection.start + index
        level = rule(State(ladder_kbps, segment, buffer, previous_levels[index], throughputs[index], playback))
        if not (isinstance(level, Integral) and 0 <= int(level) < len(ladder_kbps)):
            raise InputError(
                f"The rule {run.rule_name} returned {level!r}. It must return a level from 0 to {len(ladder_kbps) - 1}."
            )
        levels[index, segment] = level
