"""``qoe video``."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

import qoelab
from qoelab.cli.options import Content, Jobs, TableFile, join_repeated_option, parse_assignments, parse_number_option
from qoelab.cli.output import ClusterOutputOptions, OutputOptions
from qoelab.cli.reading import ReadOptions
from qoelab.video._options import (
    DEFAULT_INTERPOLATION,
    DEFAULT_MAX_OFFSET,
    DEFAULT_VQM_FACTOR,
    DeinterlaceMode,
    Interpolation,
    ScoringKeywords,
)

if TYPE_CHECKING:
    from qoelab.core.result import Result

app = App(
    name="video",
    help="Full-reference video quality: PSNR, SSIM, MS-SSIM, VQM and VMAF.\n\n"
    "Example: `qoe video source.y4m encoded.mp4`",
)

VqmFactor = Annotated[float, Parameter(help="The factor by which the DCT VQM is multiplied for its MOS band.")]
PerFramePath = Annotated[Path | None, Parameter(help="Write the values of each frame to this table.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ScoringOptions:
    """What to measure, and how to pair frames.

    Parameters
    ----------
    metrics
        Any of psnr, ssim, ms_ssim, vqm, vqm_dct, vmaf and siti, separated by commas. By default all; vmaf is slow.
    vmaf_model
        4k, phone, neg, 4k_neg, v1, v1_4k, v1_phone, v1_hfr, or the name of a model in libvmaf. By default vmaf_v0.6.1,
        and its 4K model above 1440p.
    display
        The display that both clips are scaled to fit for VMAF: WxH, or native for FFmpeg's value. By default the one
        that the model assumes.
    fail_below
        Exit with status 1 if a clip is below this value or is cut short, as in vmaf=93.
    offset
        Distorted frame j shows reference frame j + OFFSET. By default it is detected; 0 pairs frames strictly by time.
    max_offset
        The largest offset that is detected, in frames.
    by_index
        Pair frames by index, and ignore their timestamps.
    skip_held
        Score only the frames that the distorted clip kept, so that a lower frame rate is not penalized.
    keep_bars
        Never crop black bars.
    deinterlace
        Compare only the lines of the first field, or deinterlace the interlaced clip with that FFmpeg filter.
    frames
        Score only this many frames from the start.
    size
        The frame size of raw YUV, as in 1920x1080; by default from its name or the other clip.
    pixel_format
        The pixel format of raw YUV, as in yuv420p10le.
    fps
        The frame rate of raw YUV, bare streams or pictures, as in 25 or 30000/1001.
    """

    metrics: list[str] | None = None
    vmaf_model: str | None = None
    display: str | None = None
    fail_below: list[str] | None = None
    offset: int | None = None
    max_offset: int = DEFAULT_MAX_OFFSET
    by_index: bool = False
    skip_held: bool = False
    keep_bars: bool = False
    deinterlace: DeinterlaceMode | None = None
    frames: int | None = None
    size: str | None = None
    pixel_format: str | None = None
    fps: str | None = None
    vqm_factor: VqmFactor = DEFAULT_VQM_FACTOR
    jobs: Jobs = None

    def build_keywords(self) -> ScoringKeywords:
        """Convert the options, other than `jobs`, to the keywords of `qoelab.video.compare`."""
        threshold_texts = parse_assignments(self.fail_below, "--fail-below", "vmaf=93")
        thresholds = {
            metric: parse_number_option(text, "--fail-below", "vmaf=93") for metric, text in threshold_texts.items()
        }
        return ScoringKeywords(
            metrics=join_repeated_option(self.metrics),
            vmaf_model=self.vmaf_model,
            display=self.display,
            fail_below=thresholds or None,
            offset=self.offset,
            max_offset=self.max_offset,
            by_index=self.by_index,
            skip_held=self.skip_held,
            keep_bars=self.keep_bars,
            deinterlace=self.deinterlace,
            frames=self.frames,
            size=self.size,
            pixel_format=self.pixel_format,
            fps=self.fps,
            vqm_factor=self.vqm_factor,
        )


@app.default
def compare_clips(
    reference: Path,
    distorted: list[Path],
    /,
    *,
    scoring: ScoringOptions = ScoringOptions(),
    per_frame: PerFramePath = None,
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Score clips or pictures against their reference.

    Example: `qoe video source.y4m encoded.mp4 --report quality.html`

    Parameters
    ----------
    reference
        Any file that FFmpeg reads, or raw YUV.
    distorted
        One file, or several.
    """
    keywords = scoring.build_keywords()

    def compute_result() -> Result:
        if len(distorted) == 1:
            return qoelab.video.compare(reference, distorted[0], jobs=scoring.jobs, **keywords)
        return qoelab.video.compare_many(reference, distorted, jobs=scoring.jobs, **keywords)

    tables = {"per_frame": per_frame} if per_frame else {}
    output.run_and_write(compute_result, (reference, *distorted), tables=tables)


@app.command(name="pairs")
def compare_pairs(
    table: TableFile,
    /,
    *,
    columns: list[str] | None = None,
    scoring: ScoringOptions = ScoringOptions(),
    per_frame: PerFramePath = None,
    reading: ReadOptions = ReadOptions(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Score the pairs in a table, which has a reference and a distorted path in each row.

    Example: `qoe video pairs clips.csv --metrics psnr,vmaf --out metrics.csv`

    Parameters
    ----------
    columns
        The two columns of paths, if they have other names. Paths are relative to the directory of the table.
    """
    keywords = scoring.build_keywords()

    def compute_result() -> Result:
        path_columns = join_repeated_option(columns)
        return qoelab.video.compare_many(reading.open(table), columns=path_columns, jobs=scoring.jobs, **keywords)

    tables = {"per_frame": per_frame} if per_frame else {}
    output.run_and_write(compute_result, (table, reading.join), tables=tables)


@app.command(name="bd-rate", alias="bdrate")
def compute_bd_rate(
    table: TableFile,
    /,
    *,
    by: str | None = None,
    metric: str | None = None,
    rate: str | None = None,
    anchor: str | None = None,
    content: Content = None,
    method: Interpolation = DEFAULT_INTERPOLATION,
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Plot rate-quality curves, and compute how many bits each encoding saves at equal quality.

    Example: `qoe video bd-rate metrics.csv --by codec --metric vmaf --anchor h264`

    Parameters
    ----------
    by
        The column that names the encoding.
    metric
        The column of quality; by default the first that exists of VMAF, PSNR, SSIM and MOS.
    rate
        The column of bit rates; by default the measured one.
    anchor
        The encoding that the others are compared with; by default the first.
    method
        Piecewise monotone interpolation, or Bjontegaard's single cubic.
    """

    def compute_result() -> Result:
        return qoelab.video.bd_rate(
            reading.open(table), by=by, metric=metric, rate=rate, anchor=anchor, content=content, method=method
        )

    output.run_and_write(compute_result, (table, reading.join))


@app.command(name="bands")
def compute_bands(
    table: TableFile,
    /,
    *,
    psnr: str | None = None,
    ssim: str | None = None,
    msu_vqm: str | None = None,
    vqm_factor: VqmFactor = DEFAULT_VQM_FACTOR,
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Add Botia's MOS bands to a table of metrics, or to a log of FFmpeg or libvmaf. They are not ratings.

    Example: `qoe video bands metrics.csv --msu-vqm VQM --out bands.csv`

    Parameters
    ----------
    psnr
        The column of PSNR, if its name is unusual.
    ssim
        The column of SSIM, if its name is unusual.
    msu_vqm
        A column of VQM from the MSU tool. NTIA's VQM has another scale, and is never used.
    """

    def compute_result() -> Result:
        from qoelab.video._shared import METRIC_LOG_FORMATS

        data = reading.open(table, formats=METRIC_LOG_FORMATS)
        return qoelab.video.bands(data, psnr=psnr, ssim=ssim, msu_vqm=msu_vqm, vqm_factor=vqm_factor)

    output.run_and_write(compute_result, (table, reading.join))
