"""`simulate`: what a ladder and an adaptation rule give on recorded bandwidth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from qoelab.core.arrays import IntArray
from qoelab.core.identifiers import parse_name_list
from qoelab.core.result import Provenance
from qoelab.core.validation import check_integer_range, resolve_choice
from qoelab.playback._algorithms.differences import compare_with_best, find_pareto_front
from qoelab.playback._algorithms.playbacks import Codec
from qoelab.playback._algorithms.player import VariantRun, assign_traces, simulate_variants
from qoelab.playback._algorithms.rules import Rule
from qoelab.playback._api.models import ModelSource
from qoelab.playback._api.scoring import score_features
from qoelab.playback._api.summaries import summarize_log
from qoelab.playback._options import (
    DEFAULT_LADDER,
    DEFAULT_PLAYBACKS_PER_TRACE,
    DEFAULT_RULE,
    MAX_SIMULATED_SEGMENTS,
    MIN_TRACES_AS_UNITS,
    RULE_NAMES,
    LogOptions,
    PlayerOptions,
)
from qoelab.playback._readers.ladders import LadderSource, TraceSource, read_simulation_inputs
from qoelab.playback._readers.logs import Log
from qoelab.playback._readers.parsing import Findings
from qoelab.playback._readers.partitions import Batch, LoadedBatches
from qoelab.playback._readers.shuffle import PARTITION_ROWS
from qoelab.playback._results import Features, Scores, Simulation

_KILOBITS_PER_MEGABYTE = 8000


def simulate(
    traces: TraceSource | Sequence[TraceSource],
    *,
    ladder: LadderSource | Mapping[str, LadderSource] = DEFAULT_LADDER,
    rule: Rule | Sequence[Rule] | Mapping[str, Rule] = DEFAULT_RULE,
    playbacks: int | None = None,
    seconds: float = PlayerOptions.seconds,
    segment_duration: float = PlayerOptions.segment_duration,
    buffer: float = PlayerOptions.buffer,
    rtt_ms: float = PlayerOptions.rtt_ms,
    model: ModelSource | None = None,
    seed: int = PlayerOptions.seed,
) -> Simulation:
    """Play bitrate ladders over bandwidth traces. Every ladder and rule meets the same parts of the traces.

    Parameters
    ----------
    traces : path, DataFrame, number, directory, or a list of them
        Mahimahi, Pensieve, Sabre, or ``start_s``, ``end_s`` and ``rate_bps``. A number is a constant rate in kb/s.
    ladder : list of kb/s, text or table; or a dict of them by name
        Text is ``"400@360,1500@720"``, with or without heights. A table may also give each rung's fps, codec and
        VMAF, and holds several ladders if its ``ladder`` or ``codec`` column has several values.
    rule : str or callable; or a list or dict of them
        ``throughput``, ``buffer``, ``bola``, or a function from a `State` to a level.
    playbacks : int, optional
        For each ladder and rule; by default 20 a trace. A trace's first starts at its beginning, and the rest anywhere.
    seconds, segment_duration, buffer : float
        The length of the media, of a segment, and of the player's buffer.
    rtt_ms : float
        The wait before each download's first bit.
    model : optional
        As in `score`.
    seed : int
        Of the starting points in the traces.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> from qoelab import playback
    >>> simulation = playback.simulate(800, ladder=[1000], playbacks=1, seconds=12)
    >>> simulation.log["stall_s"].tolist()
    [5.0, 1.0, 1.0]
    """
    options = PlayerOptions(seconds=seconds, segment_duration=segment_duration, buffer=buffer, rtt_ms=rtt_ms, seed=seed)
    inputs = read_simulation_inputs(traces, ladder, rtt_ms)
    rules = _resolve_rules(rule)
    trace_count = len(inputs.traces)
    playback_count = DEFAULT_PLAYBACKS_PER_TRACE * trace_count if playbacks is None else playbacks
    check_integer_range(playback_count, "playbacks", trace_count, MAX_SIMULATED_SEGMENTS)
    runs = simulate_variants(list(inputs.traces.values()), inputs.ladders, rules, playback_count, options)
    output = _SimulatedLog(runs, list(inputs.traces), assign_traces(playback_count, trace_count), tuple(inputs.paths))
    arguments = {"ladder": ladder, "rule": list(rules), "playbacks": playback_count, "seconds": seconds, "seed": seed}
    return Simulation(
        trace_count=trace_count,
        playback_count=playback_count,
        build_log=output.build_table,
        compute_features=output.compute_features,
        score_features=partial(score_features, model=model),
        summarize_variants=output.summarize_variants,
        notes=tuple(inputs.notes),
        origin=Provenance.from_call("playback.simulate", list(inputs.traces), output.paths, **arguments),
    )


def _resolve_rules(rule: Rule | Sequence[Rule] | Mapping[str, Rule]) -> dict[str, Rule]:
    """Name each rule, and number the names that occur twice."""

    def resolve_rule(item: Rule) -> Rule:
        return item if callable(item) else resolve_choice(str(item), RULE_NAMES, "rule")

    if isinstance(rule, Mapping):
        return {name: resolve_rule(item) for name, item in rule.items()}
    items: Sequence[Rule] = parse_name_list(rule) if isinstance(rule, str) else [rule] if callable(rule) else rule
    rules = list(map(resolve_rule, items))
    names = [item if isinstance(item, str) else getattr(item, "__name__", "rule") for item in rules]
    return {
        name if names.count(name) == 1 else f"{name} {number}": item
        for number, (name, item) in enumerate(zip(names, rules, strict=True), start=1)
    }


@dataclass(frozen=True, eq=False)
class _SimulatedLog:
    """Presents the runs as a log. The playbacks are numbered through all runs."""

    runs: list[VariantRun]
    trace_names: list[str]
    trace_ids: IntArray  #: of the playbacks of one run
    paths: tuple[Path, ...]

    def build_table(self) -> pd.DataFrame:
        """Build the table with a row for each segment."""
        playback_count, segment_count = self.runs[0].levels.shape
        descriptors = pd.concat(
            [self._describe_playbacks(index, slice(0, playback_count)) for index in range(len(self.runs))]
        )
        table = descriptors.astype("category").take(np.repeat(np.arange(len(descriptors)), segment_count))
        table = table.reset_index(drop=True).assign(
            segment=np.tile(np.arange(segment_count), len(descriptors)),
            duration_s=np.tile(self.runs[0].durations, len(descriptors)),
        )
        rungs = pd.concat([run.ladder for run in self.runs], ignore_index=True)
        if "codec" in rungs:
            rungs["codec"] = (
                rungs["codec"].map({float(codec): codec.name.lower() for codec in Codec}).astype("category")
            )
        first_rungs = np.cumsum([0, *(len(run.ladder) for run in self.runs[:-1])])
        levels = np.array([run.levels.ravel() for run in self.runs])
        rung_indices = (levels + first_rungs[:, None]).ravel()
        for name, values in rungs.rename(columns={"bitrate": "bitrate_kbps"}).items():
            table[name] = values.array.take(rung_indices)
        table["level"] = levels.ravel()
        records = [run.get_log_columns() for run in self.runs]
        return table.assign(**{name: np.concatenate([record[name] for record in records]) for name in records[0]})

    def compute_features(self) -> Features:
        """Compute the features of all playbacks, in batches of bounded size."""
        playback_count, segment_count = self.runs[0].levels.shape
        batch_size = max(PARTITION_ROWS[0] // segment_count, 1)
        log = Log(
            source="the simulation",
            paths=self.paths,
            loaders=[
                partial(self._load_batch, run_index, slice(start, min(start + batch_size, playback_count)))
                for run_index in range(len(self.runs))
                for start in range(0, playback_count, batch_size)
            ],
            findings=Findings(),
        )
        return summarize_log(log, LogOptions())

    def summarize_variants(self, scores: Scores) -> pd.DataFrame:
        """Average the playbacks of each run, and compare the runs."""
        sessions = scores.sessions
        measures = sessions[["mos"]].assign(
            data_mb=sessions["bitrate_mean_kbps"] * sessions["duration_s"] / _KILOBITS_PER_MEGABYTE,
            stalled=sessions["stall_count"] > 0,
            **sessions[["stall_total_s", "rebuffering_ratio", "initial_delay_s", "switch_count"]],
        )
        means = measures.groupby(np.arange(len(sessions)) // len(self.trace_ids)).mean()
        names = pd.DataFrame([(run.ladder_name, run.rule_name) for run in self.runs], columns=["ladder", "rule"])
        mos = sessions["mos"].to_numpy().reshape(len(self.runs), -1)
        shortfalls = compare_with_best(mos, self.trace_ids if len(self.trace_names) >= MIN_TRACES_AS_UNITS else None)
        is_efficient = find_pareto_front(means["mos"].to_numpy(), means["data_mb"].to_numpy())
        return names.join(means).join(shortfalls).assign(efficient=is_efficient)

    def _load_batch(self, run_index: int, selection: slice) -> LoadedBatches:
        numbers = self._number_playbacks(run_index, selection)
        playbacks = self.runs[run_index].build_playbacks(selection)
        descriptors = self._describe_playbacks(run_index, selection)
        return LoadedBatches([Batch(playbacks, descriptors, numbers, np.full(len(numbers), np.nan))])

    def _number_playbacks(self, run_index: int, selection: slice) -> IntArray:
        first_number = run_index * len(self.trace_ids) + 1
        return np.arange(first_number + int(selection.start), first_number + int(selection.stop), dtype=np.int64)

    def _describe_playbacks(self, run_index: int, selection: slice) -> pd.DataFrame:
        run = self.runs[run_index]
        return pd.DataFrame(
            {
                "session": "simulated_" + pd.Series(self._number_playbacks(run_index, selection)).astype("str"),
                "ladder": run.ladder_name,
                "rule": run.rule_name,
                "trace": pd.array(self.trace_names, "str").take(self.trace_ids[selection]),
            }
        )
