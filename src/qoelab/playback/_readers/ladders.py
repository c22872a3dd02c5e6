"""Reads the inputs of a simulation: bitrate ladders and bandwidth traces."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd

from qoelab.core.bandwidth import Trace, parse_trace
from qoelab.core.errors import InputError
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.notes import Note
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.tables.roles import factorize_required_column
from qoelab.core.tables.table import Table
from qoelab.core.validation import check_number_range
from qoelab.playback import _notes
from qoelab.playback._algorithms.playbacks import MEASUREMENTS
from qoelab.playback._readers import vocabulary
from qoelab.playback._readers.labels import read_labels
from qoelab.playback._readers.player_logs import read_codecs
from qoelab.playback._readers.roles import find_role_columns
from qoelab.playback._readers.sources import list_sources
from qoelab.playback._readers.units import infer_units, read_quantity

type LadderSource = TableSource | Iterable[float | str] | float
type TraceSource = TableSource | float

_RUNG = re.compile(r"(\d+(?:\.\d+)?)(?:@(\d+)p?)?")
_CONSTANT_RATE = re.compile(r"\d*\.?\d+")
_RUNG_KBPS_RANGE = (10, 1e9)
_MAX_RUNG_COUNT = 100
_CONSTANT_TRACE_DURATION_S = 1e4


@dataclass
class SimulationInputs:
    """Traces and ladders by name. A ladder has a row for each level, the lowest first."""

    traces: dict[str, Trace] = field(default_factory=dict)
    ladders: dict[str, pd.DataFrame] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_simulation_inputs(
    traces: TraceSource | Sequence[TraceSource], ladder: LadderSource | Mapping[str, LadderSource], rtt_ms: float
) -> SimulationInputs:
    """Read the arguments of `simulate` that have these names."""
    inputs = SimulationInputs()
    for source in list_sources(traces):
        _add_trace(inputs, source, rtt_ms)  # type: ignore[arg-type]
    if isinstance(ladder, Mapping):
        for name, source in ladder.items():
            _add_ladders(inputs, source, str(name))
    else:
        _add_ladders(inputs, ladder, None)
    for name, rungs in inputs.ladders.items():
        codec = vocabulary.parse_codec(name)
        if not np.isnan(codec) and "codec" not in rungs and "vmaf" not in rungs:
            rungs["codec"] = float(codec)
            inputs.notes.append(_notes.note_ladder_codec(ladders=[name]))
    partial_columns = [name for name in MEASUREMENTS if len({name in rungs for rungs in inputs.ladders.values()}) > 1]
    if partial_columns:
        inputs.notes.append(_notes.note_unlike_ladders(columns=partial_columns))
    return inputs


def _add_trace(inputs: SimulationInputs, source: TraceSource, rtt_ms: float) -> None:
    is_number_text = isinstance(source, str) and _CONSTANT_RATE.fullmatch(source) and not Path(source).exists()
    if isinstance(source, Real | float) or is_number_text:
        rate_kbps = float(str(source))
        check_number_range(rate_kbps, "traces", 1, 1e9)
        name = f"{rate_kbps:g} kb/s"
        trace = Trace(format="table", ends=np.array([_CONSTANT_TRACE_DURATION_S]), rates=np.array([1000 * rate_kbps]))
    else:
        table = open_table(source)
        name = Path(table.source).name
        trace = parse_trace(table)
        inputs.paths += table.paths
        if rtt_ms == 0 and (column := table.find_column("latency_ms")) and table.get_column_kind(column) == "number":
            latency_ms = float(np.nanmedian(table.read_numbers(column)))
            inputs.notes.append(_notes.note_unused_latency(source=table.source, latency_ms=latency_ms))
    inputs.traces[name if name not in inputs.traces else f"{name} ({len(inputs.traces) + 1})"] = trace


def _add_ladders(inputs: SimulationInputs, source: LadderSource, name: str | None) -> None:
    is_file_name = isinstance(source, str) and re.search(r"\.[a-z]{2}", source, re.IGNORECASE)
    if not (is_file_name or isinstance(source, pd.DataFrame | Table | os.PathLike)):
        inputs.ladders[name or "ladder"] = _validate_rungs(_parse_rung_list(source), "the list of rates")
        return
    table = open_table(source)  # type: ignore[arg-type]
    inputs.paths += table.paths
    roles = find_role_columns(table, {})
    rungs = _read_rungs(table, roles, inputs.notes)
    name_column = table.find_column("ladder") or table.find_column("ladder name") or roles.get("codec")
    codes, labels = (
        factorize_required_column(table, name_column, "ladder") if name_column else (np.zeros(len(table)), [""])
    )
    for code, label in enumerate(labels):
        full_name = (name or label or "ladder") if len(labels) == 1 else f"{name or ''} {label}".strip()
        inputs.ladders[full_name] = _validate_rungs(rungs[codes == code], table.source)


def _read_rungs(table: Table, roles: dict[str, str], notes: list[str]) -> pd.DataFrame:
    columns = {role: roles[role] for role in MEASUREMENTS if role in roles}
    unit_notes: list[Note] = []
    factors = infer_units(table, columns, unit_notes, has_row_steps=False)
    notes += unit_notes
    rungs = {role: read_quantity(table, role, column, factors.get(role, 1)) for role, column in columns.items()}
    if "codec" in roles:
        rungs["codec"] = read_codecs(read_labels(table, roles["codec"]), notes)
    return pd.DataFrame(rungs, index=range(len(table)))


def _parse_rung_list(source: object) -> pd.DataFrame:
    matches = [_RUNG.fullmatch(text) for text in parse_name_list(source if isinstance(source, Iterable) else [source])]
    rungs = pd.DataFrame([match.groups("nan") for match in matches if match], columns=["bitrate", "height"]).astype(
        float
    )
    if not 0 < len(rungs) == len(matches) or (rungs == 0).any(axis=None):
        raise InputError(
            t"{Option('ladder')} takes rates in kb/s, each with or without a height, as in 400@360,1500@720; or a "
            t"table. It cannot be {source!r}."
        )
    low_kbps, high_kbps = _RUNG_KBPS_RANGE
    if not rungs["bitrate"].between(low_kbps, high_kbps).all():
        raise InputError(
            t"{Option('ladder')} takes rates from {low_kbps:,.0f} to {high_kbps:,.0f} kb/s, not {source!r}. "
            t"Convert rates that are in Mb/s or b/s: 1.5 Mb/s is 1500."
        )
    return rungs


def _validate_rungs(rungs: pd.DataFrame, source: str) -> pd.DataFrame:
    rungs = rungs.dropna(axis=1, how="all")
    if "bitrate" not in rungs or not rungs["bitrate"].nunique() == len(rungs) <= _MAX_RUNG_COUNT:
        raise InputError(
            f"A ladder needs up to {_MAX_RUNG_COUNT} rungs, each with its own bitrate_kbps. Check {source}."
        )
    return rungs.sort_values("bitrate", ignore_index=True)
