"""The notes of network results."""

from collections.abc import Sequence
from string.templatelib import Template

from qoelab.core.formatting import format_count, format_list
from qoelab.core.messages import Option
from qoelab.core.notes import Note, define_note


def _format_names(noun: str, names: Sequence[str]) -> str:
    """Format names after their noun, as in ``Streams a and b``."""
    return f"{noun}{'s' if len(names) > 1 else ''} {format_list(names)}"


@define_note("network.truncated_capture")
def note_truncated_capture(*, source: str, offset: int) -> str:
    return f"{source} is truncated or corrupt at byte {offset:,}. The packets before it are used."


@define_note("network.unsupported_links")
def note_unsupported_links(*, source: str, link_types: Sequence[int]) -> str:
    return f"{source}: the packets of link type {format_list(link_types)} are excluded."


@define_note("network.only_first_fragments")
def note_only_first_fragments(*, datagram_count: int) -> str:
    return (
        f"The capture has only the first IP fragment of {format_count(datagram_count, 'datagram')}, and an incomplete "
        "datagram counts as lost. A capture filter on ports also excludes later fragments; filter on hosts instead."
    )


@define_note("network.capture_copies", merge="streams")
def note_capture_copies(*, streams: Sequence[str]) -> str:
    return f"{_format_names('Stream', streams)}: packets were captured on several interfaces, and each counts once."


@define_note("network.estimated_clock", merge="streams")
def note_estimated_clock(*, streams: Sequence[str], clock_hz: float) -> Template:
    return (
        t"{_format_names('Stream', streams)}: the clock rate is estimated as {clock_hz:,.0f} Hz from the arrival "
        t"times. {Option('clock_hz')} sets it."
    )


@define_note("network.implausible_clock")
def note_implausible_clock(*, stream: str, observed_hz: float, clock_hz: float) -> Template:
    return (
        t"Stream {stream}: its timestamps advance by {observed_hz:,.0f} a second, which does not fit {clock_hz:,.0f} "
        t"Hz. The clock rate or the arrival times are not credible, and so neither is the jitter; see "
        t"{Option('clock_hz')}."
    )


@define_note("network.sequence_restarts", merge="streams")
def note_sequence_restarts(*, streams: Sequence[str]) -> str:
    return f"{_format_names('Stream', streams)}: the sequence numbers restart, which does not count as loss."


@define_note("network.stray_packets")
def note_stray_packets(*, stream: str, packet_count: int) -> str:
    return f"Stream {stream}: excluded {format_count(packet_count, 'isolated packet')} far out of sequence."


@define_note("network.timestamp_jumps", merge="streams")
def note_timestamp_jumps(*, streams: Sequence[str]) -> str:
    return f"{_format_names('Stream', streams)}: the timestamps jump to a new origin, which does not count as jitter."


@define_note("network.holds", merge="streams")
def note_holds(*, streams: Sequence[str]) -> str:
    return (
        f"{_format_names('Stream', streams)}: the timestamps pause, as when a call is on hold. RFC 3550's jitter "
        "includes the pause, and mean_jitter_without_holds_ms does not."
    )


@define_note("network.simulated_frame_sizes", merge="flows")
def note_simulated_frame_sizes(*, flows: Sequence[str]) -> str:
    return f"{_format_names('Flow', flows)}: the frame sizes are simulated; `send` transmits a real clip."


@define_note("network.short_trace")
def note_short_trace(*, flow: str, last_send_s: float, duration_s: float) -> str:
    return f"Flow {flow} sends nothing after {last_send_s:g} s, but its throughput is averaged over {duration_s:g} s."


@define_note("network.late_flows", merge="flows")
def note_late_flows(*, flows: Sequence[str], duration_s: float) -> str:
    return f"{_format_names('Flow', flows)}: start_s is after the run's {duration_s:g} s, so nothing is sent."


@define_note("network.edge_link_limit", merge="flows")
def note_edge_link_limit(*, flows: Sequence[str], rate_bps: float) -> str:
    return f"{_format_names('Flow', flows)}: the limit is access.rate_bps or egress.rate_bps, which is {rate_bps:g}."


@define_note("network.missed_bitrate")
def note_missed_bitrate(*, actual_kbps: float, target_kbps: float) -> str:
    return f"The encoder produced {actual_kbps:,.0f} kbit/s for a target of {target_kbps:,.0f} kbit/s."


@define_note("network.stored_run")
def note_stored_run(*, sentence: str) -> str:
    return sentence


def restore_run_note(sentence: str, code: str | None) -> Note:
    """Restore a note that a sweep directory holds as text, under its original `code` if that is known."""
    note = note_stored_run(sentence=sentence)
    note.code = code or note.code
    return note


@define_note("network.native_vmaf")
def note_native_vmaf(*, directory: str) -> Template:
    return (
        t"The runs stored in {directory} have VMAF at each clip's own size, so all runs use "
        t"{Option('display', 'native')}. For VMAF at the model's display, set another {Option('folder')}."
    )


@define_note("network.unmatched_arrivals")
def note_unmatched_arrivals(*, sender_dump: str, packet_count: int) -> str:
    return f"Excluded {format_count(packet_count, 'received packet')} that {sender_dump} does not list."


@define_note("network.clock_offset")
def note_clock_offset() -> str:
    return "Some packets arrive before they were sent, so the two clocks differ and every delay includes their offset."


@define_note("network.unfinished_packets")
def note_unfinished_packets(*, packet_count: int) -> str:
    return (
        f"The trace ends with {format_count(packet_count, 'packet')} neither received nor dropped. They count as lost."
    )
