"""`features`: a row for each playback of a log."""

from collections.abc import Mapping
from dataclasses import replace

from qoelab.core.io.files import FilePath
from qoelab.core.result import Provenance
from qoelab.core.tables.missing import MissingCodes
from qoelab.core.tables.read import TableSource
from qoelab.playback._api.summaries import summarize_log
from qoelab.playback._options import LogOptions, Names
from qoelab.playback._readers.logs import LogSource, open_log
from qoelab.playback._results import Features, Scores, Simulation

#: A log, or a result that has been computed from one.
type PlaybackSource = LogSource | Features | Scores | Simulation


def features(
    log: LogSource,
    *,
    stalls: TableSource | None = None,
    session: Names | None = None,
    columns: Mapping[str, str] | None = None,
    segment_duration: float | None = None,
    join: TableSource | None = None,
    on: Names | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    missing: MissingCodes | None = None,
    encoding: str | None = None,
    temp_directory: FilePath | None = None,
) -> Features:
    """Summarize each playback: its outcome, start-up, stalls, bitrate, resolution, quality and switches.

    Parameters
    ----------
    log : path, DataFrame, directory, or a list of them
        A row for each segment, second or player event; CMCD requests or reports; or P.1203 input JSON.
    stalls : path or DataFrame, optional
        ``session``, ``position_s`` in media time and ``duration_s``, for a log without stalls; or ``"none"``.
    session : str or list of str, optional
        The columns that identify a playback, if their names are unusual. Without any, each file is a playback.
    columns : dict, optional
        Other columns with unusual names, by role: ``{"bitrate": "enc_rate", "stall": "freeze_len"}``.
    segment_duration : float, optional
        The seconds of media in a row, if the log does not say.
    join, on : optional
        A table whose columns are added to the playbacks that agree in `on`. It may supply the device and the codec.
    sheet, decimal, missing, encoding : optional
        As in `qoelab.open_table`.
    temp_directory : path, optional
        Where a log of over a million rows is sorted. The workers of a `qoelab.cluster` must share it.

    Returns
    -------
    Features

    Examples
    --------
    >>> from qoelab import playback
    >>> sessions = playback.features("examples/simulated_log.csv").sessions
    >>> sessions.loc[0, ["session", "initial_delay_s", "stall_count"]].to_dict()
    {'session': 'sim01', 'initial_delay_s': 0.32, 'stall_count': 0}
    """
    options = LogOptions(
        stalls=stalls,
        session=session,
        columns=columns,
        segment_duration=segment_duration,
        join=join,
        on=on,
        sheet=sheet,
        decimal=decimal,
        missing=missing,
        encoding=encoding,
        temp_directory=temp_directory,
    )
    return resolve_features(log, options)


def resolve_features(log: PlaybackSource, options: LogOptions) -> Features:
    """Return the features of `log`, which are computed unless it is a result that has them."""
    if isinstance(log, Features | Scores | Simulation):
        options.check_unset()
        return log if isinstance(log, Features) else log.features
    result = summarize_log(open_log(log, options), options)
    arguments = options.get_explicit_values()
    return replace(
        result, origin=Provenance.from_call("playback.features", result.source, result.origin.inputs, **arguments)
    )
