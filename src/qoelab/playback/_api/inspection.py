"""`timeline`: one playback as the viewer experienced it."""

from collections.abc import Mapping

import numpy as np

from qoelab.core.io.files import FilePath
from qoelab.core.result import Provenance
from qoelab.core.tables.missing import MissingCodes
from qoelab.core.tables.read import TableSource
from qoelab.core.validation import resolve_choice
from qoelab.playback._api.extraction import PlaybackSource, resolve_features
from qoelab.playback._api.models import ModelSource
from qoelab.playback._api.scoring import score_features
from qoelab.playback._options import LogOptions, Names
from qoelab.playback._results import Features, Scores, Timeline


def timeline(
    log: PlaybackSource,
    playback: str | None = None,
    *,
    model: ModelSource | None = None,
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
) -> Timeline:
    """List the start-up, play and stalls of one playback on the viewer's clock.

    Parameters
    ----------
    log : Features, Simulation, or what `features` takes
    playback : str, optional
        Its session; by default the one with the lowest score.
    model : optional
        As in `score`.
    stalls, session, columns, segment_duration, join, on, sheet, decimal, missing, encoding, temp_directory : optional
        As in `features`.

    Returns
    -------
    Timeline

    Examples
    --------
    >>> from qoelab import playback
    >>> playback.timeline("examples/simulated_log.csv", "sim01").events["state"].head(2).tolist()
    ['start-up', 'play']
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
    features = resolve_features(log, options)
    can_score = model is not None or features.terms["picture"].notna().any()
    result: Features | Scores = score_features(features, model) if can_score else features
    names = result.sessions["session"].tolist()
    if playback is not None:
        row = names.index(resolve_choice(str(playback), names, "playback"))
    else:
        row = int(np.nanargmin(result.sessions["mos"])) if can_score else 0
    arguments = {"playback": playback, "model": model, **options.get_explicit_values()}
    return Timeline(
        session=result.sessions.iloc[row],
        events=features.load_events(row),
        notes=features.notes,
        origin=Provenance.from_call("playback.timeline", features.source, result.origin.inputs, **arguments),
    )
