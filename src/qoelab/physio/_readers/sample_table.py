"""Recordings as tables, with a row for each sample and a column for each channel."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import normalize_name
from qoelab.core.messages import Option
from qoelab.core.notes import drop_notes
from qoelab.core.tables.table import Table
from qoelab.core.tables.times import parse_time_column
from qoelab.physio._algorithms.clock import SampleClock, fit_sample_clock, unwrap_sample_counter
from qoelab.physio._algorithms.electrodes import get_scalp_region
from qoelab.physio._algorithms.signals import (
    MAX_RATE_HZ,
    MIN_RATE_HZ,
    Annotation,
    check_sample_count,
    check_sampling_rate,
)
from qoelab.physio._algorithms.units import parse_voltage_unit
from qoelab.physio._readers.channels import is_trigger_channel
from qoelab.physio._readers.device_formats import (
    MIND_MONITOR,
    find_counter_column,
    get_default_eeg_unit,
    get_device_header,
)
from qoelab.physio._readers.lazy import LazyRecording, LoadedChannels
from qoelab.physio._readers.markers import convert_runs_to_markers

#: EEG needs at least this sampling rate for the delta and theta bands.
MIN_EEG_RATE_HZ = 20

_TIME_NAME = re.compile(r"(lsl|unix)?(time(stamps?)?|t|seconds|datetime)(s|sec|ms)?")
_NAME_WITH_UNIT = re.compile(r"(?P<name>.*?)\s*(?:[(\[](?P<bracketed>.+)[)\]]|_(?P<suffix>[munµ]V))")

# A sampling rate in the lines above the header of a file in no known format.
_STATED_RATE = re.compile(rb"sampl\w*[ _]?(?:rate|freq\w*)\W+(?:eeg_)?(\d+(?:\.\d+)?)", re.IGNORECASE)
_PREAMBLE_BYTES = 4096

#: The timestamps may differ from a stated sampling rate by this fraction.
_RATE_TOLERANCE = 0.1


class TableRecording(LazyRecording):
    """A table of samples.

    The sampling rate is `rate`, else the one that the file states, else that of the timestamps.
    """

    def __init__(self, table: Table, rate: float | None) -> None:
        self._header = get_device_header(table)
        time_column = find_time_column(table)
        self._marker_columns = [
            column for column in table.columns if is_trigger_channel(column) or column == table.roles.get("marker")
        ]
        self._columns = [
            column
            for column in table.columns
            if column not in (time_column, *self._marker_columns)
            and (get_scalp_region(column) or table.get_column_kind(column) == "number")
        ]
        names = [_split_unit(column)[0] for column in self._columns]
        super().__init__(table.source, names, [self._header.channel_types.get(column, "") for column in self._columns])
        self.notes += drop_notes(table.notes, "tables.no_header", "tables.header_row")

        self._all_rows = table
        self._is_sample_row = ~self._find_event_rows()
        self._sample_rows = table if self._is_sample_row.all() else table.take(self._is_sample_row)
        if rate is None:
            rate = self._header.rate or _read_stated_rate(table)
        self._clock = _build_clock(self._sample_rows, time_column, rate)

    def load_channels(self, indices: Sequence[int], kind: str) -> LoadedChannels:
        columns = [self._columns[index] for index in indices]
        values = np.array([self._sample_rows.read_numbers(column) for column in columns])
        default_unit = get_default_eeg_unit(self._all_rows)
        units = [self._header.units.get(column) or _split_unit(column)[1] or default_unit for column in columns]
        for row, column in enumerate(columns):
            calibration = self._header.calibrations.get((column, kind))
            if calibration and _are_adc_counts(values[row]):
                values[row] = (values[row] - calibration.zero_count) * calibration.microvolts_per_count
                units[row] = "uV"
        return LoadedChannels(self._clock.build_signal(columns, values, self.source), units)

    def read_markers(self) -> list[Annotation]:
        sample_times = self._clock.compute_row_times()
        event_rows = np.flatnonzero(~self._is_sample_row)
        # An event row takes the time of the next sample.
        event_times = sample_times[event_rows - np.arange(len(event_rows))].tolist()
        markers = []
        for column in self._marker_columns:
            cells = self._all_rows.read_text(column).fillna("0")
            codes = cells.str.replace(r"[.,]0+$", "", regex=True).to_numpy(dtype=object)
            markers += convert_runs_to_markers(codes[self._is_sample_row], sample_times)
            events = zip(event_times, codes[event_rows], strict=True)
            markers += [Annotation(time, 0.0, code) for time, code in events if code != "0"]
        return sorted(markers)

    def _find_event_rows(self) -> BoolArray:
        """Find the rows that have a marker and no value in any channel, which are not missing samples."""
        table = self._all_rows
        is_event = np.zeros(len(table), dtype=bool)
        for column in self._marker_columns:
            cells = table.read_text(column)
            is_event |= (cells.notna() & ~cells.str.fullmatch(r"0([.,]0+)?")).to_numpy(dtype=bool)
        for column in self._columns:
            if is_event.any():
                is_event &= table.read_text(column).isna().to_numpy()
        # A table without any sample keeps its rows, and is reported as missing throughout.
        return np.zeros_like(is_event) if is_event.all() else is_event


def find_time_column(table: Table) -> str | None:
    """Find the column of timestamps."""
    candidates = (column for column in table.columns if column not in table.metadata_columns)
    matches = (column for column in candidates if _TIME_NAME.fullmatch(normalize_name(column)))
    return table.roles.get("time") or next(matches, None)


def _are_adc_counts(values: FloatArray) -> bool:
    """Test whether `values` are whole and not negative. Not every header says that the values were converted."""
    return not ((values < 0) | (values % 1 > 0)).any()


def _split_unit(column: str) -> tuple[str, str | None]:
    """Split ``Fp1 (mV)`` or ``Fp1_mV`` into the channel name and the voltage unit."""
    match = _NAME_WITH_UNIT.fullmatch(column)
    unit = parse_voltage_unit(match["bracketed"] or match["suffix"]) if match else None
    return (match["name"], unit) if match and unit else (column, None)


def _read_stated_rate(table: Table) -> float | None:
    if not table.paths:
        return None
    with table.paths[0].open("rb") as file:
        match = _STATED_RATE.search(file.read(_PREAMBLE_BYTES))
    return float(match[1]) if match else None


def _build_clock(table: Table, time_column: str | None, rate: float | None) -> SampleClock:
    if rate:
        check_sampling_rate(rate)
    sample_indices = _read_sample_indices(table)
    if time_column is not None:
        # A lost sample takes the timestamp of the next row, so that frequent losses do not lower the measured rate.
        sample_rows = np.searchsorted(sample_indices, np.arange(sample_indices[-1] + 1))
        clock = _fit_clock_to_timestamps(table, time_column, rate, sample_rows)
        return replace(clock, sample_indices=clock.sample_indices[sample_indices.astype(np.intp)])
    if not rate:
        raise InputError(
            t"{table.source} has no column 'file', as a table of trials has, and no column 'time', as a recording "
            t"has. Name the column accordingly, or set {Option('rate')} to the sampling rate of the recording. "
            t"Inter-beat intervals need one row each, in a column 'RR'."
        )
    return SampleClock(rate, start=0.0, drift=1.0, sample_indices=sample_indices)


def _read_sample_indices(table: Table) -> FloatArray:
    """Read the index of each row's sample from the device's counter. Without one, the samples are consecutive."""
    column = find_counter_column(table)
    sample_indices = None if column is None else unwrap_sample_counter(table.read_numbers(column))
    if sample_indices is None:
        return np.arange(len(table), dtype=float)
    check_sample_count(table.source, sample_indices[-1])
    return sample_indices


def _fit_clock_to_timestamps(table: Table, column: str, rate: float | None, sample_rows: IntArray) -> SampleClock:
    timestamps = parse_time_column(table, column)[sample_rows]
    elapsed = timestamps - timestamps[0]

    def format_location(sample_index: int) -> str:
        return table.format_cell_location(column, int(sample_rows[sample_index]))

    clock = fit_sample_clock(elapsed, None, format_location)
    if table.format_name == MIND_MONITOR.name and clock.rate < MIN_EEG_RATE_HZ:
        raise InputError(
            f"{table.source}: Mind Monitor saved one row every {1 / clock.rate:.2g} s, with its own band powers and "
            "one raw sample each, so the file does not contain the EEG. Record with the recording interval set to "
            "Constant."
        )
    if not rate and MIN_RATE_HZ < clock.rate < MAX_RATE_HZ:
        return clock
    # A known rate also shows whether the timestamps are seconds, milliseconds or sample numbers.
    if rate:
        for seconds_per_unit in (1, 1e-3, 1 / rate):
            if abs(clock.rate / seconds_per_unit / rate - 1) < _RATE_TOLERANCE:
                return fit_sample_clock(elapsed * seconds_per_unit, rate, format_location)
    raise InputError(
        t"{table.source}, column {column!r}: read as seconds, it gives {clock.rate:.4g} Hz. If it has another unit, "
        t"set {Option('rate')} to the sampling rate. If it is wrong, remove the column."
    )
