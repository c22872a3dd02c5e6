"""Evalvid's sender and receiver dumps, as tcpdump or myEvalvid writes them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.io.files import decode_text, translate_read_errors
from qoelab.core.tables.limits import check_bytes
from qoelab.core.tables.read import open_table
from qoelab.network import _notes
from qoelab.network._algorithms.packets import PacketLog, VideoSource, build_recorded_log
from qoelab.network._readers.packet_tables import parse_st_table

_TIME = r"^[ \t]*(\d+[.,]?\d*)[ \t]+"
_SIMULATOR_FIELDS = r"id +(\d+)[ \t]+udp +(\d+)"
_TCPDUMP_FIELDS = r"IP .*?\bid (\d+),.*\s*.*?UDP, length (\d+)"
DUMP_LINE = re.compile(f"{_TIME}(?:{_SIMULATOR_FIELDS}|{_TCPDUMP_FIELDS})", re.MULTILINE | re.IGNORECASE)
ST_LINE = re.compile(r"^\s*\d+\s+[HIPB]\s+\d+\s+\d+\s+\d", re.MULTILINE | re.IGNORECASE)
_SIMULATOR_LINE_START = re.compile(rf"{_TIME}id\b", re.MULTILINE)

#: The two dumps of one run disagree on a packet's size only where a reused IP identifier is mismatched.
_MAX_SIZE_MISMATCH_FRACTION = 0.02
_IP_IDENTIFIER_COUNT = 2**16
#: Twice the longest delay. If identifiers repeat less often, an arrival belongs to the packet sent nearest in time.
_MIN_UNAMBIGUOUS_REPEAT_S = 20.0


def read_evalvid_log(dump_paths: Sequence[Path], st_path: Path | None, notes: list[str]) -> PacketLog:
    """Join the sender's and the receiver's dump, in either order, and add the frames of the ``st`` file."""
    dumps = [(path, _read_dump(path)) for path in dump_paths]
    (sender_path, sent), (_, received) = sorted(dumps, key=lambda dump: _rank_as_sender(dump[1]))
    if sent.empty:
        raise InputError(f"{format_list(dump_paths)} hold no packets. Check the files.")
    matches = _match_packets(sent, received)
    is_matched = matches["sent_index"].notna()
    is_size_mismatch = is_matched & (matches["size_received"] != matches["size_sent"])
    if is_size_mismatch.mean() > _MAX_SIZE_MISMATCH_FRACTION or sent[["time", "id"]].equals(received[["time", "id"]]):
        raise InputError(
            f"{format_list(dump_paths)} are not the sender's and the receiver's dump of one run. Check the files."
        )
    if not is_matched.all():
        notes.append(
            _notes.note_unmatched_arrivals(sender_dump=str(sender_path), packet_count=int((~is_matched).sum()))
        )

    send_s: FloatArray = sent["time"].to_numpy()
    arrival_s: FloatArray = matches.groupby("sent_index")["time"].min().reindex(range(len(sent))).to_numpy()
    if (arrival_s < send_s).any():
        notes.append(_notes.note_clock_offset())
    videos = () if st_path is None else (_read_video_source(st_path, sender_path, len(sent)),)
    return build_recorded_log(send_s, arrival_s, sent["size"].to_numpy(), np.zeros(len(sent), int), ["video"], videos)


def _read_dump(path: Path) -> pd.DataFrame:
    """Read the ``time``, ``id`` and ``size`` of each packet."""
    check_bytes(str(path), path.stat().st_size)
    with translate_read_errors(path, "a dump", "Save it as plain text."):
        text = decode_text(path.read_bytes(), str(path), None)
    rows = [
        (time.replace(",", "."), simulator_id or tcpdump_id, simulator_size or tcpdump_size)
        for time, simulator_id, simulator_size, tcpdump_id, tcpdump_size in DUMP_LINE.findall(text)
    ]
    if len(rows) < len(_SIMULATOR_LINE_START.findall(text)):
        raise InputError(f"{path}: some lines are not 'TIME id NUMBER udp BYTES'. Correct or remove them.")
    return pd.DataFrame(rows, columns=["time", "id", "size"]).astype({"time": float, "id": np.int64, "size": np.int64})


def _rank_as_sender(dump: pd.DataFrame) -> tuple[int, float]:
    """Return a sort key that is lower for the sender's dump, which has every packet and starts earlier."""
    start_s = dump["time"].iloc[0] if len(dump) else 0.0
    identifier_count = dump["id"].nunique()
    # Once the identifiers have wrapped, both dumps have all of them.
    packet_count = len(dump) if identifier_count == _IP_IDENTIFIER_COUNT else identifier_count
    return -packet_count, start_s


def _match_packets(sent: pd.DataFrame, received: pd.DataFrame) -> pd.DataFrame:
    """Add to each received packet the ``sent_index`` of the sent packet with its identifier, or NaN."""
    # Matching the nearest time tolerates an offset between the clocks. Otherwise the latest earlier packet is taken.
    has_ambiguous_ids = (sent.groupby("id")["time"].diff() < _MIN_UNAMBIGUOUS_REPEAT_S).any()
    return pd.merge_asof(
        received.sort_values("time"),
        sent.assign(sent_index=np.arange(len(sent))).sort_values("time", kind="stable"),
        on="time",
        by="id",
        direction="backward" if has_ambiguous_ids else "nearest",
        suffixes=("_received", "_sent"),
    )


def _read_video_source(st_path: Path, sender_path: Path, sent_count: int) -> VideoSource:
    trace = parse_st_table(open_table(st_path))
    if trace.frames is None or len(trace) != sent_count:
        raise InputError(
            f"{st_path} lists {len(trace):,} packets, and {sender_path} has {sent_count:,}. Give the st file of the "
            "encode that was sent."
        )
    return VideoSource(flow_index=0, source_id=0, frames=trace.frames)
