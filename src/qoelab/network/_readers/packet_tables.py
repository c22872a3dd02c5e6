"""Tables of packets or frames: a source's trace, Evalvid's ``st`` file, and the packets that `simulate` writes."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.io.files import get_file_signature
from qoelab.core.tables.read import open_table
from qoelab.core.tables.table import Table
from qoelab.network._algorithms.packets import FrameLayout, PacketLog, PacketTrace, build_recorded_log, packetize_frames
from qoelab.network._kernels.statistics import B_FRAME, I_FRAME, P_FRAME

#: Evalvid's H is a frame with headers, which it counts as an I frame.
_FRAME_TYPES_BY_LABEL = {"H": I_FRAME, "I": I_FRAME, "P": P_FRAME, "B": B_FRAME}
_INVALID_FRAME_TYPE = -1
#: An ``st`` file has no header. Its columns are a frame's number, type, bytes, packet count and send time.
_ST_COLUMNS = [f"column_{number}" for number in range(1, 6)]
_MAX_ST_PACKETS = 10**8


def read_packet_trace(path: Path) -> PacketTrace:
    """Read the packets of a trace flow from a table of packets or an ``st`` file."""
    return _read_cached_trace(path, get_file_signature(path))


@lru_cache(maxsize=8)
def _read_cached_trace(path: Path, file_signature: tuple[int, ...]) -> PacketTrace:
    """Read a trace file. `file_signature` invalidates the cache when the file changes."""
    table = open_table(path)
    if table.columns == _ST_COLUMNS and table.get_column_kind(_ST_COLUMNS[1]) == "text":
        return parse_st_table(table)
    send_s = _read_nondecreasing(table, table.resolve_column("send_s"))
    size_bytes = _read_sizes(table, table.resolve_column("size_bytes")).astype(np.int32)
    frame_column = table.find_column("frame")
    type_column = table.find_column("frame_type")
    if not (frame_column and type_column):
        return PacketTrace(send_s, size_bytes)
    is_frame_start = np.diff(_read_nondecreasing(table, frame_column), prepend=-1) > 0
    frame_types = _read_frame_types(table, type_column)[is_frame_start]
    return PacketTrace(send_s, size_bytes, FrameLayout(np.cumsum(is_frame_start) - 1, frame_types))


def parse_st_table(table: Table) -> PacketTrace:
    """Convert the frames of Evalvid's ``st`` file to packets."""
    if len(table.columns) != len(_ST_COLUMNS):
        raise InputError(
            f"{table.source} has {len(table.columns)} columns. An st file has five: a frame's number, type, bytes, "
            "packet count and send time."
        )
    _, type_column, bytes_column, count_column, time_column = table.columns
    payload_bytes = _read_sizes(table, bytes_column)
    packet_counts = _read_sizes(table, count_column).astype(np.intp)
    send_s = _read_nondecreasing(table, time_column)
    if packet_counts.sum() > _MAX_ST_PACKETS:
        raise InputError(f"{table.source} lists {packet_counts.sum():,} packets. Check its fourth column.")
    return packetize_frames(send_s - send_s[0], payload_bytes, packet_counts, _read_frame_types(table, type_column))


def parse_packet_log(table: Table) -> PacketLog:
    """Read the table of `Traffic.packets`, in which an empty ``arrival_s`` is a lost packet."""
    send_column, arrival_column, size_column, flow_column = map(
        table.resolve_column, ("send_s", "arrival_s", "size_bytes", "flow")
    )
    send_s = table.read_numbers(send_column)
    arrival_s = table.read_numbers(arrival_column)
    size_bytes = table.read_numbers(size_column)
    flow_indices, flow_names = table.factorize_column(flow_column)
    _check_cells(table, flow_column, flow_indices >= 0, "every packet needs a flow")
    _check_cells(table, send_column, ~np.isnan(send_s), "every packet needs a send time")
    _check_cells(table, size_column, ~np.isnan(size_bytes), "every packet needs a size")
    _check_cells(table, arrival_column, ~(arrival_s < send_s), "a packet cannot arrive before it is sent")
    return build_recorded_log(send_s, arrival_s, size_bytes, flow_indices, flow_names)


def _check_cells(table: Table, column: str, is_valid: BoolArray, requirement: str) -> None:
    """Raise `InputError` at the first cell of `column` that is not valid."""
    if not is_valid.all():
        location = table.format_cell_location(column, int(is_valid.argmin()))
        raise InputError(f"{location}: {requirement}. Correct the cell.")


def _read_nondecreasing(table: Table, column: str) -> FloatArray:
    values: FloatArray = table.read_numbers(column)
    _check_cells(table, column, np.diff(values, prepend=0) >= 0, "the values must be in ascending order from 0")
    return values


def _read_sizes(table: Table, column: str) -> FloatArray:
    values: FloatArray = table.read_numbers(column)
    max_size = np.iinfo(np.int32).max
    _check_cells(table, column, (values >= 1) & (values <= max_size), f"the values must be from 1 to {max_size:,}")
    return values


def _read_frame_types(table: Table, column: str) -> IntArray:
    codes, labels = table.factorize_column(column)
    types_by_code = [_FRAME_TYPES_BY_LABEL.get(label.upper(), _INVALID_FRAME_TYPE) for label in labels]
    types_by_code.append(_INVALID_FRAME_TYPE)  # the code of an empty cell is -1
    frame_types: IntArray = np.array(types_by_code, np.int8)[codes]
    _check_cells(table, column, frame_types != _INVALID_FRAME_TYPE, "a frame type must be I, P or B")
    return frame_types
