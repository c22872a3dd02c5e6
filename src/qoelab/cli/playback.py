"""``qoe playback``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import qoelab
from qoelab.cli.options import Seed, join_repeated_option, parse_assignments, parse_named_lists
from qoelab.cli.output import ClusterOutputOptions, OutputOptions
from qoelab.cli.reading import ReadOptions
from qoelab.playback._options import DEFAULT_LADDER, DEFAULT_RULE, PlayerOptions

app = App(
    name="playback",
    help="From player logs, bitrate ladders and bandwidth traces to MOS.\n\n"
    "Example: `qoe playback score log.csv --by cdn`",
)

Logs = Annotated[
    list[str],
    Parameter(help="Rows of segments, seconds or player events, CMCD logs, or P.1203 input; files or a directory."),
]
Model = Annotated[Path | None, Parameter(help="Your own model file, in place of the built-in model.")]
Ratings = Annotated[
    Path | None, Parameter(help="A table of session and mos with your own ratings, to which the scores are fitted.")
]
Viewer = Annotated[str | None, Parameter(help="The column of viewers, if its name is unusual; or `none`.")]
SEGMENT_DURATION = Parameter(help="The seconds of media in a segment.")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LogFlags:
    """How to read a log.

    Parameters
    ----------
    stalls
        A table of session, position_s and duration_s, for a log that has no stalls of its own; or `none`.
    session
        The columns that identify a playback, with commas between them, if their names are unusual; or `none`.
    columns
        Another column with an unusual name, as ROLE=NAME. Roles include bitrate, duration, stall, height and event.
    temp_directory
        Where a log of over a million rows is sorted. The workers of a cluster must share it.
    """

    stalls: str | None = None
    session: str | None = None
    columns: Annotated[list[str] | None, Parameter(name="--column")] = None
    segment_duration: Annotated[float | None, SEGMENT_DURATION] = None
    temp_directory: Path | None = None
    reading: ReadOptions = ReadOptions()

    def parse_columns(self) -> dict[str, str]:
        """Convert ``--column`` to a mapping from role to column."""
        assignments = parse_assignments(self.columns, "--column", "bitrate=enc_rate")
        return {role: str(column) for role, column in assignments.items()}

    @property
    def input_paths(self) -> tuple[Path | str | None, ...]:
        """The files that these options name."""
        return self.stalls, self.reading.join


@app.command(name="features")
def extract_features(
    log: Logs, /, *, flags: LogFlags = LogFlags(), output: ClusterOutputOptions = ClusterOutputOptions()
) -> None:
    """Summarize each playback: its outcome, start-up, stalls, bitrate, resolution, quality and switches.

    Example: `qoe playback features segments.csv --out playbacks.csv`
    """
    output.run_and_write(
        lambda: qoelab.playback.features(
            log,
            stalls=flags.stalls,
            session=flags.session,
            columns=flags.parse_columns(),
            segment_duration=flags.segment_duration,
            join=flags.reading.join,
            on=flags.reading.on,
            sheet=flags.reading.sheet,
            decimal=flags.reading.decimal,
            missing=flags.reading.parse_missing() or None,
            encoding=flags.reading.encoding,
            temp_directory=flags.temp_directory,
        ),
        (*log, *flags.input_paths),
    )


@app.command(name="score")
def score_playbacks(
    log: Logs,
    /,
    *,
    by: list[str] | None = None,
    model: Model = None,
    calibrate: Ratings = None,
    subject: Viewer = None,
    sessions: Path | None = None,
    flags: LogFlags = LogFlags(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Estimate each playback's MOS with no training, and find the groups that suffer.

    Example: `qoe playback score segments.csv --by cell,cdn --report suffering.html`

    Parameters
    ----------
    by
        Rank the groups that these columns define; `hour` and `date` come from the log's times.
    sessions
        Write each playback's score to this table. With --by, --out has the groups.
    """
    output.run_and_write(
        lambda: qoelab.playback.score(
            log,
            model=model,
            calibrate=calibrate,
            by=join_repeated_option(by),
            subject=subject,
            stalls=flags.stalls,
            session=flags.session,
            columns=flags.parse_columns(),
            segment_duration=flags.segment_duration,
            join=flags.reading.join,
            on=flags.reading.on,
            sheet=flags.reading.sheet,
            decimal=flags.reading.decimal,
            missing=flags.reading.parse_missing() or None,
            encoding=flags.reading.encoding,
            temp_directory=flags.temp_directory,
        ),
        (*log, model, calibrate, *flags.input_paths),
        tables={"sessions": sessions} if sessions else None,
    )


@app.command(name="compare")
def compare_variants(
    log: str,
    after: str | None = None,
    /,
    *,
    variant: str | None = None,
    anchor: str | None = None,
    at: str | None = None,
    by: list[str] | None = None,
    model: Model = None,
    calibrate: Ratings = None,
    subject: Viewer = None,
    flags: LogFlags = LogFlags(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Test whether a change helped: between two logs, two periods or variants.

    Example: `qoe playback compare segments.csv --at "2025-03-31 14:00" --by cell`

    Parameters
    ----------
    log
        A player log, or a directory of them.
    after
        A second one, to compare with the first.
    variant
        A column whose values are compared.
    anchor
        The value that the others are compared with; by default the first in order.
    at
        The time of a change.
    by
        Compare within the groups of these columns.
    """
    output.run_and_write(
        lambda: qoelab.playback.compare(
            log,
            after,
            variant=variant,
            anchor=anchor,
            at=at,
            by=join_repeated_option(by),
            subject=subject,
            model=model,
            calibrate=calibrate,
            stalls=flags.stalls,
            session=flags.session,
            columns=flags.parse_columns(),
            segment_duration=flags.segment_duration,
            join=flags.reading.join,
            on=flags.reading.on,
            sheet=flags.reading.sheet,
            decimal=flags.reading.decimal,
            missing=flags.reading.parse_missing() or None,
            encoding=flags.reading.encoding,
            temp_directory=flags.temp_directory,
        ),
        (log, after, model, calibrate, *flags.input_paths),
    )


@app.command(name="timeline")
def show_timeline(
    log: str,
    playback: str | None = None,
    /,
    *,
    model: Model = None,
    flags: LogFlags = LogFlags(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Show one playback as the viewer experienced it.

    Example: `qoe playback timeline segments.csv s0042 --report playback.html`

    Parameters
    ----------
    log
        A player log, or a directory of them.
    playback
        Its session; by default the one with the lowest score.
    """
    output.run_and_write(
        lambda: qoelab.playback.timeline(
            log,
            playback,
            model=model,
            stalls=flags.stalls,
            session=flags.session,
            columns=flags.parse_columns(),
            segment_duration=flags.segment_duration,
            join=flags.reading.join,
            on=flags.reading.on,
            sheet=flags.reading.sheet,
            decimal=flags.reading.decimal,
            missing=flags.reading.parse_missing() or None,
            encoding=flags.reading.encoding,
            temp_directory=flags.temp_directory,
        ),
        (log, model, *flags.input_paths),
    )


@app.command(name="simulate")
def simulate_ladders(
    traces: list[str],
    /,
    *,
    ladder: list[str] | None = None,
    rule: list[str] | None = None,
    playbacks: int | None = None,
    seconds: float = PlayerOptions.seconds,
    segment_duration: Annotated[float, SEGMENT_DURATION] = PlayerOptions.segment_duration,
    buffer: float = PlayerOptions.buffer,
    rtt_ms: float = PlayerOptions.rtt_ms,
    model: Model = None,
    sessions: Path | None = None,
    seed: Seed = PlayerOptions.seed,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Play bitrate ladders over bandwidth traces, and compare them by MOS against data. --out is the player log.

    Example: `qoe playback simulate traces/ --ladder lean=300,2000 --ladder rich=500,4500 --rule throughput,bola`

    Parameters
    ----------
    traces
        Files or a directory: Mahimahi, Pensieve, Sabre, or start_s, end_s and rate_bps. A number is a rate in kb/s.
    ladder
        Rates in kb/s, as in 400,1500 or 400@360,1500@720; or a table of one or more ladders. Several as NAME=RATES.
    rule
        Of throughput (the default), buffer and bola.
    playbacks
        For each ladder and rule; by default 20 a trace.
    seconds
        The length of the media.
    buffer
        The capacity of the player's buffer, in seconds.
    rtt_ms
        The wait before each download's first bit.
    sessions
        Write each playback's features and score to this table.
    """
    output.run_and_write(
        lambda: qoelab.playback.simulate(
            traces,
            ladder=_parse_ladders(ladder or [DEFAULT_LADDER]),
            rule=join_repeated_option(rule or [DEFAULT_RULE]),
            playbacks=playbacks,
            seconds=seconds,
            segment_duration=segment_duration,
            buffer=buffer,
            rtt_ms=rtt_ms,
            model=model,
            seed=seed,
        ),
        (*traces, model),
        tables={"sessions": sessions} if sessions else None,
    )


def _parse_ladders(texts: list[str]) -> str | dict[str, str]:
    """Parse a repeated ``--ladder``. Several ladders without names are named by their text."""
    if len(texts) > 1 and not any("=" in text for text in texts):
        return {text: text for text in texts}
    return parse_named_lists(texts, "--ladder") or ""
