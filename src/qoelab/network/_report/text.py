"""The text that several reports share."""

from qoelab.core.formatting import format_number

BOTIA_CITATION = "Botia and others (2016). The experiment on video over BestEffort and DiffServ networks, and QIBF."
EVALVID_CITATION = (
    "Klaue, Rathke and Wolisz (2003). EvalVid: a framework for video transmission and quality evaluation."
)
RTP_CITATION = "IETF RFC 3550. RTP: a transport protocol for real-time applications."

BOTIA_INDEX_METHOD = (
    "The column expected_mos is the index of Botia and others, from the bands of PSNR, SSIM, the DCT VQM and QIBF. It "
    "does not predict viewers' ratings: a frozen clip can score above 4."
)


def format_percentage(fraction: float) -> str:
    """Format a fraction as a percentage with enough digits for small losses, as in ``0.026 %``."""
    digits = 3 if fraction >= 0.1 else 2
    return f"{format_number(100 * fraction, digits)} %"


def capitalize_first(label: str) -> str:
    """Convert the first letter to upper case. Unlike `str.capitalize`, this keeps abbreviations."""
    return label[:1].upper() + label[1:]
