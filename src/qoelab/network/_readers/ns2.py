"""The wired trace format of ns-2."""

import io
import re
from pathlib import Path

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.io.files import translate_read_errors
from qoelab.core.tables.limits import check_bytes
from qoelab.network import _notes
from qoelab.network._algorithms.packets import PacketLog, build_recorded_log

EVENT_LINE = re.compile(r"^[-+rd] \d[\d.e-]* \d+ \d+ \S+ \d+ \S+ -?\d+ \d+\.\d+ ", re.MULTILINE)

_ANNOTATION_LINE = re.compile(rb"\n[^-+rd\n].*")
_FIELD_NAMES = ["event", "time", "from", "to", "type", "size", "flags", "flow", "source", "destination", "number", "id"]
_FIELD_DTYPES = {
    "event": "category",
    "time": "float64",
    "to": "int64",
    "type": "category",
    "size": "int64",
    "flow": "int64",
    "destination": "float64",  # NODE.PORT
    "id": "int64",
}
_ENQUEUE = "+"
_RECEIVE = "r"
_DROP = "d"


def read_ns2_log(path: Path, notes: list[str]) -> PacketLog:
    """Read a trace. A packet is sent when it is first enqueued, and arrives when its destination receives it."""
    events = _read_events(path)
    sent = events[events["event"] == _ENQUEUE].drop_duplicates("id").set_index("id")
    if sent.empty:
        raise InputError(f"{path} has no '+' events, which give the send times. Trace with trace-all.")
    is_reception = events["event"] == _RECEIVE
    is_at_destination = events["to"] == events["destination"] // 1
    deliveries = events[is_reception & is_at_destination].drop_duplicates("id").set_index("id")
    arrival_s = deliveries["time"].reindex(sent.index)
    if arrival_s.isna().all() and is_reception.any():
        raise InputError(f"{path} follows no packet to its destination. Trace every link, with trace-all.")

    is_dropped = sent.index.isin(events["id"][events["event"] == _DROP])
    unfinished_count = int((arrival_s.isna() & ~is_dropped).sum())
    if unfinished_count:
        notes.append(_notes.note_unfinished_packets(packet_count=unfinished_count))
    flow_labels = sent["flow"].astype("str") + "/" + sent["type"].astype("str")
    flow_indices, flow_names = pd.factorize(flow_labels, sort=True)
    return build_recorded_log(
        sent["time"].to_numpy(), arrival_s.to_numpy(), sent["size"].to_numpy(), flow_indices, flow_names.tolist()
    )


def _read_events(path: Path) -> pd.DataFrame:
    """Read the event lines, without annotations and without a last line that is cut short."""
    check_bytes(str(path), path.stat().st_size)
    with translate_read_errors(path, "an ns-2 trace", "Give the wired trace format, with 12 fields a line."):
        data = path.read_bytes()
        complete_lines = data[: data.rfind(b"\n") + 1]
        event_lines = io.BytesIO(_ANNOTATION_LINE.sub(b"", b"\n" + complete_lines))
        return pd.read_csv(
            event_lines, sep=" ", names=_FIELD_NAMES, usecols=list(_FIELD_DTYPES), dtype=_FIELD_DTYPES, index_col=False
        )
