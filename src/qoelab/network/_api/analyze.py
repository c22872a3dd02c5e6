"""Statistics of recorded traffic."""

import os
from collections.abc import Sequence
from pathlib import Path

from qoelab.core.bandwidth import detect_trace_format, parse_trace
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.tables.read import open_table
from qoelab.core.validation import check_number_range
from qoelab.network._algorithms.rtp_statistics import compute_stream_tables
from qoelab.network._options import check_buffer
from qoelab.network._readers.capture import read_rtp_streams
from qoelab.network._readers.detection import FileFormat, detect_format, expand_directories
from qoelab.network._readers.evalvid import read_evalvid_log
from qoelab.network._readers.ns2 import read_ns2_log
from qoelab.network._readers.packet_tables import parse_packet_log
from qoelab.network._results.summaries import Bandwidth, Streams
from qoelab.network._results.traffic import Traffic

_MAX_CLOCK_HZ = 1e10
#: Mahimahi's format has one column and Pensieve's has two, both without a header.
_MAX_UNNAMED_BANDWIDTH_COLUMNS = 2
_FORMAT_ADVICE = (
    "Give a capture, a wired ns-2 trace or a bandwidth trace; or Evalvid's st file together with its two dumps, which "
    "come from tcpdump -n -tt -v."
)


def analyze(
    files: FilePath | Sequence[FilePath], *, buffer_ms: float | None = None, clock_hz: float | None = None
) -> Traffic | Streams | Bandwidth:
    """Compute loss, delay and jitter from recorded traffic, whose format is detected from its content.

    Parameters
    ----------
    files : path or list of paths
        A pcap or pcapng capture; an ns-2 trace; a bandwidth trace; a table of packets from `simulate`; or Evalvid's two
        dumps and its ``st`` file, in any order or as their directory.
    buffer_ms : float, optional
        For Evalvid's files: packets and frames with a longer delay count as lost.
    clock_hz : float, optional
        For a capture: the RTP clock rate of dynamic payload types. By default it is estimated from the arrival times.

    Returns
    -------
    Traffic, Streams or Bandwidth
        `Streams` for a capture, `Bandwidth` for a bandwidth trace, and otherwise `Traffic`.

    Examples
    --------
    >>> from qoelab import network
    >>> network.simulate("besteffort", duration_s=1).save_table("packets.csv")
    >>> network.analyze("packets.csv").flows["name"].tolist()
    ['video', 'cbr', 'onoff']
    """
    check_buffer(buffer_ms)
    if clock_hz is not None:
        check_number_range(clock_hz, "clock_hz", 1, _MAX_CLOCK_HZ)
    arguments = [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]
    label = format_list(arguments)
    paths = expand_directories(arguments)
    formats = [detect_format(path) for path in paths]
    _check_options_apply(formats, buffer_ms, clock_hz)
    input_paths = tuple(path.absolute() for path in paths)
    origin = Provenance.from_call("network.analyze", label, input_paths, buffer_ms=buffer_ms, clock_hz=clock_hz)
    notes: list[str] = []

    if formats.count("dump") == 2 and formats.count("st") <= 1:
        dump_paths = [path for path, file_format in zip(paths, formats, strict=True) if file_format == "dump"]
        st_path = paths[formats.index("st")] if "st" in formats else None
        log = read_evalvid_log(dump_paths, st_path, notes)
        return Traffic(kind="evalvid", log=log, buffer_ms=buffer_ms, notes=tuple(notes), origin=origin)
    if formats == ["capture"]:
        streams, packets = compute_stream_tables(read_rtp_streams(paths[0], label, notes), clock_hz, notes)
        return Streams(streams=streams, packets=packets, notes=tuple(notes), origin=origin)
    if formats == ["ns2"]:
        log = read_ns2_log(paths[0], notes)
        return Traffic(kind="ns2", log=log, notes=tuple(notes), origin=origin)
    if formats == ["table"]:
        return _analyze_table(paths[0], origin)
    raise InputError(f"{label} cannot be read together. {_FORMAT_ADVICE}")


def _check_options_apply(formats: Sequence[FileFormat], buffer_ms: float | None, clock_hz: float | None) -> None:
    if buffer_ms is not None and "st" not in formats:
        raise InputError(t"{Option('buffer_ms')} applies only to Evalvid's two dumps with their st file. Omit it.")
    if clock_hz is not None and "capture" not in formats:
        raise InputError(t"{Option('clock_hz')} applies only to a capture. Omit it.")


def _analyze_table(path: Path, origin: Provenance) -> Traffic | Bandwidth:
    """Analyze a table of packets or a bandwidth trace."""
    table = open_table(path)
    if table.find_column("arrival_s"):
        return Traffic(kind="packet_table", log=parse_packet_log(table), origin=origin)
    if len(table.columns) > _MAX_UNNAMED_BANDWIDTH_COLUMNS and not detect_trace_format(table):
        raise InputError(f"{path} is in no format of recorded traffic. {_FORMAT_ADVICE}")
    trace = parse_trace(table)
    return Bandwidth(format=trace.format, ends=trace.ends, rates=trace.rates, origin=origin)
