"""The mean difference in bit rate between encodings."""

from typing import get_args

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.result import Provenance
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.validation import resolve_choice
from qoelab.video._algorithms.bd_rate import (
    MIN_POINT_COUNTS,
    build_curve,
    compare_curves,
    find_efficient_points,
    find_hull_points,
    infer_quality_sign,
)
from qoelab.video._notes import note_convex_hull, note_dominated_rows, note_small_overlap, note_too_few_points
from qoelab.video._options import DEFAULT_INTERPOLATION, Interpolation
from qoelab.video._readers.metric_tables import read_rate_points
from qoelab.video._results import BdRate

#: A BD-rate over a smaller fraction of the quality range gets a note, since it says little about the rest.
_MIN_OVERLAP = 0.5


def bd_rate(
    table: TableSource,
    *,
    by: str | None = None,
    metric: str | None = None,
    rate: str | None = None,
    anchor: str | None = None,
    content: str | None = None,
    method: Interpolation = DEFAULT_INTERPOLATION,
) -> BdRate:
    """Compute the Bjontegaard delta rate: the mean change in bit rate against an anchor, at equal quality.

    Parameters
    ----------
    table : path, DataFrame or Table
        A row for each encoded clip, as `compare_many` returns. Rows whose ``cut_short`` is true are left out.
        Where an encoding has several heights or resolutions, its curve is their convex hull.
    by : str, optional
        The column that names the encoding; by default ``codec``, ``encoder`` or a similar name.
    metric : str, optional
        The column of quality; by default the first that exists of VMAF, PSNR, SSIM and MOS. Lower may be better.
    rate : str, optional
        The column of bit rates; by default the measured one.
    anchor : str, optional
        The encoding that the others are compared with; by default the first.
    content : str, optional
        The column of contents, each of which has its own curves; or ``"none"``.
    method : {"pchip", "cubic"}, default "pchip"
        Piecewise monotone interpolation, or Bjontegaard's single cubic, which can oscillate between its points.

    Returns
    -------
    BdRate
        The BD-rate of each encoding, for each content and on average.

    Examples
    --------
    >>> import pandas as pd
    >>> from qoelab import video
    >>> encodes = pd.DataFrame(
    ...     {"codec": ["old", "old", "new", "new"], "bitrate": [1000, 4000, 700, 2800], "psnr": [32, 38, 32, 38]}
    ... )
    >>> video.bd_rate(encodes).encodings["bd_rate_percent"].round(1).tolist()
    [-30.0]
    """
    method = resolve_choice(method, get_args(Interpolation), "method")
    data = open_table(table)
    rate_points = read_rate_points(data, by=by, rate=rate, metric=metric, content=content)
    anchor = resolve_choice(anchor or rate_points.encodings[0], rate_points.encodings, "encoding")
    metric = rate_points.metric_column
    notes = list(rate_points.notes)

    quality_sign = infer_quality_sign(rate_points.points)
    points = rate_points.points.assign(used=find_efficient_points(rate_points.points, quality_sign))
    is_mixed = _find_mixed_curves(points, rate_points.resolutions)
    if dominated_rows := points["row"][~points["used"] & ~is_mixed].tolist():
        notes.append(note_dominated_rows(rows=dominated_rows, metric_column=metric))
    if is_mixed.any():
        is_on_hull = find_hull_points(points[points["used"] & is_mixed], quality_sign)
        points.loc[is_on_hull.index, "used"] = is_on_hull
        notes.append(note_convex_hull(rows=points["row"][~points["used"] & is_mixed].tolist()))
    encodings = [encoding for encoding in rate_points.encodings if encoding != anchor]
    by_content = _compare_encodings(points[points["used"]], anchor, encodings, quality_sign, method, metric, notes)
    if not by_content["bd_rate_percent"].count():
        raise InputError(
            f"{data.source}: no two curves of {MIN_POINT_COUNTS[method]} points or more share a range of {metric}. "
            "Add encodes."
        )
    origin = Provenance.from_call(
        "video.bd_rate",
        data.source,
        data.paths,
        by=rate_points.encoding_column,
        metric=metric,
        rate=rate_points.rate_column,
        anchor=anchor,
        content=content,
        method=method,
    )
    return BdRate(
        by_content=by_content,
        curves=points,
        anchor=anchor,
        metric=metric,
        rate=rate_points.rate_column,
        method=method,
        notes=tuple(notes),
        origin=origin,
    )


def _find_mixed_curves(points: pd.DataFrame, resolutions: list[str] | None) -> pd.Series[bool]:
    """Mark the points whose curve has several resolutions."""
    curves = points.assign(resolution=resolutions).groupby(["content", "encoding"])
    return curves["resolution"].transform("nunique") > 1


def _compare_encodings(
    points: pd.DataFrame,
    anchor: str,
    encodings: list[str],
    quality_sign: int,
    method: Interpolation,
    metric_column: str,
    notes: list[str],
) -> pd.DataFrame:
    """Compare each of `encodings` with `anchor` in each content, and append to `notes`."""
    min_point_count = MIN_POINT_COUNTS[method]
    records = []
    for content, content_points in points.groupby("content"):
        curves = {key: build_curve(group, quality_sign) for key, group in content_points.groupby("encoding")}
        for encoding in filter(curves.__contains__, encodings):
            if anchor not in curves or min(len(curves[anchor].x), len(curves[encoding].x)) < min_point_count:
                notes.append(
                    note_too_few_points(
                        contents=[str(content)], anchor=anchor, encoding=encoding, min_point_count=min_point_count
                    )
                )
                continue
            rate_percent, quality_gain, overlap = compare_curves(curves[anchor], curves[encoding], method)
            records.append((content, encoding, rate_percent, quality_sign * quality_gain, overlap))
            if overlap < _MIN_OVERLAP:
                notes.append(
                    note_small_overlap(
                        content=str(content),
                        anchor=anchor,
                        encoding=encoding,
                        overlap=overlap,
                        metric_column=metric_column,
                    )
                )
    return pd.DataFrame(records, columns=["content", "encoding", "bd_rate_percent", "bd_quality", "overlap"])
