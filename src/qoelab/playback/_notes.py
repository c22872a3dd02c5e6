"""The notes of the playback area."""

from collections import Counter
from collections.abc import Callable, Sequence
from string.templatelib import Template

from qoelab.core.formatting import format_count, format_list, format_number
from qoelab.core.messages import Option
from qoelab.core.notes import Note, define_note

#: Occurrences by note factory. They are summed over the partitions of a log, and each factory then takes its total.
type NoteCounts = Counter[Callable[[int], Note]]

_MAX_LISTED_SESSIONS = 4


def create_counted_notes(counts: NoteCounts) -> list[Note]:
    """Create a note for each factory whose count is positive."""
    return [create_note(int(count)) for create_note, count in counts.items() if count > 0]


@define_note("playback.inferred_unit")
def note_inferred_unit(*, source: str, column: str, unit: str) -> str:
    return f"{source}: by its values, {column!r} is in {unit}. If it is not, end its name in its unit."


@define_note("playback.bitrate_from_size")
def note_bitrate_from_size(*, column: str) -> str:
    return f"The bitrate is computed from {column!r}, as the bytes of each segment."


@define_note("playback.varying_columns", merge="columns")
def note_varying_columns(*, columns: Sequence[str]) -> str:
    return f"Not used, as they change within playbacks and have no known role: {format_list(columns)}."


@define_note("playback.modal_values", merge="columns")
def note_modal_values(*, columns: Sequence[str]) -> str:
    return f"Where {format_list(columns, conjunction='or')} changes within a playback, its most frequent value is used."


@define_note("playback.unknown_codecs", merge="codecs")
def note_unknown_codecs(*, codecs: Sequence[str]) -> str:
    return f"The built-in model does not know the codec {format_list(codecs, conjunction='or')}, and assumes H.264."


@define_note("playback.unknown_events", merge="events")
def note_unknown_events(*, events: Sequence[str]) -> str:
    return (
        f"Unknown events, which leave the player's state unchanged: {format_list(events, max_items=10)}. If one starts "
        "or ends a stall, rename it to buffering or playing."
    )


@define_note("playback.non_video_rows")
def note_non_video_rows(count: int) -> str:
    return f"Excluded {format_count(count, 'row')} of audio, text or initialization data."


@define_note("playback.file_order")
def note_file_order() -> str:
    return "With no segment number or time, rows are taken in the order of the file, and none as a duplicate."


@define_note("playback.duplicate_rows")
def note_duplicate_rows(count: int) -> str:
    return f"Counted once: {format_count(count, 'row')} that the log repeats."


@define_note("playback.shared_seconds")
def note_shared_seconds(count: int) -> str:
    return f"Counted as further segments: {format_count(count, 'row')} in the same second as another."


@define_note("playback.missing_rows")
def note_missing_rows(*, sessions: Sequence[str], count: int, seconds: float) -> str:
    others = f" and {count - len(sessions):,} more" if count > len(sessions) else ""
    return (
        f"Rows are missing in {', '.join(sessions)}{others}: {format_number(seconds)} s in all, given in missing_s. "
        "That time has the quality of the preceding row, and its stalls are unknown."
    )


@define_note("playback.late_start")
def note_late_start(count: int) -> str:
    return f"The first rows and the start-up may be missing in {format_count(count, 'playback')} with a late first row."


@define_note("playback.empty_stall_cells")
def note_empty_stall_cells(count: int) -> str:
    return f"Counted as no wait: {format_count(count, 'row')} with an empty stall cell."


@define_note("playback.running_total")
def note_running_total(*, column: str) -> Template:
    return (
        t"{column!r} never decreases within a playback, so it is read as a running total. If it is each row's own "
        t"wait, set {Option('columns', {'wait': column})}."
    )


@define_note("playback.possible_running_total")
def note_possible_running_total(*, column: str) -> Template:
    return (
        t"{column!r} never decreases within a playback, and is read as each row's own wait. If it is a running total, "
        t"set {Option('columns', {'stall_total': column})}."
    )


@define_note("playback.switch_basis")
def note_switch_basis(*, basis: str) -> str:
    return f"With no column of levels, a switch is a change of {basis}."


@define_note("playback.no_stall_data")
def note_no_stall_data(*, source: str) -> Template:
    return (
        t"{source} has no stalls column. Give a table of them with {Option('stalls')}, or set "
        t"{Option('columns', {'stall': 'NAME'})}."
    )


@define_note("playback.unmatched_stalls")
def note_unmatched_stalls(*, source: str, sessions: Sequence[str]) -> str:
    return (
        f"{source} has stalls of sessions that the log lacks: {format_list(sessions, max_items=_MAX_LISTED_SESSIONS)}."
    )


@define_note("playback.duplicate_stalls")
def note_duplicate_stalls(*, source: str, count: int) -> str:
    return f"{source}: counted once, {format_count(count, 'stall')} with the position and duration of another."


@define_note("playback.stalls_past_end", merge="sources")
def note_stalls_past_end(*, sources: Sequence[str]) -> str:
    return f"Excluded the stalls past the end of the media in {format_list(sources, max_items=_MAX_LISTED_SESSIONS)}."


@define_note("playback.replays")
def note_replays(count: int) -> str:
    return f"Split off {format_count(count, 'playback')} that began after the session's video ended, as SESSION#2."


@define_note("playback.unfinished_playbacks")
def note_unfinished_playbacks(count: int) -> str:
    return f"The log ends during {format_count(count, 'playback')}, so the media after the last event is not counted."


@define_note("playback.whole_seconds")
def note_whole_seconds() -> str:
    return "The log's times are whole seconds, so each stall and start-up may be off by a second."


@define_note("playback.requests_without_session")
def note_requests_without_session(count: int) -> str:
    return f"Excluded {format_count(count, 'line')} with no CMCD session (sid)."


@define_note("playback.inferred_from_requests")
def note_inferred_from_requests() -> str:
    return (
        "CMCD shows requests, not playback: stalls are inferred from the buffer lengths, and the buffer at the last "
        "request counts as played."
    )


@define_note("playback.response_times")
def note_response_times() -> str:
    return "The stalls are consistent only if each time is the end of its response, so that is how they were read."


@define_note("playback.undelivered_requests")
def note_undelivered_requests(count: int) -> str:
    return f"Not counted as media: {format_count(count, 'request')} that failed, or that the player abandoned."


@define_note("playback.seeks")
def note_seeks(count: int) -> str:
    return f"The wait after {format_count(count, 'seek')} is not counted as a stall."


@define_note("playback.unknown_waits")
def note_unknown_waits(count: int) -> str:
    return (
        f"The length of {format_count(count, 'wait')} is unknown: the log starts or ends during the playback, lacks a "
        "key, or has a gap of over a minute, which may be a pause."
    )


@define_note("playback.no_request_times")
def note_no_request_times() -> Template:
    return (
        t"The log has no request times, so start-up and stall lengths are unknown. Log a timestamp, or set "
        t"{Option('columns', {'time': 'NAME'})}."
    )


@define_note("playback.no_segment_durations")
def note_no_segment_durations(count: int) -> Template:
    return (
        t"The segment duration (d) is absent in {format_count(count, 'playback')}, so durations, start-up and stall "
        t"lengths are unknown, and means are over requests. Set {Option('segment_duration')}."
    )


@define_note("playback.no_starvation_flags")
def note_no_starvation_flags(count: int) -> str:
    return f"With no buffer starvation key (bs) either, the stalls of {format_count(count, 'playback')} are unknown."


@define_note("playback.no_http_status")
def note_no_http_status() -> str:
    return "The log has no HTTP status, so failures are seen only where the buffer never fills."


@define_note("playback.outside_range")
def note_outside_range(*, feature: str, low: float, high: float, count: int) -> str:
    return (
        f"{feature} is outside the built-in model's range, {format_number(low)} to {format_number(high)}, in "
        f"{format_count(count, 'playback')}."
    )


@define_note("playback.unscored")
def note_unscored(*, count: int) -> str:
    return f"No score for {format_count(count, 'playback')} with no bitrate, resolution or quality metric."


@define_note("playback.subject_column")
def note_subject_column(*, column: str, count: int) -> Template:
    return (
        t"Intervals treat {column!r} as {format_count(count, 'viewer')}, each an independent unit. If it does not "
        t"identify viewers, set {Option('subject', 'none')}."
    )


@define_note("playback.unconfirmed_subject")
def note_unconfirmed_subject(*, column: str, count: int) -> Template:
    return (
        t"{column!r} has only {format_count(count, 'small number')}, which do not explain the scores, so it is not "
        t"taken as viewers. If it identifies viewers, set {Option('subject', column)}."
    )


@define_note("playback.unmatched_ratings")
def note_unmatched_ratings(*, source: str, sessions: Sequence[str]) -> str:
    listed = format_list(sessions, max_items=_MAX_LISTED_SESSIONS)
    return f"{source} rates sessions that have no model score, which are not used: {listed}."


@define_note("playback.uncorrelated_ratings")
def note_uncorrelated_ratings(*, source: str) -> str:
    return f"The ratings of {source} do not rise with the model's score, so only their mean is used. Check them."


@define_note("playback.ladder_codec", merge="ladders")
def note_ladder_codec(*, ladders: Sequence[str]) -> str:
    return f"The codec is taken from the name of the ladder {format_list(map(repr, ladders))}."


@define_note("playback.unlike_ladders")
def note_unlike_ladders(*, columns: Sequence[str]) -> str:
    return f"Only some ladders give {format_list(columns)}, so their scores are less comparable. Give it for all."


@define_note("playback.unused_latency")
def note_unused_latency(*, source: str, latency_ms: float) -> Template:
    return t"The latency in {source} is not used. To include it, set {Option('rtt_ms', latency_ms)}."


@define_note("playback.invalid_values")
def note_invalid_values(count: int) -> str:
    return f"Ignored {format_count(count, 'CMCD value')} that should be a number and is not."
