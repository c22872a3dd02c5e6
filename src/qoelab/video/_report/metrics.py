"""The labels, descriptions and sources of the metrics."""

import math
from typing import NamedTuple

SITI_EDITION = "ITU-T P.910 (2008)"
BANDS_CITATION = "Botia and others (2016), Table 2: from PSNR, SSIM and VQM to MOS bands."


class MetricLabel(NamedTuple):
    """How one value of `Quality.metrics` is presented."""

    label: str
    description: str
    citation: str | None = None


METRIC_LABELS = {
    "psnr_y": MetricLabel("PSNR", "dB, of the luma's pooled squared error"),
    "ssim_y": MetricLabel(
        "SSIM",
        "Gaussian, at full size; 1 is identical",
        "Wang, Bovik, Sheikh and Simoncelli (2004). Image quality assessment. IEEE Transactions on Image Processing.",
    ),
    "ms_ssim": MetricLabel(
        "MS-SSIM",
        "five scales; 1 is identical",
        "Wang, Simoncelli and Bovik (2003). Multiscale structural similarity for image quality assessment.",
    ),
    "vqm": MetricLabel(
        "NTIA VQM",
        "General Model, no calibration; 0 is identical, and 1 is bad",
        "Pinson and Wolf (2004). A new standardized method for objectively measuring video quality. NTIA.",
    ),
    "vqm_dct": MetricLabel(
        "DCT VQM", "Xiao's, without the factor; 0 is identical", "Xiao (2000). DCT-based video quality evaluation."
    ),
    "vmaf": MetricLabel(
        "VMAF",
        "higher is better",
        "Li, Aaron, Katsavounidis, Moorthy and Manohara (2016). Toward a practical perceptual video quality metric.",
    ),
    "si": MetricLabel(
        "SI",
        f"the reference's highest spatial information, by {SITI_EDITION}",
        f"{SITI_EDITION}. Subjective video quality assessment methods for multimedia applications.",
    ),
    "ti": MetricLabel("TI", f"its highest temporal information, by {SITI_EDITION}"),
}


def count_metric_decimals(key: str) -> int:
    """Return the number of decimal places that are meaningful for the metric `key`."""
    return 4 if "ssim" in key or "vqm" in key else 2


def format_metric(key: str, value: float) -> str:
    """Format a value of the metric `key`."""
    return "infinite" if math.isinf(value) else f"{value:.{count_metric_decimals(key)}f}"


def list_citations(keys: list[str]) -> list[str]:
    """List the sources of the metrics `keys`."""
    return [citation for key in keys if (citation := METRIC_LABELS[key].citation)]
