"""The text exports of headsets, belts and wristbands, as formats of the table reader.

A format names the columns of a file without a header row, and describes the device in `DeviceHeader`.
"""

import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from qoelab.core.tables.formats import Preamble, TableFormat
from qoelab.core.tables.table import Table

_RATE = re.compile(r"sampl\w*[ _]?(?:rate|freq\w*)?\W+(?:eeg_)?(?P<rate>\d+(?:\.\d+)?)", re.IGNORECASE)


class AdcCalibration(NamedTuple):
    """The linear map from the counts of an analog-to-digital converter to microvolts."""

    zero_count: float
    microvolts_per_count: float


@dataclass(frozen=True)
class DeviceHeader:
    """What an export states about its samples. `calibrations` is by column and signal, the others by column."""

    rate: float | None = None
    channel_types: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    calibrations: Mapping[tuple[str, str], AdcCalibration] = field(default_factory=dict)


def get_device_header(table: Table) -> DeviceHeader:
    """Return the header that the format of `table` parsed, or an empty one."""
    header = table.metadata.get("device")
    return header if isinstance(header, DeviceHeader) else DeviceHeader()


def get_default_eeg_unit(table: Table) -> str | None:
    """Return the unit in which the program that wrote `table` saves EEG, if the format defines one."""
    return "uV" if table.format_name in _MICROVOLT_FORMAT_NAMES else None


def find_counter_column(table: Table) -> str | None:
    """Find the column in which the device numbers its samples, if the format has one."""
    name = _COUNTER_COLUMNS.get(table.format_name or "")
    return table.find_column(name) if name else None


def _parse_rate(text: str) -> float | None:
    match = _RATE.search(text)
    return float(match["rate"]) if match else None


# OpenBCI

_OPENBCI_CHANNEL_COUNTS = (16, 8, 4)  # Cyton with Daisy, Cyton, Ganglion
_OPENBCI_CHANNEL_COUNT = re.compile(r"Number of channels = (\d{1,3})\b", re.IGNORECASE)


def _list_openbci_columns(channel_count: int) -> list[str]:
    """List the first column names that the GUI writes since version 5."""
    return ["Sample Index", *(f"EXG Channel {index}" for index in range(channel_count))]


def _parse_openbci_preamble(text: str) -> Preamble:
    """Parse the ``%`` lines. Before version 5 of the GUI, no header row follows them."""
    lines = text.splitlines()
    line_count = next((index for index, line in enumerate(lines) if line.strip() and line[0] != "%"), len(lines))
    comments = "\n".join(lines[:line_count])
    metadata = {"device": DeviceHeader(rate=_parse_rate(comments))}
    first_row = lines[line_count] if line_count < len(lines) else ""
    if not first_row.lstrip()[:1].isdecimal():
        return Preamble(line_count, metadata=metadata)
    return Preamble(line_count, _name_openbci_columns(comments, first_row), metadata=metadata)


def _name_openbci_columns(comments: str, first_row: str) -> list[str]:
    """Name the sample counter, the channels, the auxiliary columns and the clock of a file without a header row."""
    separator = next((character for character in "\t;" if character in first_row), ",")
    cells = first_row.split(separator)
    clock_index = next((index for index, cell in enumerate(cells) if ":" in cell), None)
    stated_count = _OPENBCI_CHANNEL_COUNT.search(comments)
    if stated_count:
        channel_count = int(stated_count[1])
    else:  # at most three auxiliary columns and two clocks follow the channels
        channel_count = next((count for count in _OPENBCI_CHANNEL_COUNTS if count < (clock_index or len(cells))), 0)
    names = _list_openbci_columns(channel_count)
    names += [f"Aux {index}" for index in range(len(cells) - len(names))]
    if clock_index is not None:  # the time of day, and in version 4 the Unix time after it
        names[min(clock_index + 1, len(cells) - 1)] = "Timestamp"
    return names


def _parse_openbci_with_decimal_commas(text: str, source: str) -> pd.DataFrame:
    """Parse the rows that the GUI writes in a locale with a decimal comma, such as ``0, -12,50, 3,25``."""
    dotted_text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    preamble = _parse_openbci_preamble(dotted_text)
    names = list(preamble.column_names or ())
    frame = pd.read_csv(io.StringIO(dotted_text), names=names, skiprows=preamble.line_count, skipinitialspace=True)
    frame.attrs.update(preamble.metadata)
    return frame


_OPENBCI_SIGNATURE = r"\A%(OpenBCI|OBCI) "
_OPENBCI_FORMATS = (
    TableFormat(
        name="OpenBCI",
        text_pattern=_OPENBCI_SIGNATURE + r".*\n(%.*\n)*\d+, -?\d+,\d+, ",
        parse_text=_parse_openbci_with_decimal_commas,
    ),
    TableFormat(name="OpenBCI", text_pattern=_OPENBCI_SIGNATURE, parse_preamble=_parse_openbci_preamble),
)


# BrainFlow

#: The EEG channel count and the index of the time column of Ganglion, Cyton, and Cyton with Daisy.
_BRAINFLOW_BOARDS = ((4, 13), (8, 22), (16, 30))


def _define_brainflow_format(channel_count: int, time_index: int) -> TableFormat:
    """Define a board's format: no header, a sample counter first, and Unix time before an optional marker column."""
    names = _list_openbci_columns(channel_count)
    names += [*(f"Aux {index}" for index in range(time_index - len(names))), "Timestamp"]
    cell = r"[\t,]-?[\d.]+"

    def parse_preamble(text: str) -> Preamble:
        has_marker = len(re.split(r"[\t,]", text.partition("\n")[0])) > len(names)
        return Preamble(0, [*names, "Marker"] if has_marker else names)

    return TableFormat(
        name="BrainFlow",
        text_pattern=rf"\A\d{{1,3}}(\.0+)?({cell}){{{time_index - 1}}}[\t,]\d{{10}}\.\d+({cell})?\r?$",
        parse_preamble=parse_preamble,
    )


# Emotiv and Mind Monitor


def _parse_emotiv_preamble(text: str) -> Preamble:
    """Parse the line of ``key:value`` cells. TestBench lists the columns in it; EmotivPRO adds a header row."""
    title_line = text.splitlines()[0]
    rate = re.search(r"sampling( rate)?:[^,]*", title_line)
    labels = re.search(r"labels:([^,;\t]*)", title_line)
    metadata = {"device": DeviceHeader(rate=_parse_rate(rate[0]) if rate else None)}
    return Preamble(1, labels[1].split() if labels else None, metadata=metadata)


_EMOTIV = TableFormat(
    name="Emotiv",
    text_pattern=r'\A"?title:.*(labels|sampling rate):',
    parse_preamble=_parse_emotiv_preamble,
    metadata_columns=("TIME_STAMP_s", "TIME_STAMP_ms"),  # the two parts of one time, not a clock each
)

MIND_MONITOR = TableFormat(
    name="Mind Monitor",
    required_columns=("TimeStamp",),
    column_pattern=r"(RAW|Alpha)_(TP9|AF7|AF8|TP10)",
    roles={"marker": "Elements"},
)


# OpenSignals

#: The channel types by the start of a sensor's name. RAW and CUSTOM say nothing about the signal.
_OPENSIGNALS_TYPES = {"ECG": "ecg", "EEG": "eeg", "RESP": "resp", "PZT": "resp", "RIP": "resp", "RAW": "", "CUSTOM": ""}
_OPENSIGNALS_CONVERTED_UNITS = {"ecg": "mV", "eeg": "uV"}

#: The input range in microvolts, which is the supply voltage over the sensor's gain, by signal. The gains are those of
#: the maker's libraries: the Java SDK for BITalino, and biosignalsnotebooks for the others.
_BITALINO_RANGES_UV = {"ecg": 3.3e6 / 1100, "eeg": 3.3e6 / 41_782}
_BIOSIGNALSPLUX_RANGES_UV = {"ecg": 3e6 / 1019, "eeg": 3e6 / 41_990}
_OPENSIGNALS_RANGES_UV = {
    **dict.fromkeys(("bitalino", "bitalino_rev", "bitalino_riot"), _BITALINO_RANGES_UV),
    **dict.fromkeys(("biosignalsplux", "bioplux", "bioplux_exp", "channeller", "swifter"), _BIOSIGNALSPLUX_RANGES_UV),
}


def _parse_opensignals_preamble(text: str) -> Preamble:
    """Parse the JSON line, which describes the columns of each device."""
    lines = text.splitlines()
    devices = sorted(json.loads(lines[1].removeprefix("#")).values(), key=lambda device: device.get("position", 0))
    channel_types: dict[str, str] = {}
    units: dict[str, str] = {}
    calibrations: dict[tuple[str, str], AdcCalibration] = {}
    for device_number, device in enumerate(devices, start=1):
        columns = [name if device_number == 1 else f"{name} (device {device_number})" for name in device["column"]]
        channel_types |= dict.fromkeys(columns, "digital")  # the outputs O1 and O2 are not electrodes
        # The sensors are the last columns. `resolution` lists either all columns or only those.
        for index in range(-len(device["sensor"]), 0):
            channel_type = _get_opensignals_type(device["sensor"][index])
            channel_types[columns[index]] = channel_type
            converted_unit = _OPENSIGNALS_CONVERTED_UNITS.get(channel_type)
            if converted_unit and device.get("convertedValues"):
                units[columns[index]] = converted_unit
            else:
                for signal, calibration in _build_opensignals_calibrations(device, index).items():
                    calibrations[columns[index], signal] = calibration
    header = DeviceHeader(float(devices[0]["sampling rate"]), channel_types, units, calibrations)
    line_count = next((index for index, line in enumerate(lines) if not line.startswith("#")), len(lines))
    return Preamble(line_count, list(channel_types), metadata={"device": header})


def _get_opensignals_type(sensor: str) -> str:
    matches = (name for prefix, name in _OPENSIGNALS_TYPES.items() if sensor.upper().startswith(prefix))
    return next(matches, "other")


def _build_opensignals_calibrations(device: Mapping[str, Any], index: int) -> dict[str, AdcCalibration]:
    """Calibrate a column for each signal, since the caller may say which sensor a RAW column had."""
    if "resolution" not in device:
        return {}
    level_count = 2.0 ** device["resolution"][index]
    ranges_uv = _OPENSIGNALS_RANGES_UV.get(device.get("device", ""), {})
    return {signal: AdcCalibration(level_count / 2, range_uv / level_count) for signal, range_uv in ranges_uv.items()}


_OPENSIGNALS = TableFormat(
    name="OpenSignals",
    text_pattern=r"\A# OpenSignals Text File Format",
    parse_preamble=_parse_opensignals_preamble,
)


# Inter-beat intervals

_EMPATICA = TableFormat(
    name="Empatica",
    # The first cell is the start of the session, where a column name would be.
    text_pattern=r'\A[ "]*\d[^\r\n]{4,32}[,;\t][\s"]*IBI[^\w\r\n]*[\r\n]',
    parse_preamble=lambda text: Preamble(1, ["time", "IBI (s)"]),
)

_POLAR_FORMATS = tuple(
    TableFormat(
        name="Polar Sensor Logger",
        required_columns=(time_column,),
        column_pattern=r"(RR|PP)[- ]interval \[ms\]",
        roles={"time": time_column},
    )
    for time_column in ("Phone timestamp", "Phone Data RX timestamp")
)

RECORDING_FORMATS = (
    *_OPENBCI_FORMATS,
    *(_define_brainflow_format(*board) for board in _BRAINFLOW_BOARDS),
    _EMOTIV,
    _OPENSIGNALS,
    _EMPATICA,
    MIND_MONITOR,
    *_POLAR_FORMATS,
)
_MICROVOLT_FORMAT_NAMES = ("OpenBCI", "BrainFlow", _EMOTIV.name, MIND_MONITOR.name)
_COUNTER_COLUMNS = {"OpenBCI": "Sample Index", "BrainFlow": "Sample Index", _OPENSIGNALS.name: "nSeq"}
