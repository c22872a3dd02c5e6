"""Reads the JSON input files of ITU-T P.1203: video segments (I13) or a score a second (O22), and stalls (I23)."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from qoelab.core.io.files import decode_text, translate_read_errors
from qoelab.core.tables.limits import check_bytes
from qoelab.core.tables.read import from_frame
from qoelab.core.tables.table import Table
from qoelab.playback import _notes
from qoelab.playback._algorithms.playbacks import POSITION_RESOLUTION_S
from qoelab.playback._readers.sources import read_head

_SIGNATURE = re.compile(rb'"(I11|I13|I23|IGen|O21|O22)"\s*:')
_HEAD_BYTES = 2**16
_MAX_BYTES = 2**28
_SEGMENT_FIELDS = {
    "start": "position_s",
    "duration": "duration_s",
    "bitrate": "bitrate_kbps",
    **{name: name for name in ("resolution", "fps", "codec", "representation")},
}


def is_p1203_input(path: Path) -> bool:
    """Return whether the start of a file has a key of P.1203."""
    return bool(_SIGNATURE.search(read_head(path, _HEAD_BYTES)))


def read_p1203_inputs(
    paths: list[Path], sessions: list[str], encoding: str | None, notes: list[str]
) -> tuple[list[Table], Table]:
    """Convert each file to a segment log of one of `sessions`, and return those with one table of all stalls."""
    logs = []
    stall_frames = []
    for path, session in zip(paths, sessions, strict=True):
        check_bytes(str(path), path.stat().st_size, _MAX_BYTES)
        advice = "It needs I13.segments or O22, and I23.stalling as [position, duration] pairs."
        with translate_read_errors(path, "P.1203 input", advice):
            segments, stalls, end_position = _parse_document(
                json.loads(decode_text(path.read_bytes(), str(path), encoding))
            )
        is_past_end = stalls["position_s"] > end_position + POSITION_RESOLUTION_S
        if is_past_end.any():
            notes.append(_notes.note_stalls_past_end(sources=[str(path)]))
        stall_frames.append(stalls.mask(is_past_end, 0.0).assign(session=session))
        logs.append(replace(from_frame(segments.assign(session=session), str(path)), paths=(path.absolute(),)))
    source = f"I23.stalling of {paths[0] if len(paths) == 1 else 'the files'}"
    return logs, from_frame(pd.concat(stall_frames), source)


def _parse_document(document: dict[str, Any]) -> tuple[pd.DataFrame, pd.DataFrame, float]:
    """Return the segments, the stalls and the media position of the end."""
    if records := (document.get("I13") or {}).get("segments"):
        segments = pd.DataFrame(records).filter(list(_SEGMENT_FIELDS)).rename(columns=_SEGMENT_FIELDS)
    else:
        segments = pd.DataFrame({"o22": document["O22"], "duration_s": 1.0})
    durations = segments["duration_s"].astype(float)
    if "position_s" in segments:
        end_position = (segments["position_s"].astype(float) + durations).max()
    else:
        segments["segment"] = segments.index
        end_position = durations.sum()
    if device := (document.get("IGen") or {}).get("device"):
        segments["device"] = str(device)
    pairs = (document.get("I23") or {}).get("stalling") or [[0, 0]]
    return segments, pd.DataFrame(pairs, columns=["position_s", "duration_s"], dtype=float), float(end_position)
