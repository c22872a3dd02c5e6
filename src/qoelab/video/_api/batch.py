"""The quality of many pairs of clips."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.execution.cluster import is_cluster_active
from qoelab.core.execution.parallel import count_workers, map_parallel
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Message, Option
from qoelab.core.notes import Note
from qoelab.core.result import Provenance
from qoelab.core.tables.read import TableSource
from qoelab.video._api.alignment_search import AlignmentSearch
from qoelab.video._api.quality import build_quality
from qoelab.video._notes import attribute_note, note_pair_failed, note_renamed_columns
from qoelab.video._options import (
    DEFAULT_MAX_OFFSET,
    DEFAULT_VQM_FACTOR,
    DeinterlaceMode,
    MeasurementConfig,
    MetricsOption,
    ScoringKeywords,
    SizeOption,
    build_measurement_config,
    select_changed_keywords,
)
from qoelab.video._readers.names import escape_message
from qoelab.video._readers.pairs import ClipPair, PairList, list_path_pairs, read_pair_table
from qoelab.video._results import Batch, Quality


def compare_many(
    reference: TableSource,
    distorted: FilePath | Sequence[FilePath] | None = None,
    *,
    columns: str | Sequence[str] | None = None,
    metrics: MetricsOption | None = None,
    vmaf_model: str | None = None,
    display: SizeOption | None = None,
    fail_below: Mapping[str, float] | None = None,
    offset: int | None = None,
    max_offset: int = DEFAULT_MAX_OFFSET,
    by_index: bool = False,
    skip_held: bool = False,
    keep_bars: bool = False,
    deinterlace: DeinterlaceMode | None = None,
    frames: int | None = None,
    size: SizeOption | None = None,
    pixel_format: str | None = None,
    fps: float | str | None = None,
    bits: int | None = None,
    vqm_factor: float = DEFAULT_VQM_FACTOR,
    jobs: int | None = None,
) -> Batch:
    """Score many clips in parallel. A pair that cannot be scored gets an ``error``, and does not stop the others.

    Parameters
    ----------
    reference : path, DataFrame or Table
        The reference of all `distorted` files. Without `distorted`, it is a table with a ``reference`` and a
        ``distorted`` path in each row, relative to the directory of the table. Its other columns are kept. A column
        ``offset`` is used, and so are ``size``, ``pixel_format`` and ``fps`` for a raw distorted file.
    distorted : list of path, optional
        The files to score against `reference`.
    columns : list of str, optional
        The two columns of paths, if they have other names.
    metrics, vmaf_model, display, fail_below, offset, max_offset, by_index, skip_held, keep_bars, deinterlace : optional
        As in `compare`.
    frames, size, pixel_format, fps, bits, vqm_factor, jobs : optional
        As in `compare`.

    Returns
    -------
    Batch
        A row for each pair. `Batch.has_failures` is true if a pair could not be scored or fails `fail_below`.

    Examples
    --------
    >>> from qoelab import video
    >>> batch = video.compare_many("examples/clips/pairs.csv", metrics="psnr")
    >>> batch.clips.columns[:2].tolist()
    ['stimulus', 'content']
    >>> batch.has_failures
    False
    """
    options = ScoringKeywords(
        metrics=metrics,
        vmaf_model=vmaf_model,
        display=display,
        fail_below=fail_below,
        offset=offset,
        max_offset=max_offset,
        by_index=by_index,
        skip_held=skip_held,
        keep_bars=keep_bars,
        deinterlace=deinterlace,
        frames=frames,
        size=size,
        pixel_format=pixel_format,
        fps=fps,
        bits=bits,
        vqm_factor=vqm_factor,
    )
    config = replace(build_measurement_config(**options), keep_worst=False)
    pair_list = _list_pairs(reference, distorted, columns)
    pairs = pair_list.pairs
    paths = {path.absolute() for pair in pairs for path in (pair.reference, pair.distorted) if path}
    thread_count = math.ceil(count_workers(jobs) / len(pairs))
    if is_cluster_active():
        pairs = [pair.make_absolute() for pair in pairs]
        thread_count = 1
    score_pair = partial(_score_pair, config=config, thread_count=thread_count)
    outcomes = map_parallel(score_pair, pairs, jobs=jobs, label="Scoring", remote=True, files=paths)
    table = pair_list.table
    inputs = (*table.paths, *sorted(paths))
    origin = Provenance.from_call("video.compare_many", table.source, inputs, **select_changed_keywords(options))
    return replace(_build_batch(pair_list, outcomes), origin=origin)


def _list_pairs(
    reference: TableSource, distorted: FilePath | Sequence[FilePath] | None, columns: str | Sequence[str] | None
) -> PairList:
    if distorted is None:
        return read_pair_table(reference, columns)
    if not isinstance(reference, str | os.PathLike):
        raise InputError(t"With {Option('distorted')}, {Option('reference')} must be the path of a clip.")
    return list_path_pairs(reference, [distorted] if isinstance(distorted, str | os.PathLike) else distorted)


def _score_pair(
    pair: ClipPair, _rng: np.random.Generator, *, config: MeasurementConfig, thread_count: int
) -> Quality | Message:
    """Return the result of `pair`, or the message of its error."""
    if pair.reference is None or pair.distorted is None:
        return Message(f"{pair.location}: a path is missing. Fill it in.")
    try:
        search = AlignmentSearch(pair.reference, pair.distorted, pair.override_config(config), thread_count)
        return build_quality(search.measure_clips())
    except InputError as error:
        return escape_message(error.message)


def _build_batch(pair_list: PairList, outcomes: Sequence[Quality | Message]) -> Batch:
    results = {index: outcome for index, outcome in enumerate(outcomes) if isinstance(outcome, Quality)}
    errors = {index: outcome for index, outcome in enumerate(outcomes) if isinstance(outcome, Message)}
    if not results:
        summary = f" None of the {len(errors):,} pairs could be scored." if len(errors) > 1 else ""
        raise InputError(t"{errors[0]}{summary}")
    notes = [*pair_list.table.notes, *(note_pair_failed(error=error) for error in errors.values())]

    values = pd.DataFrame([quality.row() for quality in results.values()], index=list(results))
    values = values.drop(columns=["stimulus", "content"])
    clashing_columns = [column for column in values.columns if pair_list.table.find_column(column)]
    if clashing_columns:
        values = values.rename(columns={column: f"{column}_measured" for column in clashing_columns})
        notes.append(note_renamed_columns(columns=clashing_columns))
    clips = pd.concat([pair_list.columns.drop(columns="error", errors="ignore"), values], axis=1)
    clips["error"] = pd.Series({index: str(error) for index, error in errors.items()}, dtype="str")

    notes += _combine_notes([(clips["stimulus"].iloc[index], quality) for index, quality in results.items()])
    results_by_row = [results.get(index) for index in range(len(outcomes))]
    return Batch(clips=clips, results=results_by_row, errors=errors, notes=tuple(notes))


def _combine_notes(results: Sequence[tuple[str, Quality]]) -> list[Note]:
    """List each distinct note of `results` once, with its stimuli unless it applies to all."""
    stimuli_by_note: dict[Note, list[str]] = {}
    for stimulus, quality in results:
        for note in quality.notes:
            assert isinstance(note, Note)
            stimuli_by_note.setdefault(note, []).append(stimulus)
    return [
        note if len(stimuli) == len(results) else attribute_note(note, stimuli)
        for note, stimuli in stimuli_by_note.items()
    ]
