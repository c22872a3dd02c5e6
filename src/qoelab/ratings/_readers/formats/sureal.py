"""The JSON data sets of Netflix's sureal.

Each entry of ``dis_videos`` has its votes under ``os``: a list with one position per subject, or an object by subject
name. A vote that is itself a list holds repetitions. An entry is a hidden reference if it has the ``path`` of the
entry of ``ref_videos`` with its ``content_id``.
"""

import json

import pandas as pd

from qoelab.core.tables.formats import TableFormat
from qoelab.core.tables.table import Table
from qoelab.ratings._readers.formats.vote_lists import expand_vote_lists

_INTERPRETED_FIELDS = ("os", "path", "content_id")


def _get_entries(document: object, key: str) -> list[dict[str, object]]:
    entries = document.get(key) if isinstance(document, dict) else None
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _has_raw_votes(document: object) -> bool:
    return any(isinstance(video.get("os"), list | dict) for video in _get_entries(document, "dis_videos"))


def _parse_dataset(document: object, _source: str) -> pd.DataFrame:
    """Build a row per stimulus, with its votes as a JSON object by subject."""
    references = {str(video.get("content_id")): video for video in _get_entries(document, "ref_videos")}
    videos = _get_entries(document, "dis_videos")
    paths = [str(video.get("path") or "") for video in videos]
    has_unique_paths = all(paths) and len(set(paths)) == len(paths)
    rows = []
    for index, (video, path) in enumerate(zip(videos, paths, strict=True)):
        reference = references.get(str(video.get("content_id")), {})
        votes = video.get("os")
        if isinstance(votes, list):
            votes = {f"subject_{number}": vote for number, vote in enumerate(votes, start=1)}
        row = {
            "stimulus": path if has_unique_paths else f"{path} #{index + 1}".strip(),
            "content": reference.get("content_name", video.get("content_id")),
            "is_reference": int(path == reference.get("path")),
            "os": json.dumps(votes or {}),
        }
        descriptors = {name: value for name, value in video.items() if isinstance(value, str | int | float)}
        rows.append(
            row | {name: value for name, value in descriptors.items() if name not in (*row, *_INTERPRETED_FIELDS)}
        )
    return pd.DataFrame(rows)


def _expand_votes(table: Table) -> Table:
    return expand_vote_lists(table, "os")


SUREAL_DATASET = TableFormat(
    name="sureal",
    matches_document=_has_raw_votes,
    parse_document=_parse_dataset,
    reshape=_expand_votes,
    metadata_columns=("asset_id",),
)
