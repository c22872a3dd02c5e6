"""MOS bands for a table of metrics."""

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.tables.read import TableSource, open_table
from qoelab.video._algorithms.bands import compute_bands
from qoelab.video._notes import note_other_ssim_definition, note_small_msu_vqm, note_unused_vqm_column
from qoelab.video._options import DEFAULT_VQM_FACTOR, check_vqm_factor
from qoelab.video._readers.metric_logs import METRIC_LOG_FORMATS
from qoelab.video._readers.metric_tables import (
    PSNR_COLUMNS,
    SSIM_COLUMNS,
    read_metric_rows,
    read_metric_values,
    read_psnr_values,
    read_ssim_values,
    select_column,
)
from qoelab.video._results import Bands

#: NTIA's VQM stays below this value, and the MSU tool's usually exceeds it.
_MAX_NTIA_VQM = 1.5
_METRIC_READERS = {"psnr": read_psnr_values, "ssim": read_ssim_values, "vqm": read_metric_values}


def bands(
    table: TableSource,
    *,
    psnr: str | None = None,
    ssim: str | None = None,
    msu_vqm: str | None = None,
    vqm_factor: float = DEFAULT_VQM_FACTOR,
) -> Bands:
    """Add the mean opinion score (MOS) bands of Botia and others (2016) to metrics that were measured elsewhere.

    Parameters
    ----------
    table : path, DataFrame or Table
        A table of metrics, a stats file of FFmpeg's psnr or ssim filter, or a libvmaf log in JSON, XML or CSV.
    psnr : str, optional
        The column of PSNR; by default ``psnr_y`` or ``psnr``.
    ssim : str, optional
        The column of SSIM; by default ``ssim_y``, ``ssim`` or ``float_ssim``.
    msu_vqm : str, optional
        A column of VQM from the MSU tool. By default ``vqm_dct`` is used. NTIA's ``vqm`` is never used.
    vqm_factor : float, default 10
        The factor by which ``vqm_dct`` is multiplied.

    Returns
    -------
    Bands
        The table with a band from 1 to 5 for each metric, and their mean.

    Examples
    --------
    >>> import pandas as pd
    >>> from qoelab import video
    >>> video.bands(pd.DataFrame({"psnr": [42.1, 35.1, 29.7]})).rows["band_psnr"].tolist()
    [5.0, 4.0, 3.0]
    """
    check_vqm_factor(vqm_factor)
    data = open_table(table, formats=METRIC_LOG_FORMATS)
    candidate_columns = {
        "psnr": select_column(data, psnr, PSNR_COLUMNS),
        "ssim": select_column(data, ssim, SSIM_COLUMNS),
        "vqm": select_column(data, msu_vqm, ("vqm_dct",)),
    }
    metric_columns = {metric: column for metric, column in candidate_columns.items() if column}
    values = {metric: _METRIC_READERS[metric](data, column) for metric, column in metric_columns.items()}
    if "vqm" in values and not msu_vqm:
        values["vqm"] = values["vqm"] * vqm_factor
    band_columns = compute_bands(values)
    if not band_columns:
        raise InputError(
            t"{data.source} has no values of PSNR, SSIM or VQM. Name their column with {Option('psnr')}, "
            t"{Option('ssim')} or {Option('msu_vqm')}. The columns are {format_list(data.columns)}."
        )

    notes = list(data.notes)
    if "ssim" in values and data.format_name:
        notes.append(note_other_ssim_definition(format_name=data.format_name))
    if msu_vqm and not (values["vqm"] >= _MAX_NTIA_VQM).any():
        notes.append(note_small_msu_vqm(column=metric_columns["vqm"], limit=_MAX_NTIA_VQM))
    if "vqm" not in values and (ntia_column := data.find_column("vqm")):
        notes.append(note_unused_vqm_column(column=ntia_column))
    return Bands(
        rows=read_metric_rows(data).assign(**band_columns),
        metric_columns=metric_columns,
        notes=tuple(notes),
        origin=Provenance.from_call("video.bands", data.source, data.paths, psnr=psnr, ssim=ssim, msu_vqm=msu_vqm),
    )
