"""The per-frame logs of FFmpeg's psnr and ssim filters and of libvmaf, as table formats.

Every format has a ``frame`` column, numbered as in the log.
"""

import re
from dataclasses import replace

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.tables.formats import TableFormat
from qoelab.core.tables.table import Table

_STATS_FIELD = re.compile(r"(\w+):(\S+)")
_STATS_HEADER = "psnr_log_version:"
_SSIM_DECIBELS = re.compile(r"\((\S+)\)")
_SSIM_COLUMNS = {plane: f"ssim_{plane.lower()}" for plane in ("Y", "U", "V", "R", "G", "B", "A", "All", "dB")}
# libvmaf writes the XML with printf: one empty element a frame, whose attributes are numbers.
_XML_FRAME = re.compile(r"<frame\s([^<>]*)/>")
_XML_ATTRIBUTE = re.compile(r'([\w.]+)="([^"]*)"')


def _parse_stats_log(text: str, source: str) -> pd.DataFrame:
    """Parse lines such as ``n:1 mse_y:4.00 psnr_y:42.11`` or ``n:1 Y:0.99 All:0.98 (16.99)``."""
    records: list[dict[str, str]] = []
    for line_number, line in enumerate(text.splitlines(), start=1):
        if not line.strip() or line.startswith(_STATS_HEADER):
            continue
        record = dict(_STATS_FIELD.findall(_SSIM_DECIBELS.sub(r"dB:\1", line)))
        if "n" not in record or (records and record.keys() != records[0].keys()):
            raise InputError(
                f"{source}, line {line_number}: {line[:60]!r} is incomplete or is not from this filter. Remove the "
                "line, or run FFmpeg again."
            )
        records.append(record)
    return pd.DataFrame(records).rename(columns={"n": "frame", **_SSIM_COLUMNS})


def _is_libvmaf_document(document: object) -> bool:
    frames = document.get("frames") if isinstance(document, dict) else None
    return isinstance(frames, list) and bool(frames) and all(map(_is_libvmaf_frame, frames))


def _is_libvmaf_frame(frame: object) -> bool:
    return isinstance(frame, dict) and "frameNum" in frame and isinstance(frame.get("metrics"), dict)


def _parse_libvmaf_document(document: object, _source: str) -> pd.DataFrame:
    assert isinstance(document, dict)
    return pd.DataFrame({"frame": frame["frameNum"], **frame["metrics"]} for frame in document["frames"])


def _parse_libvmaf_xml(text: str, source: str) -> pd.DataFrame:
    records = [dict(_XML_ATTRIBUTE.findall(attributes)) for attributes in _XML_FRAME.findall(text)]
    if not records or "</frames>" not in text:
        raise InputError(f"{source} is a libvmaf log that has no frames or is cut short. Run libvmaf again.")
    return pd.DataFrame(records).rename(columns={"frameNum": "frame"})


def _rename_libvmaf_columns(table: Table) -> Table:
    return replace(table, cells=table.cells.rename(columns={"Frame": "frame"}))


FFMPEG_PSNR_LOG = TableFormat(
    name="FFmpeg PSNR log", text_pattern=rf"\A\s*(?:{_STATS_HEADER}.*\s+)?n:\d+ mse_avg:", parse_text=_parse_stats_log
)
FFMPEG_SSIM_LOG = TableFormat(name="FFmpeg SSIM log", text_pattern=r"\A\s*n:\d+ [YR]:", parse_text=_parse_stats_log)
LIBVMAF_JSON_LOG = TableFormat(
    name="libvmaf JSON log", matches_document=_is_libvmaf_document, parse_document=_parse_libvmaf_document
)
LIBVMAF_XML_LOG = TableFormat(
    name="libvmaf XML log", text_pattern=r"\A\s*(?:<\?xml.*\s*)?<VMAF\b", parse_text=_parse_libvmaf_xml
)
LIBVMAF_CSV_LOG = TableFormat(
    name="libvmaf CSV log",
    required_columns=("Frame",),
    column_pattern=r"integer_(adm|motion|vif).*|float_(ms_)?ssim|psnr_cb",
    reshape=_rename_libvmaf_columns,
)

METRIC_LOG_FORMATS = (FFMPEG_PSNR_LOG, FFMPEG_SSIM_LOG, LIBVMAF_JSON_LOG, LIBVMAF_XML_LOG, LIBVMAF_CSV_LOG)
